import { type Owner, remove } from '../../domain/ownership/lifecycle.ts';
import { VOLUME } from '../../domain/resources/volume.ts';
import {
  ATTACHER_FINALIZER,
  byPersistentVolume,
  bytesOf,
  byVolumeID,
  GIB,
  hasFinalizer,
  PersistentVolume,
  PROVISIONER_FINALIZER,
  SEEN_BOUND_ANNOTATION,
  VolumeAttachment,
} from '../../domain/volumes/objects.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import { addFinalizer, removeFinalizers, setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { type VolumeScope, volumeMissing } from './scope.ts';

// A PersistentVolume's lifecycle: its finalizers, the adoption of its volume, drift at Hetzner, and the deletion.

type Scope = VolumeScope<PersistentVolume>;

export async function reconcilePersistentVolume(scope: Scope): Promise<void> {
  const isAttached = scope.list(VolumeAttachment, byPersistentVolume(scope.object.metadata.name)).length > 0;
  await scope.update((draft) => dropFinalizers(draft, isAttached, scope.claimOf(draft) !== undefined));
  const { metadata, spec, status } = scope.object;
  const isToBeDeleted = status?.phase === 'Released' && spec.persistentVolumeReclaimPolicy === 'Delete';
  if (metadata.deletionTimestamp && !hasFinalizer(scope.object, PROVISIONER_FINALIZER)) return;

  const cloud = await scope.openCloud();
  let volume: Volume | undefined;
  try {
    volume = await scope.volumeOf(cloud, scope.object);
  } catch (error) {
    if (!(error instanceof Stalled && error.reason === 'VolumeNotAllowed' && isToBeDeleted)) throw error;
    // The volume is not ours to delete, so nothing is left to wait for.
    if (metadata.deletionTimestamp) return scope.update((draft) => removeFinalizers(draft, [PROVISIONER_FINALIZER]));
    const cause = `PersistentVolume ${metadata.name} is released, and its volume is not this cluster's, so that stays`;
    throw new Stalled('VolumeNotAllowed', `${cause}. Run: kubectl delete pv ${metadata.name}`);
  }
  if (isToBeDeleted) return isAttached ? undefined : reclaim(scope, cloud, volume);
  if (!volume) throw volumeMissing(scope.object);
  const claim = scope.claimOf(scope.object);
  if (claim && status?.phase === 'Bound') await scope.update(noteBound);
  // Our own resize is ahead of the PersistentVolume for a moment.
  const knownGB = Math.ceil(Math.max(bytesOf(spec.capacity), bytesOf(claim?.spec.resources?.requests)) / GIB);
  if (claim && volume.size > knownGB) {
    const message = `Volume ${volume.id} has ${volume.size} GB at Hetzner. To use them, have the claim request ${volume.size}Gi`;
    scope.workload.events.send(claim, { type: 'Warning', reason: 'VolumeDrifted', message }, message);
  }
}

/** Only once the volume is the cluster's, so that allowing the volume of a released PersistentVolume deletes nothing. */
function noteBound(draft: PersistentVolume): void {
  const { metadata, spec } = draft;
  setEntry(draft, 'annotations', SEEN_BOUND_ANNOTATION, metadata.uid);
  if (spec.persistentVolumeReclaimPolicy === 'Delete' && !metadata.deletionTimestamp)
    addFinalizer(draft, PROVISIONER_FINALIZER);
}

function dropFinalizers(draft: PersistentVolume, isAttached: boolean, hasClaim: boolean): void {
  const { metadata, spec, status } = draft;
  const isInUse = hasClaim || status?.phase === 'Bound' || status?.phase === 'Released';
  if (spec.persistentVolumeReclaimPolicy !== 'Delete' || (metadata.deletionTimestamp && !isInUse)) {
    removeFinalizers(draft, [PROVISIONER_FINALIZER]);
  }
  if (metadata.deletionTimestamp && !isAttached) removeFinalizers(draft, [ATTACHER_FINALIZER]);
}

/** For a released PersistentVolume with the policy Delete that no VolumeAttachment names. */
async function reclaim(scope: Scope, cloud: Owner, listed: Volume | undefined): Promise<void> {
  if (listed) {
    await assertDeletable(scope, listed);
    const volume = await scope.reread(cloud, listed);
    await remove(cloud, VOLUME, volume, { beforeDelete: async () => assertDetached(volume) });
  }
  await scope.confirm((draft) => removeFinalizers(draft, [PROVISIONER_FINALIZER]));
  await scope.workload.client.delete(PersistentVolume, scope.object.metadata);
}

async function assertDeletable(scope: Scope, { id }: Volume): Promise<void> {
  const { name, uid, annotations } = scope.object.metadata;
  const keep = `kubectl patch pv ${name} -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`;
  const twin = scope.list(PersistentVolume, byVolumeID(id)).find(({ metadata }) => metadata.uid !== uid);
  if (twin) {
    // The volume may be the twin's from now on, and must not go when that does.
    await scope.update((draft) => setEntry(draft, 'annotations', SEEN_BOUND_ANNOTATION));
    const cause = `PersistentVolume ${twin.metadata.name} has volume ${id} too, so it is not deleted with ${name}`;
    throw new Stalled('VolumeDeletionHeld', `${cause}. Run: ${keep} && kubectl delete pv ${name}`);
  }
  // Kubernetes also releases a PersistentVolume that is restored before its claim, or whose claim has a new UID.
  if (annotations?.[SEEN_BOUND_ANNOTATION]?.trim() === uid) return;
  const cause = `PersistentVolume ${name} is released, but was restored or has shared its volume, so volume ${id} stays`;
  const rebind = `kubectl patch pv ${name} -p '{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}'`;
  const confirm = `kubectl annotate --overwrite pv ${name} ${SEEN_BOUND_ANNOTATION}=${uid}`;
  throw new Stalled(
    'VolumeDeletionHeld',
    `${cause}. To bind it to its claim again, run: ${rebind}. To delete the data, run: ${confirm}`,
  );
}

/** Whoever has attached it without a VolumeAttachment may be using it. */
function assertDetached({ id, server }: Volume): void {
  if (server === null) return;
  const remedy = `if nothing uses it, have the administrator run "hcloud volume detach ${id}"`;
  throw new Stalled('VolumeDeletionHeld', `Volume ${id} is still attached to server ${server}, so it stays: ${remedy}`);
}
