import { networkInterfaces } from 'node:os';
import { join, resolve } from 'node:path';
import { type KubeObject, type Resource, Secret } from '../../operator/objects.ts';
import { Child } from './child.ts';
import type { Kube } from './kubernetes/kube.ts';
import { startProxy } from './proxy.ts';
import { repeat } from './repeat.ts';
import type { Sandbox } from './sandbox.ts';

// Hetzner's cloud controller (HCCM): a stand-in for its manifest, and the real program against the simulated Hetzner.

export const HCCM_BIN = process.env.HCCM_BIN && resolve(process.env.HCCM_BIN);
const NAME = 'hcloud-cloud-controller-manager';

/** In place of ccm.yaml, which a user downloads. Like that, it takes no Lease and reads the Secret `hcloud`. */
export const HCCM_MANIFEST = `apiVersion: apps/v1
kind: Deployment
metadata: {name: ${NAME}, namespace: kube-system}
spec:
  selector: {matchLabels: {app: ${NAME}}}
  template:
    metadata: {labels: {app: ${NAME}}}
    spec:
      containers:
        - name: ${NAME}
          image: none
          args: [--cloud-provider=hcloud, --allow-untagged-cloud, --leader-elect=false, --webhook-secure-port=0]
          env:
            - {name: HCLOUD_TOKEN, valueFrom: {secretKeyRef: {name: hcloud, key: token}}}
            - {name: ROBOT_USER, valueFrom: {secretKeyRef: {name: hcloud, key: robot-user, optional: true}}}
            - {name: ROBOT_PASSWORD, valueFrom: {secretKeyRef: {name: hcloud, key: robot-password, optional: true}}}
`;

interface Container {
  args: string[];
  env: {
    name: string;
    value?: string;
    valueFrom?: { secretKeyRef: { name: string; key: string; optional?: boolean } };
  }[];
}
interface Deployment extends KubeObject {
  spec: { template: { metadata: object; spec: { containers: [Container] } } };
}
const Deployment: Resource<Deployment> = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
const Pod: Resource = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };

/** Throws while a Secret or a key is missing, as a kubelet would not start the container. */
async function environmentOf(system: Kube, { env }: Container): Promise<NodeJS.ProcessEnv> {
  const variables: NodeJS.ProcessEnv = {};
  for (const { name, value, valueFrom } of env) {
    const source = valueFrom?.secretKeyRef;
    const encoded = source && (await system.find(Secret, source.name))?.data?.[source.key];
    if (source && !source.optional && !encoded) throw new Error(`The Secret ${source.name} has no ${source.key}`);
    variables[name] = encoded ? atob(encoded) : value;
  }
  return variables;
}

/** Does a kubelet's work for HCCM's Deployment: its pod and the real program are there for as long as that is. */
export async function followHccmDeployment(sandbox: Sandbox): Promise<void> {
  if (!HCCM_BIN) throw new Error('HCCM_BIN is not set');
  if (Object.keys(networkInterfaces()).some((name) => name !== 'lo'))
    throw new Error('Run HCCM in a network namespace that has only loopback, with make test ONLY=journeys');
  const system = sandbox.workload.admin.in('kube-system');
  await system.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
  const flags = [`--kubeconfig=${system.kubeconfigPath}`, '--secure-port=0', '--concurrent-service-syncs=8'];
  const confined = {
    ...(await startProxy(sandbox)),
    HCLOUD_ENDPOINT: sandbox.operatorEnv.HCLOUD_ENDPOINT,
    HCLOUD_METRICS_ENABLED: 'false',
    // That check is its only use of the metadata service.
    HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK: 'true',
  };
  let hccm: Child | undefined;
  sandbox.onStop(() => hccm?.stop());

  repeat(sandbox, 'hccm-kubelet', async () => {
    const template = (await system.find(Deployment, NAME))?.spec.template;
    if (template && !hccm) {
      const [container] = template.spec.containers;
      await system.apply({
        ...template,
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { ...template.metadata, name: NAME },
      });
      const env = { ...(await environmentOf(system, container)), ...confined };
      const logPath = join(sandbox.surroundings.folder, 'hccm.log');
      hccm = new Child([HCCM_BIN, ...container.args, ...flags], logPath, env).start();
      const containerStatuses = [
        { name: NAME, image: 'none', imageID: '', ready: true, restartCount: 0, started: true, state: { running: {} } },
      ];
      await system.patch(Pod, NAME, { status: { phase: 'Running', containerStatuses } }, 'status');
    } else if (!template && hccm) {
      await hccm.stop();
      await system.delete(Pod, NAME);
      hccm = undefined;
    }
  });
}
