import type { Kubelet } from '../kubernetes/kubelet.ts';
import type { SimulatedServer } from './model.ts';

export function addressesOfNode({ ipv4, ipv6Net, private_net }: SimulatedServer): string[] {
  return [...private_net.map(({ ip }) => ip), ...(ipv4 ? [ipv4] : []), ...(ipv6Net ? [`${ipv6Net}1`] : [])];
}

/** What a booted server's kubelet does: registers, and asks for a certificate. Resolves to the CSR's name. */
export async function joinAsNode(kubelet: Kubelet, server: SimulatedServer): Promise<string> {
  await kubelet.register(addressesOfNode(server), `hcloud://${server.id}`);
  return kubelet.requestCertificate(addressesOfNode(server));
}
