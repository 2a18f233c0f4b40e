import { createHash, randomBytes } from 'node:crypto';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { CONTROL_PLANE_LABEL, DEPLOYMENT_NAME_LABEL, REMEDIATE_MACHINE_ANNOTATION } from '../../../api/names.ts';
import { mergePatch } from '../../../operator/merge-patch.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { Kube } from '../kubernetes/kube.ts';
import { NodeObject } from '../kubernetes/kubelet.ts';
import { infrastructure, withMachine } from '../manifests.ts';
import { repeat } from '../repeat.ts';
import type { Sandbox } from '../sandbox.ts';
import { timestamp } from '../timestamp.ts';
import { Workloads } from './workloads.ts';

// What Cluster API's controllers of MachineDeployments, control planes, health checks and Nodes do, as far as the
// how-tos need it. The other stand-in ties each Machine to its infrastructure.

interface MachineSpec {
  version?: string;
  infrastructureRef: { kind: string; name: string };
}

interface Pool extends KubeObject {
  spec: {
    clusterName?: string;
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

function isPoolOf({ metadata, spec }: Cluster, pool: Pool): boolean {
  if (metadata.namespace !== pool.metadata.namespace) return false;
  return pool.spec.template
    ? pool.spec.clusterName === metadata.name
    : spec?.controlPlaneRef?.name === pool.metadata.name;
}

function templatesOf(pool: Pool): Resource<KubeObject & { spec: { template: { spec: object } } }> {
  const { kind } = machineSpecOf(pool).infrastructureRef;
  return { apiVersion: HCloudMachine.apiVersion, kind, plural: `${kind.toLowerCase()}s` };
}

function isIn({ metadata, spec }: Pool, { metadata: { labels = {} } }: Machine): boolean {
  return spec.template ? labels[DEPLOYMENT_NAME_LABEL] === metadata.name : CONTROL_PLANE_LABEL in labels;
}

async function addMachine(kube: Kube, pool: Pool, clusterName: string): Promise<void> {
  const {
    version,
    infrastructureRef: { kind, name },
  } = machineSpecOf(pool);
  const machine = infrastructure(
    kind.replace(/Template$/, ''),
    `${pool.metadata.name}-${randomBytes(3).toString('hex')}`,
    {},
    { annotations: { 'cluster.x-k8s.io/cloned-from-name': name } },
  );
  machine.spec = (await kube.get(templatesOf(pool), name)).spec.template.spec;
  const objects = withMachine(machine, {
    clusterName,
    isControlPlane: !pool.spec.template,
    deployment: pool.metadata.name,
  });
  for (const { metadata, spec } of objects.filter((object) => object.kind === Machine.kind)) {
    Object.assign(metadata.labels as object, { [REVISION_LABEL]: revisionOf(pool) });
    Object.assign(spec as object, { version });
  }
  await kube.apply(objects);
}

/** One step of scaling, of a rollout or of a remediation. */
async function advance(
  kube: Kube,
  kind: Resource<Pool>,
  pool: Pool,
  clusterName: string,
  machines: Machine[],
): Promise<void> {
  const { replicas, rollout } = pool.spec;
  const outdated = machines.filter(({ metadata }) => metadata.labels?.[REVISION_LABEL] !== revisionOf(pool));
  const status = {
    replicas: machines.length,
    readyReplicas: machines.filter(isReady).length,
    upToDateReplicas: machines.length - outdated.length,
  };
  if (mergePatch(pool.status ?? {}, status)) await kube.patch(kind, pool.metadata.name, { status }, 'status');

  const wanted = replicas + (outdated.length > 0 ? (rollout?.strategy?.rollingUpdate?.maxSurge ?? 1) : 0);
  if (machines.length < wanted) return addMachine(kube, pool, clusterName);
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
  readonly workloads: Workloads;
  /** The templates that have been given to a Cluster. */
  readonly #owned = new Set<string>();
  /** How to delete each Machine's Node, by the Machine's UID. */
  readonly #nodeRemovals = new Map<string, () => Promise<void>>();
  readonly #admin: Kube;

  constructor(sandbox: Sandbox) {
    this.#admin = sandbox.management.admin;
    this.workloads = new Workloads(sandbox);
    repeat(sandbox, 'pools', () => this.#round());
  }

  async #round(): Promise<void> {
    const { client } = this.#admin;
    const [clusters, machines] = await Promise.all([client.list(Cluster), client.list(Machine)]);
    await this.#removeNodesWithout(machines);
    await this.workloads.keepOnly(clusters);
    for (const kind of POOL_KINDS) {
      for (const pool of await client.list(kind)) {
        const cluster = clusters.find((each) => isPoolOf(each, pool));
        if (cluster && !cluster.spec?.paused) await this.#serve(kind, pool, cluster, machines);
      }
    }
    for (const machine of machines.filter(({ spec, status }) => spec.providerID && !status?.nodeRef)) {
      await this.#findNode(machine);
    }
  }

  async #serve(kind: Resource<Pool>, pool: Pool, cluster: Cluster, machines: Machine[]): Promise<void> {
    const { namespace, name, deletionTimestamp } = cluster.metadata;
    const kube = this.#admin.in(namespace);
    if (deletionTimestamp) return kube.delete(kind, pool.metadata.name);
    const members = machines.filter(
      (one) => one.metadata.namespace === namespace && one.spec.clusterName === name && isIn(pool, one),
    );
    if (!pool.spec.template && members.length === 0) await this.workloads.initialise(cluster);
    await advance(kube, kind, pool, name, members);
    await this.#ownTemplate(kube, pool, cluster);
  }

  /** A template is checked, and reports its capacity, once it belongs to a Cluster. */
  async #ownTemplate(kube: Kube, pool: Pool, { metadata: { name, uid } }: Cluster): Promise<void> {
    const template = machineSpecOf(pool).infrastructureRef;
    const key = `${uid}/${template.kind}/${template.name}`;
    if (this.#owned.has(key)) return;
    const ownerReferences = [{ apiVersion: Cluster.apiVersion, kind: Cluster.kind, name, uid }];
    await kube.patch(templatesOf(pool), template.name, { metadata: { ownerReferences } });
    this.#owned.add(key);
  }

  async #removeNodesWithout(machines: Machine[]): Promise<void> {
    for (const [uid, remove] of this.#nodeRemovals) {
      if (machines.some(({ metadata }) => metadata.uid === uid)) continue;
      this.#nodeRemovals.delete(uid);
      await remove();
    }
  }

  async #findNode({ metadata: { namespace, name, uid, labels = {} }, spec }: Machine): Promise<void> {
    const [kube, workload] = [this.#admin.in(namespace), this.workloads.of(namespace, spec.clusterName)?.admin];
    const node = (await workload?.client.list(NodeObject))?.find((one) => one.spec?.providerID === spec.providerID);
    if (!workload || !node) return;
    this.#nodeRemovals.set(uid, () => workload.client.delete(NodeObject, { name: node.metadata.name }));
    if (CONTROL_PLANE_LABEL in labels) {
      await kube.patch(
        Cluster,
        spec.clusterName,
        { status: { initialization: { controlPlaneInitialized: true } } },
        'status',
      );
    }
    const conditions = [{ type: 'NodeReady', status: 'True', lastTransitionTime: timestamp() }];
    await kube.patch(Machine, name, { status: { nodeRef: { name: node.metadata.name }, conditions } }, 'status');
  }
}
