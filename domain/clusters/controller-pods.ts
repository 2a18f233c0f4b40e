import { MIB } from '../../operator/limits.ts';
import { type KubeObject, withoutAnnotations } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { CachedResource } from '../../operator/store.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';

// Hetzner's controllers take no Lease while they have one replica, so only their pods show that they run.

interface ControllerPod extends KubeObject {
  status?: { phase?: string; containerStatuses?: { state?: { waiting?: object }; restartCount?: number }[] };
  hasStarted?: boolean;
}

/**
 * A pod that has yet to start does no work, and may never start: it lacks the Secret that `Builtin` does not copy, or
 * waits for a Node that only we would initialize. It is Pending for as long as any of its containers waits.
 */
function trim(pod: ControllerPod): ControllerPod {
  const { apiVersion, kind, metadata } = withoutAnnotations(pod);
  const { phase = 'Pending', containerStatuses = [] } = pod.status ?? {};
  const hasRun = containerStatuses.some(({ state, restartCount }) => restartCount || (state && !state.waiting));
  return { apiVersion, kind, metadata, hasStarted: phase !== 'Pending' || hasRun };
}

/** Call it once for each selector, at the top of a module. With no namespace, it covers all. */
export function controllerPods(labelSelector: string, namespace?: string): CachedResource<ControllerPod> {
  const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';
  // Any namespace's user can label pods, and must not fill the cache for all by that.
  const capacity = { objects: 100, bytes: MIB, authorOf: ({ metadata }: KubeObject) => metadata.namespace };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    plural: 'pods',
    caching: { namespace, labelSelector, fieldSelector, trim, capacity },
  };
}

export function startedPodsAmong(
  scope: BaseScope,
  workload: WorkloadCluster,
  selections: CachedResource<ControllerPod>[],
): KubeObject[] {
  // All caches start at once.
  for (const selection of selections) workload.cache(selection);
  const caches = selections.map((selection) => workload.liveCache(scope, selection));
  for (const pods of caches) scope.watch((wake) => pods.onChange(wake));
  return caches.flatMap((pods) => pods.list()).filter(({ hasStarted }) => hasStarted);
}
