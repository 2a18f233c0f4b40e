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
import type { Gate } from '../../operator/controller.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { Reader } from '../../operator/pass.ts';
import { clusterNameOf } from './owners.ts';

export const GATE_READS: Resource[] = [Namespace, Cluster];

function isAnnotated({ metadata }: KubeObject, key: string): boolean {
  return metadata.annotations?.[key] !== undefined;
}

/** A Cluster's status changes often, so only its pausing wakes its objects. */
function isClusterPaused(pass: Reader, object: KubeObject): boolean {
  const name = clusterNameOf(object);
  return name !== undefined && pass.select(Cluster, name, (cluster) => cluster?.spec?.paused === true);
}

export function isNamespaceSkipped(pass: Reader): boolean {
  const namespace = pass.get(Namespace, pass.object.metadata.namespace);
  return namespace !== undefined && isSwitchedOn(namespace, SKIP_NAMESPACE_ANNOTATION);
}

/** Decides which objects this operator works on, and which of them must be left alone for now. */
export function gateFor(watchFilter?: string): Gate {
  return (pass, object) => {
    if (watchFilter && object.metadata.labels?.[WATCH_FILTER_LABEL] !== watchFilter) return 'ignored';
    if (object.kind === HetznerCluster.kind && isAnnotated(object, MANAGED_BY_ANNOTATION)) return 'ignored';
    // clusterctl strips the finalizers itself, and the resources live on under the copy.
    if (isAnnotated(object, DELETE_FOR_MOVE_ANNOTATION)) return 'ignored';
    if (isNamespaceSkipped(pass)) return 'ignored';
    return isAnnotated(object, PAUSED_ANNOTATION) || isClusterPaused(pass, object) ? 'paused' : 'open';
  };
}
