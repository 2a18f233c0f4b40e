import { hasCode, type KubeClient } from '../../operator/client.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { SimulatedServer } from './cloud/model.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import type { Kube } from './kubernetes/kube.ts';
import { NodeObject } from './kubernetes/kubelet.ts';
import {
  Claim,
  CSI_DRIVER,
  CSINode,
  LOCATION_LABEL,
  PersistentVolume,
  Pod,
  StatefulSet,
  StorageClass,
  VolumeAttachment,
} from './kubernetes/storage.ts';
import { repeat } from './repeat.ts';
import type { Sandbox } from './sandbox.ts';
import { until } from './until.ts';

const MAX_VOLUMES_PER_NODE = 16;
const USUAL_CAPACITY = { cpu: '4', memory: '8Gi', pods: '110' };
const NOT_READY_TAINT = 'node.kubernetes.io/not-ready';
const UNREACHABLE_TAINT = 'node.kubernetes.io/unreachable';
const RESIZE_CONDITIONS = ['Resizing', 'FileSystemResizePending', 'ControllerResizeError', 'NodeResizeError'];

/** What one round has read. */
interface Objects {
  pods: Pod[];
  claims: Claim[];
  volumes: PersistentVolume[];
  attachments: VolumeAttachment[];
}

interface Mount {
  claim: Claim;
  volume: PersistentVolume;
}

/** Undefined for a claim that is not bound. */
function mountsOf({ metadata, spec }: Pod, { claims, volumes }: Objects): (Mount | undefined)[] {
  const names = (spec.volumes ?? []).flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []);
  return names.map((name) => {
    const claim = claims.find((each) => each.metadata.namespace === metadata.namespace && each.metadata.name === name);
    const volume = volumes.find((each) => each.metadata.name === claim?.spec.volumeName);
    return claim?.status.phase === 'Bound' && volume ? { claim, volume } : undefined;
  });
}

/** As a Node's status names it. */
function uniqueNameOf({ spec: { csi } }: PersistentVolume): string {
  return `kubernetes.io/csi/${csi?.driver}^${csi?.volumeHandle}`;
}

/**
 * Stands in for the kubelets and Hetzner's node plugin in a sandbox with `runsPods`. It runs no container. One loop
 * serves all Nodes, so that many cost little more than one.
 */
export class PodRunner {
  readonly #sandbox: Sandbox;
  readonly #admin: Kube;
  readonly #client: KubeClient;
  /** By the Node's name. */
  readonly #servers = new Map<string, SimulatedServer | undefined>();

  constructor(sandbox: Sandbox, { admin }: ControlPlane = sandbox.workload) {
    this.#sandbox = sandbox;
    this.#admin = admin;
    this.#client = admin.client;
    repeat(sandbox, 'pod-runner', () => this.#round());
  }

  /**
   * Waits for the Node to register, and makes it Ready and schedulable, but for a cloud provider's taint. It works only
   * while its server is running. With no server it has no node plugin, as on a dedicated one.
   */
  async addNode(name: string, server?: SimulatedServer, capacity?: object): Promise<void> {
    const labels = { 'kubernetes.io/hostname': name, [LOCATION_LABEL]: server?.location.name };
    const annotations = {
      'volumes.kubernetes.io/controller-managed-attach-detach': 'true',
      'csi.volume.kubernetes.io/nodeid': server && JSON.stringify({ [CSI_DRIVER]: String(server.id) }),
    };
    const { metadata } = await until(`Node ${name}`, () =>
      this.#client.patch(NodeObject, { name }, { metadata: { labels, annotations } }),
    );
    const plugin = {
      name: CSI_DRIVER,
      nodeID: String(server?.id),
      topologyKeys: [LOCATION_LABEL],
      allocatable: { count: MAX_VOLUMES_PER_NODE },
    };
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid: metadata.uid }];
    await this.#client.delete(CSINode, { name });
    await this.#admin.apply({
      apiVersion: CSINode.apiVersion,
      kind: CSINode.kind,
      metadata: { name, ownerReferences },
      spec: { drivers: server ? [plugin] : [] },
    });
    await this.#setReady(name, true, capacity);
    this.#servers.set(name, server);
  }

  /** Its kubelet dies, and leaves its pods and `volumesInUse` as they are. `addNode` brings it back. */
  async stopNode(name: string): Promise<void> {
    this.#servers.delete(name);
    await this.#setReady(name, false);
  }

  /** Leaves the cluster with no pod and nothing of storage but the CSIDriver. Stop whatever provisions volumes first. */
  async end(): Promise<void> {
    this.#servers.clear();
    const resources: Resource[] = [StatefulSet, Pod, Claim, VolumeAttachment, PersistentVolume, StorageClass, CSINode];
    for (const { metadata } of await this.#client.list(NodeObject)) {
      await this.#client.patch(NodeObject, metadata, { status: { volumesInUse: null } }, 'status');
    }
    await until('the pods and volumes to go', async () => {
      let count = 0;
      for (const resource of resources) {
        for (const object of await this.#client.list(resource)) {
          count++;
          await this.#purge(resource, object);
        }
      }
      return count === 0;
    });
  }

  async #purge(resource: Resource, { metadata }: KubeObject): Promise<void> {
    if (resource === Pod) await this.#endPod(metadata);
    else await this.#client.delete(resource, metadata);
    if (metadata.finalizers) await this.#client.patch(resource, metadata, { metadata: { finalizers: null } });
  }

  /** With the node lifecycle controller's part, the taints. */
  async #setReady(name: string, isReady: boolean, capacity: object = USUAL_CAPACITY): Promise<void> {
    const conditions = [{ type: 'Ready', status: isReady ? 'True' : 'Unknown' }];
    await this.#client.request({
      method: 'PATCH',
      url: `/api/v1/nodes/${name}/status`,
      headers: { 'Content-Type': 'application/strategic-merge-patch+json' },
      data: { status: { capacity, allocatable: capacity, conditions } },
    });
    await until(`the taints of Node ${name}`, async () => {
      const { metadata, spec } = await this.#admin.get(NodeObject, name);
      const others = (spec?.taints ?? []).filter(({ key }) => key !== NOT_READY_TAINT && key !== UNREACHABLE_TAINT);
      const taints = isReady ? others : [...others, { key: UNREACHABLE_TAINT, effect: 'NoSchedule' }];
      const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { taints } };
      return this.#client.patch(NodeObject, { name }, patch);
    });
  }

  async #round(): Promise<void> {
    if (!this.#servers.size) return;
    const client = this.#client;
    const pods = await client.list(Pod);
    const [nodes, claims, volumes, attachments] = await Promise.all([
      client.list(NodeObject),
      client.list(Claim),
      client.list(PersistentVolume),
      client.list(VolumeAttachment),
    ]);
    const isAlive = ({ metadata: { name } }: NodeObject): boolean =>
      this.#servers.has(name) && (this.#servers.get(name)?.status ?? 'running') === 'running';
    await Promise.all(nodes.filter(isAlive).map((node) => this.#sync(node, { pods, claims, volumes, attachments })));
  }

  /** A volume is in use from before its pod starts until that has ended. */
  async #sync(node: NodeObject, objects: Objects): Promise<void> {
    const own = objects.pods.filter(({ spec }) => spec.nodeName === node.metadata.name);
    const staying = own.filter(({ metadata }) => !metadata.deletionTimestamp);
    for (const pod of own) if (!staying.includes(pod)) await this.#endPod(pod.metadata);

    const wanted = staying.flatMap((pod) => mountsOf(pod, objects).flatMap((mount) => mount?.volume ?? []));
    const volumesInUse = [...new Set(wanted.map(uniqueNameOf))].sort();
    if (String(volumesInUse) !== String(node.status?.volumesInUse ?? [])) {
      await this.#client.patch(NodeObject, node.metadata, { status: { volumesInUse } }, 'status');
    }
    for (const pod of staying) {
      const mounts = mountsOf(pod, objects);
      if (!mounts.every((mount): mount is Mount => !!mount && this.#canMount(node, mount.volume, objects))) continue;
      for (const mount of mounts) await this.#finishResize(mount);
      if (pod.status.phase === 'Pending') await this.#startPod(pod);
    }
  }

  /** The kubelet waits for Kubernetes' word, and the node plugin needs the device to be really there. */
  #canMount({ metadata, status }: NodeObject, volume: PersistentVolume, { attachments }: Objects): boolean {
    const server = this.#servers.get(metadata.name);
    const attachment = attachments.find(
      ({ spec }) => spec.nodeName === metadata.name && spec.source.persistentVolumeName === volume.metadata.name,
    );
    if (!server || !attachment?.status.attached) return false;
    if (!status?.volumesAttached?.some(({ name }) => name === uniqueNameOf(volume))) return false;
    return this.#sandbox.tenants
      .flatMap(({ cloud }) => cloud.volumes.on(server))
      .some(({ linux_device }) => linux_device === attachment.status.attachmentMetadata?.devicePath);
  }

  /** The kubelet goes by the claim's resize status, whatever its conditions say. */
  async #finishResize({ claim: { metadata, status }, volume }: Mount): Promise<void> {
    if (status.allocatedResourceStatuses?.storage !== 'NodeResizePending') return;
    if (status.capacity?.storage === volume.spec.capacity.storage) return;
    const conditions = status.conditions?.filter(({ type }) => !RESIZE_CONDITIONS.includes(type));
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      status: { capacity: volume.spec.capacity, allocatedResourceStatuses: null, conditions },
    };
    await this.#client.patch(Claim, metadata, patch, 'status');
  }

  async #startPod({ metadata }: Pod): Promise<void> {
    const conditions = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: new Date().toISOString(),
    }));
    const patch = { metadata: { uid: metadata.uid }, status: { phase: 'Running', conditions } };
    await this.#client.patch(Pod, metadata, patch, 'status');
  }

  async #endPod({ namespace, name, uid }: KubeObject['metadata']): Promise<void> {
    const url = `/api/v1/namespaces/${namespace}/pods/${name}`;
    await this.#client
      .request({ method: 'DELETE', url, data: { gracePeriodSeconds: 0, preconditions: { uid } } })
      .catch((error) => {
        if (!hasCode(error, 404) && !hasCode(error, 409)) throw error;
      });
  }
}
