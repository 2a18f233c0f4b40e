import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { hasTokenChanged } from '../../domain/accounts/same-project.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import { NODE_READS } from '../../domain/nodes/lookup.ts';
import { isInLedger, ledgerUpdate } from '../../domain/ownership/ledger.ts';
import { areVolumesEnabled, VOLUME, volumesOf } from '../../domain/resources/volume.ts';
import { clusterAllowanceOf } from '../../domain/resources/workload-scope.ts';
import type { Services } from '../../domain/services.ts';
import {
  awaitsProvisioning,
  byProvisionedName,
  byVolumeID,
  Claim,
  DRIVER,
  hasFinalizer,
  isOfDriver,
  PersistentVolume,
  PROVISIONING_FINALIZER,
  StorageClass,
  VolumeAttachment,
} from '../../domain/volumes/objects.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import type { Controller } from '../../operator/controller.ts';
import { ALL_NAMESPACES, type Lookup } from '../../operator/indexes.ts';
import { namesOf } from '../../operator/messages.ts';
import { type KubeObject, keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { CachedResource } from '../../operator/store.ts';
import type { WorkloadCluster, WorkloadController } from '../../operator/workload-clusters.ts';
import { reconcileAttachment } from './attachment.ts';
import { provision } from './provision.ts';
import { reconcilePersistentVolume } from './reclaim.ts';
import { awaitsResize, resize } from './resize.ts';
import { escalate, REMINDER_MS, VOLUME_POLICY, VolumeScope } from './scope.ts';

type ClusterScope = Scope<HetznerCluster>;

const CONDITION = 'VolumesReady';
/** Reconciles wait for Hetzner's actions, and those that run together share their polls. */
const CONCURRENCY = 50;

function needsProvisioning(claim: Claim): boolean {
  return awaitsProvisioning(claim) || hasFinalizer(claim, PROVISIONING_FINALIZER);
}

/** Does the work of a CSI controller for Hetzner's node plugin, so that the workload cluster needs no token. */
export function volumesController(services: Services): Controller<HetznerCluster> {
  const controllerOf = <T extends KubeObject & { spec: object }>(
    resource: CachedResource<T>,
    concernsUs: (object: T) => boolean,
    reconcile: (scope: VolumeScope<T>) => Promise<void>,
  ): WorkloadController<HetznerCluster, T> => ({
    name: resource.kind.toLowerCase(),
    resource,
    concurrency: CONCURRENCY,
    keyOf: (object) => (concernsUs(object) ? keyOf(object.metadata) : undefined),
    reconcile: (owner, [object], workload) =>
      reconcile(new VolumeScope({ owner, workload, services }, resource, object)),
  });
  const claims = controllerOf(
    Claim,
    (claim) => needsProvisioning(claim) || awaitsResize(claim),
    (scope) =>
      (needsProvisioning(scope.object) ? provision(scope) : resize(scope)).catch((error) =>
        escalate(scope.report(error)),
      ),
  );
  const attachments = controllerOf(VolumeAttachment, ({ spec }) => spec.attacher === DRIVER, reconcileAttachment);
  // Their stalls need the administrator, so they show on the cluster too.
  const persistentVolumes = controllerOf(PersistentVolume, isOfDriver, (scope) =>
    reconcilePersistentVolume(scope).catch((error) => Promise.reject(scope.report(error, scope.claimOf(scope.object)))),
  );

  return {
    name: 'volumes',
    resource: HetznerCluster,
    reads: NODE_READS,
    summary: CONDITION,
    concurrency: Number.POSITIVE_INFINITY,
    isStillInUse: isLiving,
    async reconcile(scope) {
      if (!areVolumesEnabled(scope.object)) return scope.setCondition(CONDITION);
      clusterAllowanceOf(scope, VOLUME_POLICY);
      const workload = await services.workloadClusters.connect(scope, waitForClusterName(scope.object));
      // All caches start at once.
      for (const resource of [Claim, PersistentVolume, VolumeAttachment, StorageClass])
        workload.cache<KubeObject>(resource as CachedResource<KubeObject>);
      VOLUME_POLICY.assertNoOtherController(scope, workload);
      const failures = [
        workload.run(scope, claims),
        workload.run(scope, attachments),
        workload.run(scope, persistentVolumes),
      ];
      workload.liveCache(scope, StorageClass);

      const volumes = await listVolumes(scope, services, workload);
      const all = failures.flatMap((each) => [...each].sort(([a], [b]) => a.localeCompare(b)));
      const [, failure] = all.find(([, { reason }]) => reason !== 'WaitingForHetzner') ?? [];
      if (failure) throw failure.error;
      const { overflow } = workload.cache(Claim);
      if (overflow) throw overflow;
      assertNoOrphans(scope, workload, volumes);
    },
  };
}

/** Their IDs go into the resource ledger. A cluster that has never had a volume sends Hetzner no request. */
async function listVolumes(scope: ClusterScope, { accounts }: Services, workload: WorkloadCluster): Promise<Volume[]> {
  const cluster = scope.object;
  const { topic } = VOLUME;
  if (!isInLedger(cluster, topic) && !workload.cache(PersistentVolume).list().some(isOfDriver)) return [];
  const project = await accounts.cloud(scope, cluster.spec.hetznerSecretRef);
  const volumes = await volumesOf(scope, project, cluster);
  if (!hasTokenChanged(cluster, project) && (volumes.length > 0 || isInLedger(cluster, topic))) {
    await scope.update(ledgerUpdate([topic, ...volumes.map(({ id }) => `${topic} ${id}`)], [topic]));
  }
  return volumes;
}

/** A volume with no PersistentVolume is reported, not deleted: the workload cluster may be half restored, or another. */
function assertNoOrphans(scope: ClusterScope, workload: WorkloadCluster, volumes: Volume[]): void {
  const has = <T extends KubeObject>(resource: CachedResource<T>, lookup: Lookup<T>): boolean => {
    const index = workload.cache(resource).index(lookup);
    scope.watch((wake) => index.onChange(ALL_NAMESPACES, lookup.key, (before, after) => (before && after) || wake()));
    return index.list(ALL_NAMESPACES, lookup.key).length > 0;
  };
  const orphans = volumes.filter(
    ({ id, name }) => !has(PersistentVolume, byVolumeID(id)) && !has(Claim, byProvisionedName(name)),
  );
  if (orphans.length === 0) return;
  const cause = `No PersistentVolume names the volumes ${namesOf(orphans.map(({ id }) => String(id)))}, which are still billed`;
  const check = 'check that the kubeconfig leads to the right cluster, and that no restore is under way';
  throw new Stalled(
    'VolumesOrphaned',
    `${cause}: ${check}. Then create their PersistentVolumes again, or run "hcloud volume delete <ID>"`,
    REMINDER_MS,
  );
}
