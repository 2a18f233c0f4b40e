import type { Kubelet } from '../kubernetes/kubelet.ts';
import type { SimulatedServer } from './servers.ts';

/** What a booted server's kubelet does: registers, and asks for a certificate. Resolves to the CSR's name. */
export async function joinAsNode(
  kubelet: Kubelet,
  { id, ipv4, ipv6Net, private_net }: SimulatedServer,
): Promise<string> {
  const addresses = [...private_net.map(({ ip }) => ip), ...(ipv4 ? [ipv4] : []), ...(ipv6Net ? [`${ipv6Net}1`] : [])];
  await kubelet.register(addresses, `hcloud://${id}`);
  return kubelet.requestCertificate(addresses);
}
