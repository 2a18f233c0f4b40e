import { createHash, X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { outputOf } from '../../harness/command.ts';
import { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import { JOIN_TOKEN } from '../../harness/manifests.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { API_SERVER_ADDRESS } from './network.ts';

export const KUBEADM_API = 'kubeadm.k8s.io/v1beta4';

/** A workload cluster in which the real kubeadm has left all that `kubeadm join` looks for. */
export async function startWorkload(sandbox: Sandbox, kubernetesVersion: string): Promise<void> {
  const folder = join(sandbox.surroundings.folder, 'workload');
  const plane = await ControlPlane.start({ role: 'joinable', address: API_SERVER_ADDRESS, folder });
  sandbox.onStop(() => plane.stop());
  sandbox.surroundings.workload = plane;
  plane.controllerManager.start();

  const documents = [
    {
      kind: 'InitConfiguration',
      bootstrapTokens: [{ token: JOIN_TOKEN }],
      localAPIEndpoint: { advertiseAddress: API_SERVER_ADDRESS },
    },
    { kind: 'ClusterConfiguration', kubernetesVersion, controlPlaneEndpoint: new URL(plane.url).host },
  ].map((document) => stringify({ apiVersion: KUBEADM_API, ...document }));
  const configuration = plane.writeFile('kubeadm.yaml', documents.join('---\n'));
  const flags = [`--config=${configuration}`, `--kubeconfig=${plane.admin.kubeconfigPath}`];
  await outputOf(['kubeadm', 'init', 'phase', 'upload-config', 'all', ...flags]);
  await outputOf(['kubeadm', 'init', 'phase', 'bootstrap-token', ...flags]);
}

/** How a joining node finds the cluster, and knows it. */
export function discoveryOf({ url, authority }: ControlPlane): object {
  const publicKey = new X509Certificate(authority.identity.cert).publicKey.export({ type: 'spki', format: 'der' });
  const caCertHashes = [`sha256:${createHash('sha256').update(publicKey).digest('hex')}`];
  return { bootstrapToken: { apiServerEndpoint: new URL(url).host, token: JOIN_TOKEN, caCertHashes } };
}
