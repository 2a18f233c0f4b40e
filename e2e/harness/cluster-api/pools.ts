import { createHash, randomBytes } from 'node:crypto';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { CONTROL_PLANE_LABEL, DEPLOYMENT_NAME_LABEL, REMEDIATE_MACHINE_ANNOTATION } from '../../../api/names.ts';
import { mergePatch } from '../../../operator/merge-patch.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { Kube } from '../kubernetes/kube.ts';
import { NodeObject } from '../kubernetes/kubelet.ts';
import { CLUSTER, infrastructure, withMachine } from '../manifests.ts';
import { repeat } from '../repeat.ts';
import type { Sandbox } from '../sandbox.ts';
import { timestamp } from '../timestamp.ts';

// What Cluster API's controllers of MachineDeployments, control planes, health checks and Nodes do, as far as the
// how-tos need it. The other stand-in ties each Machine to its infrastructure.

interface MachineSpec {
  version?: string;
  infrastructureRef: { kind: string; name: string };
}

interface Pool extends KubeObject {
  spec: {
    replicas: number;
    version?: string;
    rollout?: { after?: string; strategy?: { rollingUpdate?: { maxSurge?: number } } };
    template?: { spec: MachineSpec };
    machineTemplate: { spec: MachineSpec };
  };
  status?: object;
}

const POOL_KINDS: Resource<Pool>[] = [
  { apiVersion: 'controlplane.cluster.x-k8s.io/v1beta2', kind: 'KubeadmControlPlane', plural: 'kubeadmcontrolplanes' },
  { apiVersion: Machine.apiVersion, kind: 'MachineDeployment', plural: 'machinedeployments' },
];
const REVISION_LABEL = 'machine-template-hash';

const isReady = ({ metadata, status }: Machine): boolean => Boolean(status?.nodeRef) && !metadata.deletionTimestamp;
const has = ({ metadata }: Machine, annotation: string): boolean => metadata.annotations?.[annotation] !== undefined;
const machineSpecOf = ({ spec }: Pool): MachineSpec =>
  spec.template?.spec ?? { ...spec.machineTemplate.spec, version: spec.version };

function revisionOf(pool: Pool): string {
  const inputs = JSON.stringify([machineSpecOf(pool), pool.spec.rollout?.after]);
  return createHash('sha256').update(inputs).digest('hex').slice(0, 10);
}

function isIn({ metadata, spec }: Pool, { metadata: { labels = {} } }: Machine): boolean {
  return spec.template ? labels[DEPLOYMENT_NAME_LABEL] === metadata.name : CONTROL_PLANE_LABEL in labels;
}

async function addMachine(kube: Kube, pool: Pool): Promise<void> {
  const {
    version,
    infrastructureRef: { kind, name },
  } = machineSpecOf(pool);
  const machine = infrastructure(
    kind.replace(/Template$/, ''),
    `${pool.metadata.name}-${randomBytes(3).toString('hex')}`,
    {},
  );
  const templates: Resource<KubeObject & { spec: { template: { spec: object } } }> = {
    apiVersion: machine.apiVersion,
    kind,
    plural: `${kind.toLowerCase()}s`,
  };
  machine.spec = (await kube.get(templates, name)).spec.template.spec;
  const objects = withMachine(machine, { isControlPlane: !pool.spec.template, deployment: pool.metadata.name });
  for (const { metadata, spec } of objects.filter((object) => object.kind === Machine.kind)) {
    Object.assign(metadata.labels as object, { [REVISION_LABEL]: revisionOf(pool) });
    Object.assign(spec as object, { version });
  }
  await kube.apply(objects);
}

/** One step of scaling, of a rollout or of a remediation. */
async function advance(kube: Kube, kind: Resource<Pool>, pool: Pool, machines: Machine[]): Promise<void> {
  const { replicas, rollout } = pool.spec;
  const outdated = machines.filter(({ metadata }) => metadata.labels?.[REVISION_LABEL] !== revisionOf(pool));
  const status = {
    replicas: machines.length,
    readyReplicas: machines.filter(isReady).length,
    upToDateReplicas: machines.length - outdated.length,
  };
  if (mergePatch(pool.status ?? {}, status)) await kube.patch(kind, pool.metadata.name, { status }, 'status');

  const wanted = replicas + (outdated.length > 0 ? (rollout?.strategy?.rollingUpdate?.maxSurge ?? 1) : 0);
  if (machines.length < wanted) return addMachine(kube, pool);
  if (machines.some(({ metadata }) => metadata.deletionTimestamp)) return;
  const surplus =
    machines.find((one) => has(one, 'cluster.x-k8s.io/delete-machine')) ??
    machines.find((one) => !isReady(one)) ??
    machines.at(-1);
  const canRollOn = machines.every((one) => outdated.includes(one) || isReady(one));
  const leaving =
    machines.length > wanted
      ? surplus
      : (machines.find((one) => has(one, REMEDIATE_MACHINE_ANNOTATION)) ?? (canRollOn ? outdated[0] : undefined));
  if (leaving) await kube.delete(Machine, leaving.metadata.name);
}

export class Pools {
  /** The namespaces that it serves, each with the workload cluster of its one Cluster. */
  readonly workloads = new Map<string, Kube>();
  /** How to delete each Machine's Node, by the Machine's UID. */
  readonly #nodeRemovals = new Map<string, () => Promise<void>>();
  readonly #admin: Kube;

  constructor(sandbox: Sandbox) {
    this.#admin = sandbox.management.admin;
    repeat(sandbox, 'pools', () => this.#round());
  }

  async #round(): Promise<void> {
    const { client } = this.#admin;
    const [clusters, machines] = await Promise.all([client.list(Cluster), client.list(Machine)]);
    await this.#removeNodesWithout(machines);
    for (const kind of POOL_KINDS) {
      for (const pool of await client.list(kind)) {
        const { namespace, name } = pool.metadata;
        const kube = this.#admin.in(namespace);
        const cluster = clusters.find(({ metadata }) => metadata.namespace === namespace);
        const members = machines.filter((one) => one.metadata.namespace === namespace && isIn(pool, one));
        if (!cluster || cluster.spec?.paused) continue;
        await (cluster.metadata.deletionTimestamp ? kube.delete(kind, name) : advance(kube, kind, pool, members));
      }
    }
    for (const machine of machines.filter(({ spec, status }) => spec.providerID && !status?.nodeRef)) {
      await this.#findNode(machine);
    }
  }

  async #removeNodesWithout(machines: Machine[]): Promise<void> {
    for (const [uid, remove] of this.#nodeRemovals) {
      if (machines.some(({ metadata }) => metadata.uid === uid)) continue;
      this.#nodeRemovals.delete(uid);
      await remove();
    }
  }

  async #findNode({ metadata: { namespace, name, uid, labels = {} }, spec }: Machine): Promise<void> {
    const [kube, workload] = [this.#admin.in(namespace), this.workloads.get(namespace)];
    const node = (await workload?.client.list(NodeObject))?.find((one) => one.spec?.providerID === spec.providerID);
    if (!workload || !node) return;
    this.#nodeRemovals.set(uid, () => workload.client.delete(NodeObject, { name: node.metadata.name }));
    if (CONTROL_PLANE_LABEL in labels) {
      await kube.patch(Cluster, CLUSTER, { status: { initialization: { controlPlaneInitialized: true } } }, 'status');
    }
    const conditions = [{ type: 'NodeReady', status: 'True', lastTransitionTime: timestamp() }];
    await kube.patch(Machine, name, { status: { nodeRef: { name: node.metadata.name }, conditions } }, 'status');
  }
}
