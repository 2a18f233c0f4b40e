import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { PAUSED_ANNOTATION } from '../../api/names.ts';
import { findServer, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { nodesNamed } from '../../domain/nodes/lookup.ts';
import { Node } from '../../domain/nodes/node.ts';
import { perform } from '../../domain/ownership/converge.ts';
import { claimOf, MACHINE_LABEL, shortened } from '../../domain/ownership/labels.ts';
import type { Owner } from '../../domain/ownership/lifecycle.ts';
import {
  ATTACHER_FINALIZER,
  byPersistentVolume,
  byVolumeID,
  hasFinalizer,
  isOfDriver,
  NODE_ID_ANNOTATION,
  PersistentVolume,
  VolumeAttachment,
} from '../../domain/volumes/objects.ts';
import { assertSingleNode } from '../../domain/volumes/request.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import { Locks } from '../../operator/locks.ts';
import { addFinalizer, removeFinalizers, setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { escalate, type VolumeScope, volumeMissing } from './scope.ts';

// Attaches and detaches. The server is that of the node's machine: the ID in a CSINode is the node's own word.

type Scope = VolumeScope<VolumeAttachment>;

interface Context {
  scope: Scope;
  cloud: Owner;
  persistentVolume: PersistentVolume;
}

/** A pod waits for these changes, so they get more of the budget than new volumes do. */
const PRIORITY = 'target';
const LOCK_POLL_MS = 5000;

/** Hetzner locks a server while any volume is attached or detached. A volume's lock is taken before its server's. */
const [volumeLocks, serverLocks] = [new Locks(), new Locks()];

export async function reconcileAttachment(scope: Scope): Promise<void> {
  const { metadata, spec } = scope.object;
  if (metadata.deletionTimestamp && !hasFinalizer(scope.object, ATTACHER_FINALIZER)) return;
  const persistentVolume = scope.get(PersistentVolume, spec.source.persistentVolumeName ?? '');
  try {
    if (!persistentVolume || !isOfDriver(persistentVolume)) {
      const remedy = 'restore it, or delete the VolumeAttachment and remove its finalizer';
      throw new Stalled(
        'PersistentVolumeMissing',
        `The VolumeAttachment names no PersistentVolume of the driver: ${remedy}`,
      );
    }
    const context = { scope, persistentVolume, cloud: await scope.openCloud() };
    await volumeLocks.hold(`${scope.workload.id} ${persistentVolume.spec.csi?.volumeHandle}`, async () => {
      const volume = await scope.volumeOf(context.cloud, persistentVolume);
      await (metadata.deletionTimestamp ? detach(context, volume) : attach(context, volume));
    });
  } catch (error) {
    const outcome = scope.report(error, (persistentVolume && scope.claimOf(persistentVolume)) ?? scope.object);
    // Kubernetes passes an error on to the pod, but then backs off for up to two minutes. So a wait is none.
    if (outcome instanceof Stalled) await setError(scope, outcome.message);
    escalate(outcome);
  }
}

function setError(scope: Scope, message: string): Promise<void> {
  const field = scope.object.metadata.deletionTimestamp ? 'detachError' : 'attachError';
  return scope.update((draft) => {
    if (draft.status?.[field]?.message === message) return;
    draft.status = { attached: false, ...draft.status, [field]: { message, time: scope.owner.clock.stampInSeconds() } };
  }, 'status');
}

/** The node's cloud machine, if the cluster has one. It throws while that is paused. */
function machineOf({ owner, cluster, object }: Scope): HCloudMachine | 'dedicated' | undefined {
  const [node, twin] = nodesNamed(owner, cluster, object.spec.nodeName);
  if (!node || twin) return undefined;
  if (node.host) return 'dedicated';
  if (owner.runtime.predicate(owner, node.machine) !== 'paused') return node.machine;
  const cause = `The machine of ${node.name} is paused`;
  const isSettled = object.status?.attached && !object.metadata.deletionTimestamp;
  // No Event is sent if no pod is held up, or if the whole cluster is paused.
  if (isSettled || !owner.isActive) throw new Waiting('Paused', cause);
  const remedy = `have the administrator remove the annotation ${PAUSED_ANNOTATION} from it`;
  throw new Waiting('WaitingForNodeServer', `${cause}, so no volume is attached or detached there: ${remedy}`);
}

async function attach(context: Context, listed: Volume | undefined): Promise<void> {
  const { scope, cloud, persistentVolume } = context;
  const { nodeName } = scope.object.spec;
  const machine = machineOf(scope);
  if (machine === 'dedicated') {
    const remedy = 'keep the pod on cloud servers';
    throw new Stalled(
      'NodeCannotHaveVolumes',
      `${nodeName} is a dedicated server, which can have no volume: ${remedy}`,
    );
  }
  const server = machine && (await findServer(scope.owner, cloud.project, scope.cluster, machine));
  const isAttached = scope.object.status?.attached === true;
  const serverID = server?.id ?? Number(scope.object.metadata.annotations?.[NODE_ID_ANNOTATION]);
  if (isAttached && listed?.server === serverID) return markAttached(scope, listed);

  // Hetzner refuses to attach a volume that a server has, so only a free one can go by the list.
  let volume = listed && (isAttached || listed.server !== null) ? await scope.reread(cloud, listed, PRIORITY) : listed;
  if (isAttached && volume?.server === serverID) return;
  if (isAttached) await markDetached(context, server);
  if (!server || machine.metadata.deletionTimestamp) return waitForServer(scope, volume?.server === serverID);
  if (!volume) throw volumeMissing(persistentVolume);
  assertAttachable(persistentVolume, volume, server);

  await scope.workload.update(PersistentVolume, persistentVolume, (draft) => addFinalizer(draft, ATTACHER_FINALIZER));
  await scope.update((draft) => {
    addFinalizer(draft, ATTACHER_FINALIZER);
    setEntry(draft, 'annotations', NODE_ID_ANNOTATION, String(server.id));
  });
  if (volume.server !== null && volume.server !== server.id) volume = await takeFromStoppedServer(context, volume);
  const free = volume;
  if (free.server === null) {
    const what = `attach volume ${free.id} to server ${server.id}`;
    volume = await serverLocks.hold(String(server.id), () =>
      perform(cloud, { what, priority: PRIORITY, apply: ({ volumes }) => volumes.attach(free, server.id) }),
    );
  }
  await markAttached(scope, volume);
}

function assertAttachable(persistentVolume: PersistentVolume, volume: Volume, server: Server): void {
  const { name, deletionTimestamp } = persistentVolume.metadata;
  assertSingleNode(persistentVolume);
  // The API server takes no new finalizer for it, so nothing would keep it until the volume is detached.
  if (deletionTimestamp && !hasFinalizer(persistentVolume, ATTACHER_FINALIZER)) {
    throw new Stalled(
      'PersistentVolumeMissing',
      `PersistentVolume ${name} is being deleted: delete the pod and its claim`,
    );
  }
  if (volume.location.name === server.location.name) return;
  const cause = `Volume ${volume.id} is in ${volume.location.name}, and ${server.name} is in ${server.location.name}`;
  throw new Stalled('NodeCannotHaveVolumes', `${cause}: give PersistentVolume ${name} a nodeAffinity for its location`);
}

function markAttached(scope: Scope, { linux_device: devicePath }: Volume): Promise<void> {
  return scope.update((draft) => (draft.status = { attached: true, attachmentMetadata: { devicePath } }), 'status');
}

/** Kubernetes notices within a minute, and then lets another node have the volume. */
async function markDetached({ scope, persistentVolume }: Context, server: Server | undefined): Promise<void> {
  await scope.update((draft) => (draft.status = { attached: false }), 'status');
  if (!server) return;
  const cause = `Volume ${persistentVolume.spec.csi?.volumeHandle} was detached from ${server.name} at Hetzner`;
  const remedy = 'delete the pod, so that the volume is mounted again';
  scope.event('Warning', 'VolumeDrifted', `${cause}: ${remedy}`, scope.claimOf(persistentVolume));
}

/**
 * For a node whose server is gone, going or unknown. Kubernetes never deletes an attachment that it has found detached,
 * and that would hold up the volume's deletion. So it goes with its Node, since the volume is not on that server.
 */
async function waitForServer(scope: Scope, hasVolume: boolean): Promise<void> {
  const { metadata, spec } = scope.object;
  if (!hasVolume && !scope.get(Node, spec.nodeName)) return scope.workload.client.delete(VolumeAttachment, metadata);
  throw new Waiting('WaitingForNodeServer', `No machine of this cluster has a server for the node ${spec.nodeName}`);
}

/** A server that runs may be writing, whatever the workload cluster says: that may have come back from a backup. */
async function takeFromStoppedServer(context: Context, volume: Volume): Promise<Volume> {
  const { scope, cloud } = context;
  const holderID = volume.server ?? 0;
  const [rival] = otherAttachments(scope, volume);
  const cause = `Volume ${volume.id} is attached to server ${holderID}`;
  if (rival) throw new Waiting('VolumeAttachedElsewhere', `${cause}; waiting for ${rival.spec.nodeName} to give it up`);
  const isStopped = (server?: Server): boolean => server?.status === 'off' && claimOf(scope.cluster, server) === 'ours';
  if (isStopped(await cloud.project.servers.get(scope.owner, holderID))) {
    scope.spend(cloud.project, PRIORITY);
    if (isStopped(await cloud.project.servers.reread(holderID))) return detachFrom(context, volume);
  }
  const remedy = `unmount it there, and have the administrator run "hcloud volume detach ${volume.id}"`;
  throw new Stalled('VolumeAttachedElsewhere', `${cause}, which may be writing to it: ${remedy}`);
}

/** Those that have the volume or are giving it up. Several PersistentVolumes may name one volume. */
function otherAttachments(scope: Scope, { id, server }: Volume): VolumeAttachment[] {
  return scope
    .list(PersistentVolume, byVolumeID(id))
    .flatMap(({ metadata }) => scope.list(VolumeAttachment, byPersistentVolume(metadata.name)))
    .filter(({ metadata }) => metadata.uid !== scope.object.metadata.uid)
    .filter(({ metadata }) => metadata.annotations?.[NODE_ID_ANNOTATION] === String(server));
}

/** `volume` must be from a direct read, under its lock. */
function detachFrom({ cloud }: Context, volume: Volume): Promise<Volume> {
  const what = `detach volume ${volume.id} from server ${volume.server}`;
  return serverLocks.hold(String(volume.server), () =>
    perform(cloud, { what, priority: PRIORITY, apply: ({ volumes }) => volumes.detach(volume) }),
  );
}

async function detach(context: Context, listed: Volume | undefined): Promise<void> {
  const { scope, cloud } = context;
  const machine = machineOf(scope);
  const machinesServerID = typeof machine === 'object' ? serverIDOf(machine) : undefined;
  // An attach whose reply was lost may still be running, and would end after the VolumeAttachment has gone.
  if (listed && machinesServerID && !scope.object.status?.attached) await waitUntilUnlocked(context, machinesServerID);
  const volume = listed && (await scope.reread(cloud, listed, PRIORITY));
  if (volume?.server && (volume.server === machinesServerID || (await hasNodesLabels(context, volume.server)))) {
    const isShared = otherAttachments(scope, volume).some(({ metadata }) => !metadata.deletionTimestamp);
    if (!isShared) await detachFrom(context, volume);
  }
  await scope.update((draft) => removeFinalizers(draft, [ATTACHER_FINALIZER]));
}

async function waitUntilUnlocked({ scope, cloud: { project } }: Context, serverID: number): Promise<void> {
  scope.spend(project, PRIORITY);
  const server = await serverLocks.hold(String(serverID), () => project.servers.reread(serverID));
  if (server?.locked) throw new Waiting('WaitingForHetzner', `Server ${serverID} is locked`, LOCK_POLL_MS);
}

/** The machine may be missing, as in a restore, while its server runs on. */
async function hasNodesLabels({ scope, cloud: { project } }: Context, serverID: number): Promise<boolean> {
  const [server] = await project.servers.readConfirmed(scope.owner, [serverID]);
  const isOurs = server !== undefined && claimOf(scope.cluster, server) === 'ours';
  return isOurs && server.labels[MACHINE_LABEL] === shortened(scope.object.spec.nodeName);
}
