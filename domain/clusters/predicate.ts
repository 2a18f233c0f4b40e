import { Cluster, Namespace } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import {
  DELETE_FOR_MOVE_ANNOTATION,
  isSwitchedOn,
  MANAGED_BY_ANNOTATION,
  PAUSED_ANNOTATION,
  SKIP_NAMESPACE_ANNOTATION,
  WATCH_FILTER_LABEL,
} from '../../api/names.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { BaseScope, Predicate } from '../../operator/scope.ts';
import { isLiving } from './deletion.ts';
import { clusterNameOf } from './owners.ts';

export const PREDICATE_READS: Resource[] = [Namespace, Cluster];

function isAnnotated({ metadata }: KubeObject, key: string): boolean {
  return metadata.annotations?.[key] !== undefined;
}

function isPaused(cluster?: Cluster): boolean {
  return cluster?.spec?.paused === true;
}

/** Of all changes to a Cluster, only its pausing wakes every one of its objects. */
function isClusterPaused(scope: BaseScope, object: KubeObject): boolean {
  const name = clusterNameOf(object);
  return name !== undefined && scope.select(Cluster, name, isPaused);
}

/**
 * Whether an object that belongs to no cluster may use this one's Secrets. During `clusterctl move`, they are about
 * to go.
 */
export function lendsCredentials(scope: BaseScope, cluster: HetznerCluster): boolean {
  if (!isLiving(scope, cluster) || isClusterPaused(scope, cluster)) return false;
  return isAnnotated(cluster, MANAGED_BY_ANNOTATION) || scope.runtime.predicate(scope, cluster) === 'active';
}

export function isNamespaceSkipped(scope: BaseScope): boolean {
  const namespace = scope.get(Namespace, scope.object.metadata.namespace);
  return namespace !== undefined && isSwitchedOn(namespace, SKIP_NAMESPACE_ANNOTATION);
}

/** Decides which objects this operator works on, and which of them must be left alone for now. */
export function predicateFor(watchFilter?: string): Predicate {
  return (scope, object) => {
    if (watchFilter && object.metadata.labels?.[WATCH_FILTER_LABEL] !== watchFilter) return 'ignored';
    if (object.kind === HetznerCluster.kind && isAnnotated(object, MANAGED_BY_ANNOTATION)) return 'ignored';
    // clusterctl strips the finalizers itself, and the resources live on under the copy.
    if (isAnnotated(object, DELETE_FOR_MOVE_ANNOTATION)) return 'ignored';
    if (isNamespaceSkipped(scope)) return 'ignored';
    return isAnnotated(object, PAUSED_ANNOTATION) || isClusterPaused(scope, object) ? 'paused' : 'active';
  };
}

/** An operator with `--watch-filter` must see the ranges and address objects that it creates. */
export function inheritedLabels({ metadata }: KubeObject): Record<string, string> {
  const filter = metadata.labels?.[WATCH_FILTER_LABEL];
  return filter === undefined ? {} : { [WATCH_FILTER_LABEL]: filter };
}
