import { type KubeObject, keyOf, withoutAnnotations } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { CachedResource } from '../../operator/store.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';

// Two cloud providers would undo each other's work.

interface LeaderLease extends KubeObject {
  spec?: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
  /** When this version reached our cache, by our clock. */
  seenAt?: number;
}

const LEASE = { namespace: 'kube-system', name: 'cloud-controller-manager' };
const LeaderLease: CachedResource<LeaderLease> = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  plural: 'leases',
  caching: {
    namespace: LEASE.namespace,
    fieldSelector: `metadata.name=${LEASE.name}`,
    trim: (lease) => ({ ...withoutAnnotations(lease), seenAt: Date.now() }),
  },
};

interface ControllerPod extends KubeObject {
  status?: { phase?: string; containerStatuses?: { state?: { waiting?: object }; restartCount?: number }[] };
  hasStarted?: boolean;
}

/**
 * A pod that has yet to start does no work, and may never start: it lacks the Secret that `Builtin` does not copy, or
 * waits for a Node that only we would initialize. It is Pending for as long as any of its containers waits.
 */
function trimPod(pod: ControllerPod): ControllerPod {
  const { apiVersion, kind, metadata } = withoutAnnotations(pod);
  const { phase = 'Pending', containerStatuses = [] } = pod.status ?? {};
  const hasRun = containerStatuses.some(({ state, restartCount }) => restartCount || (state && !state.waiting));
  return { apiVersion, kind, metadata, hasStarted: phase !== 'Pending' || hasRun };
}

/** With one replica, Hetzner's cloud controller takes no Lease. Its charts and its manifests label its pod differently. */
const CONTROLLER_PODS = ['app.kubernetes.io/name', 'app'].map(
  (label): CachedResource<ControllerPod> => ({
    apiVersion: 'v1',
    kind: 'Pod',
    plural: 'pods',
    caching: {
      namespace: 'kube-system',
      labelSelector: `${label} in (hcloud-cloud-controller-manager,ccm-hetzner,ccm-hcloud)`,
      fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed',
      trim: trimPod,
    },
  }),
);

/** How far the holder's clock may be behind ours. */
const CLOCK_SKEW_MS = 60_000;

export function assertNoOtherProvider(scope: BaseScope, workload: WorkloadCluster): void {
  // All caches start at once.
  for (const resource of CONTROLLER_PODS) workload.cache(resource);
  const leases = workload.liveCache(scope, LeaderLease);
  const podCaches = CONTROLLER_PODS.map((resource) => workload.liveCache(scope, resource));
  const remedy = 'so Nodes and Services are left to it: uninstall it';

  const { spec, seenAt = 0 } = leases.get(keyOf(LEASE)) ?? {};
  const renewedAt = Math.min(seenAt, Date.parse(spec?.renewTime ?? '') + CLOCK_SKEW_MS);
  const leftMs = renewedAt + (spec?.leaseDurationSeconds ?? 0) * 1000 - Date.now();
  scope.watch(leases.changesTo(keyOf(LEASE)));
  if (spec?.holderIdentity && leftMs > 0) {
    throw new Waiting(
      'ExternalCloudProviderRunning',
      `A cloud controller holds the Lease ${keyOf(LEASE)}, ${remedy}`,
      leftMs,
    );
  }
  for (const pods of podCaches) scope.watch((wake) => pods.onChange(wake));
  const pod = podCaches.flatMap((pods) => pods.list()).find(({ hasStarted }) => hasStarted);
  if (pod)
    throw new Waiting(
      'ExternalCloudProviderRunning',
      `The pod ${keyOf(pod.metadata)} is a cloud controller, ${remedy}`,
    );
}
