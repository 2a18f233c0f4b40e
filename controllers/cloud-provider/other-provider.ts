import { type KubeObject, keyOf, withoutAnnotations } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { CachedResource } from '../../operator/store.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import type { Clock } from '../../time/clock.ts';

// Two cloud providers would undo each other's work.

interface LeaderLease extends KubeObject {
  spec?: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

const LEASE = { namespace: 'kube-system', name: 'cloud-controller-manager' };
const LeaderLease: CachedResource<LeaderLease> = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  plural: 'leases',
  caching: {
    namespace: LEASE.namespace,
    fieldSelector: `metadata.name=${LEASE.name}`,
    trim: withoutAnnotations,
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

/** When each version of the Lease was first read. */
const firstReads = new WeakMap<LeaderLease, number>();

/** As in Kubernetes, a Lease runs from when its renewal was seen, unless that renewal is plainly old. */
function msUntilExpiry(clock: Clock, lease: LeaderLease | undefined): number {
  if (!lease?.spec?.holderIdentity) return 0;
  const { renewTime, leaseDurationSeconds = 0 } = lease.spec;
  const readAt = firstReads.get(lease) ?? clock.now();
  firstReads.set(lease, readAt);
  return Math.min(readAt, clock.timeOf(renewTime) + CLOCK_SKEW_MS) + leaseDurationSeconds * 1000 - clock.now();
}

export function assertNoOtherProvider(scope: BaseScope, workload: WorkloadCluster): void {
  // All caches start at once.
  for (const resource of CONTROLLER_PODS) workload.cache(resource);
  const leases = workload.liveCache(scope, LeaderLease);
  const podCaches = CONTROLLER_PODS.map((resource) => workload.liveCache(scope, resource));
  const remedy = 'so Nodes and Services are left to it: uninstall it';

  const leftMs = msUntilExpiry(scope.clock, leases.get(keyOf(LEASE)));
  scope.watch(leases.changesTo(keyOf(LEASE)));
  if (leftMs > 0) {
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
