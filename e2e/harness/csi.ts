import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join, resolve } from 'node:path';
import { type KubeObject, type Resource, Secret } from '../../operator/objects.ts';
import { secretText } from '../../operator/secrets.ts';
import { Child } from './child.ts';
import { Pod } from './kubernetes/storage.ts';
import { repeat } from './repeat.ts';
import type { Sandbox } from './sandbox.ts';
import { listen } from './simulator.ts';
import { until } from './until.ts';

export const CSI_BIN_DIR = process.env.CSI_BIN_DIR && resolve(process.env.CSI_BIN_DIR);
export const CSI_CONTROLLER = 'hcloud-csi-controller';
const SIDECARS = ['csi-attacher', 'csi-resizer', 'csi-provisioner'];

interface Deployment extends KubeObject {
  spec: { replicas: number; template: { metadata: object; spec: { containers: { name: string; args?: string[] }[] } } };
}
const Deployment: Resource<Deployment> = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };

/**
 * Does the work of Kubernetes for the Deployment in Hetzner's chart: while that has a replica, there is a pod, and the
 * real controller and its sidecars run with the chart's flags. It needs a `PodRunner`.
 */
export async function followCsiDeployment(sandbox: Sandbox): Promise<void> {
  if (!CSI_BIN_DIR) throw new Error('CSI_BIN_DIR is not set');
  if (Object.keys(networkInterfaces()).some((name) => name !== 'lo'))
    throw new Error('Run the CSI driver in a network namespace that has only loopback, with make test ONLY=journeys');
  const { address, folder } = sandbox.surroundings;
  const system = sandbox.workload.admin.in('kube-system');
  // The driver probes the metadata service as it starts, even with a location in its environment. With a proxy, it
  // dials that in the service's place. This one forwards nothing, and Go uses none for the simulator on loopback.
  const deadEnd = await listen(address, () => ({ status: 404 }));
  const programs: Child[] = [];
  const run = (program: string, args: string[], env?: NodeJS.ProcessEnv): void => {
    programs.push(new Child([join(CSI_BIN_DIR, program), ...args], join(folder, `${program}.log`), env).start());
  };
  const stop = (): Promise<unknown> => Promise.all(programs.splice(0).map((program) => program.stop()));
  sandbox.onStop(() => stop().then(() => deadEnd.close()));

  const start = async ({ metadata, spec: { template } }: Deployment): Promise<void> => {
    const token = secretText(await system.get(Secret, 'hcloud'), 'token');
    const podMetadata = { ...template.metadata, name: CSI_CONTROLLER };
    await system.apply({ ...template, apiVersion: 'v1', kind: 'Pod', metadata: podMetadata });
    await system.until(Pod, CSI_CONTROLLER, ({ status }) => status.phase === 'Running');
    const socket = join(folder, `csi-${metadata.resourceVersion}.sock`);
    run('hcloud-csi-driver', ['-controller'], {
      CSI_ENDPOINT: `unix://${socket}`,
      ENABLE_METRICS: 'false',
      HCLOUD_ENDPOINT: sandbox.operatorEnv.HCLOUD_ENDPOINT,
      HCLOUD_TOKEN: token,
      HCLOUD_VOLUME_DEFAULT_LOCATION: 'fsn1',
      HCLOUD_POLLING_INTERVAL_SECONDS: '1',
      HTTP_PROXY: deadEnd.url,
    });
    await until("the CSI driver's socket", () => existsSync(socket));
    const connections = [`--csi-address=${socket}`, `--kubeconfig=${system.kubeconfigPath}`];
    for (const { name, args = [] } of template.spec.containers)
      if (SIDECARS.includes(name)) run(name, [...args, ...connections]);
  };

  repeat(sandbox, 'csi-kubelet', async () => {
    const deployment = await system.find(Deployment, CSI_CONTROLLER);
    if (deployment?.spec.replicas && programs.length === 0) await start(deployment);
    else if (!deployment?.spec.replicas && programs.length > 0) {
      await stop();
      await system.delete(Pod, CSI_CONTROLLER);
    }
  });
}
