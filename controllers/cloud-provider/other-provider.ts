import { controllerPods, startedPodsAmong } from '../../domain/clusters/controller-pods.ts';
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

/** Hetzner's charts and its manifests label the cloud controller's pod differently. */
const CONTROLLER_PODS = ['app.kubernetes.io/name', 'app'].map((label) =>
  controllerPods(`${label} in (hcloud-cloud-controller-manager,ccm-hetzner,ccm-hcloud)`, 'kube-system'),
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
  // Not `clock.timeOf`, whose memory all clusters share, and which a workload cluster could fill with renewals.
  const renewedAt = clock.now() - (clock.wallTime() - Date.parse(renewTime ?? ''));
  return Math.min(readAt, renewedAt + CLOCK_SKEW_MS) + leaseDurationSeconds * 1000 - clock.now();
}

export function assertNoOtherProvider(scope: BaseScope, workload: WorkloadCluster): void {
  // All caches start at once.
  workload.cache(LeaderLease);
  const [pod] = startedPodsAmong(scope, workload, CONTROLLER_PODS);
  const leases = workload.liveCache(scope, LeaderLease);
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
  if (pod)
    throw new Waiting(
      'ExternalCloudProviderRunning',
      `The pod ${keyOf(pod.metadata)} is a cloud controller, ${remedy}`,
    );
}
