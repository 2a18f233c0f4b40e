import { join, resolve } from 'node:path';
import { Child } from './child.ts';
import type { Sandbox } from './sandbox.ts';

// The real cluster autoscaler, from AUTOSCALER_BIN.

export const AUTOSCALER_BIN = process.env.AUTOSCALER_BIN && resolve(process.env.AUTOSCALER_BIN);

/** Its pauses, which are minutes long by default. */
const HURRY = [
  '--scan-interval=2s',
  '--scale-down-unneeded-time=5s',
  '--scale-down-delay-after-add=5s',
  '--unremovable-node-recheck-timeout=5s',
  '--node-delete-delay-after-taint=1s',
];

/** Does the kubelet's work for a Deployment of the management cluster: with its arguments, and as its ServiceAccount. */
export async function startAutoscaler(sandbox: Sandbox, deployment: string): Promise<Child> {
  const { management, workload, surroundings } = sandbox;
  if (!AUTOSCALER_BIN) throw new Error('AUTOSCALER_BIN is not set');
  const { spec } = JSON.parse(await management.admin.kubectl(['get', 'deployment', deployment, '--output=json']));
  const { serviceAccountName, containers } = spec.template.spec;
  const token = (await management.admin.kubectl(['create', 'token', serviceAccountName])).trim();
  const command = [
    AUTOSCALER_BIN,
    ...containers[0].args,
    `--cloud-config=${management.writeFile('autoscaler.kubeconfig', management.kubeconfigFor({ token }))}`,
    `--kubeconfig=${workload.admin.kubeconfigPath}`,
    `--address=${surroundings.address}:0`,
    // It exits when a busy machine makes it miss a renewal, and no kubelet would start it again.
    '--leader-elect=false',
    ...HURRY,
  ];
  const child = new Child(command, join(surroundings.folder, 'autoscaler.log')).start();
  sandbox.onStop(() => child.stop());
  return child;
}
