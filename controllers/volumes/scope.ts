import { isProjectOf, seesServerOf } from '../../domain/accounts/same-project.ts';
import { watchCluster } from '../../domain/nodes/lookup.ts';
import { perform } from '../../domain/ownership/converge.ts';
import { isInLedger } from '../../domain/ownership/ledger.ts';
import { adoption, type Owner } from '../../domain/ownership/lifecycle.ts';
import type { Change } from '../../domain/ownership/plan.ts';
import { isVolumeOf, mayAdopt, VOLUME, volumeLabels } from '../../domain/resources/volume.ts';
import { type WorkloadContext, type WorkloadPolicy, WorkloadScope } from '../../domain/resources/workload-scope.ts';
import { Claim, isOfDriver, PersistentVolume, volumeIDOf } from '../../domain/volumes/objects.ts';
import type { Labels } from '../../hetzner/cloud/collection.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import { hasCode } from '../../operator/client.ts';
import { ALL_NAMESPACES, type Lookup } from '../../operator/indexes.ts';
import { Locks } from '../../operator/locks.ts';
import { type KubeObject, keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { CachedResource } from '../../operator/store.ts';
import { assertNoOtherController } from './other-controller.ts';

/** A change takes two or three requests. */
export const VOLUME_POLICY: WorkloadPolicy = {
  topic: VOLUME.topic,
  ofCluster: { changes: [500, 10_000], failures: [500, 10_000] },
  ofObject: { changes: [20, 60_000], failures: [40, 15_000] },
  assertNoOtherController,
};

/** Events expire after an hour, and they are all that a waiting or stalled claim shows. */
export const REMINDER_MS = 30 * 60_000;
/** The stalls of claims and attachments that the workload cluster's users cannot fix. */
const ADMINISTRATORS_REASONS = /^(HCloud|WrongProject|VolumeLimitReached|VolumeAttachedElsewhere|VolumeNotAvailable)/;

/** Throws it if it needs the administrator, so that it shows on the HetznerCluster too. */
export function escalate(outcome: Stalled | Waiting): void {
  if (outcome instanceof Stalled && ADMINISTRATORS_REASONS.test(outcome.reason)) throw outcome;
}

/** Waits that are part of the usual course of things. */
const QUIET_REASONS = ['WaitingForHetzner', 'ConnectingToWorkloadCluster', 'Paused'];

const adoptions = new Locks();

/** A claim, a PersistentVolume or a VolumeAttachment during one reconcile. */
export class VolumeScope<T extends KubeObject & { spec: object }> extends WorkloadScope<T> {
  constructor(context: WorkloadContext, resource: CachedResource<T>, object: T) {
    super(context, VOLUME_POLICY, resource, object);
    watchCluster(context.owner);
  }

  get labels(): Labels {
    return volumeLabels(this.cluster);
  }

  protected get request(): unknown {
    return this.object.spec;
  }

  /** From the workload cluster's cache. A change wakes this object. */
  get<U extends KubeObject>(resource: CachedResource<U>, key: string): U | undefined {
    const cache = this.workload.liveCache(this.owner, resource);
    this.owner.watch(cache.changesTo(key));
    return cache.get(key);
  }

  list<U extends KubeObject>(resource: CachedResource<U>, lookup: Lookup<U>): U[] {
    const index = this.workload.liveCache(this.owner, resource).index(lookup);
    this.owner.watch((wake) => index.onChange(ALL_NAMESPACES, lookup.key, wake));
    return index.list(ALL_NAMESPACES, lookup.key);
  }

  /** Undefined if it is gone, or if another claim now has its name. */
  claimOf({ spec: { claimRef } }: PersistentVolume): Claim | undefined {
    const claim = claimRef && this.get(Claim, keyOf(claimRef));
    return claim?.metadata.uid === claimRef?.uid ? claim : undefined;
  }

  /**
   * The volume that a PersistentVolume names, from the inventory. It throws unless the volume is this cluster's, or
   * may become so. Undefined only if a direct read in the cluster's project says that it is gone.
   */
  async volumeOf(cloud: Owner, persistentVolume: PersistentVolume): Promise<Volume | undefined> {
    const { volumes } = cloud.project;
    const id = volumeIDOf(persistentVolume);
    if (id === undefined) throw notAllowed(persistentVolume);
    const listed = await volumes.get(this.owner, id);
    const volume = listed ?? (volumes.isKnownGone(id) ? undefined : await this.#read(cloud, id));
    if (!volume) {
      await this.assertProject(cloud);
      return undefined;
    }
    if (isVolumeOf(this.cluster, volume)) return volume;
    if (!mayAdopt(this.cluster, volume)) throw notAllowed(persistentVolume);
    return this.adopt(cloud, volume);
  }

  /** A PersistentVolume and its attachment come to this at the same time. */
  adopt(cloud: Owner, volume: Volume): Promise<Volume> {
    return adoptions.hold(String(volume.id), async () => {
      const latest = await cloud.project.volumes.get(this.owner, volume.id);
      return latest && isVolumeOf(this.cluster, latest) ? latest : perform(cloud, adoption(cloud, VOLUME, volume));
    });
  }

  /** A list may be minutes old, so this comes before each change that Hetzner would not refuse on old facts. */
  async reread(cloud: Owner, { id }: Volume, priority?: Change<unknown>['priority']): Promise<Volume> {
    const volume = await this.#read(cloud, id, priority);
    if (volume && isVolumeOf(this.cluster, volume)) return volume;
    throw new Waiting('WaitingForHetzner', `Volume ${id} has changed; looking again`, 0);
  }

  /** Sends a failure as an Event about `subject`, and returns it. A failure that has no reason is thrown on. */
  report(error: unknown, subject: KubeObject = this.object): Stalled | Waiting {
    if (hasCode(error, 409) || hasCode(error, 404)) throw error;
    const { reason, message = '' } = this.owner.conditionFor(error);
    if (!QUIET_REASONS.includes(reason)) {
      this.event('Warning', reason, message, subject);
      this.owner.requeueAfter(REMINDER_MS);
    }
    const known = this.owner.explain(error);
    if (!(known instanceof Stalled || known instanceof Waiting)) throw error;
    return known;
  }

  /**
   * Under another project's token, every volume looks deleted and a second one could be created. A cluster that is
   * restored from Git stores the digest of whichever token it finds, so that proves nothing about older volumes.
   */
  async assertProject({ project, syncPeriodMs }: Owner): Promise<void> {
    const { cluster, workload, owner } = this;
    const hasUnseenVolumes =
      !isInLedger(cluster, VOLUME.topic) && workload.liveCache(owner, PersistentVolume).list().some(isOfDriver);
    if (await (hasUnseenVolumes ? seesServerOf(project, cluster) : isProjectOf(project, cluster, cluster))) return;
    const cause = "The token's project has none of the cluster's servers";
    throw new Stalled('WrongProject', `${cause}: use a token of the cluster's project`, syncPeriodMs);
  }

  #read({ project }: Owner, id: number, priority?: Change<unknown>['priority']): Promise<Volume | undefined> {
    this.spend(project, priority);
    return project.volumes.reread(id);
  }
}

function notAllowed({ metadata, spec }: PersistentVolume): Stalled {
  const cause = `The volume ${JSON.stringify(spec.csi?.volumeHandle)} of PersistentVolume ${metadata.name} is not this cluster's`;
  const remedy = "have the administrator add its ID to the HetznerCluster's cloudProvider.volumes.allowed";
  return new Stalled('VolumeNotAllowed', `${cause}: ${remedy}. It must not have another cluster's labels`);
}

export function volumeMissing({ metadata, spec }: PersistentVolume): Stalled {
  const cause = `Hetzner has no volume ${spec.csi?.volumeHandle}, which PersistentVolume ${metadata.name} names`;
  return new Stalled('VolumeMissing', `${cause}: delete the claim, and restore its data from a backup`);
}
