import { type KubeObject, keyOf } from '../../operator/objects.ts';
import { clusterNameOf } from '../clusters/owners.ts';

/** How a resource or a host stands to the objects of this management cluster. */
export type State =
  | 'owned'
  /** A host that no machine has. */
  | 'free'
  /** Its cluster is here and was read, and has no object that owns it. */
  | 'leaked'
  /** Its cluster is not here: deleted, or run by another management cluster. */
  | 'unclaimed'
  /** A volume that was kept on purpose when its cluster was deleted. */
  | 'retained'
  /** It has no owner, and is protected from deletion. */
  | 'protected'
  /** It has no owner, and somebody else created it. */
  | 'borrowed'
  /** No owner was found, which proves nothing here. */
  | 'unknown';

export interface Standing {
  state: State;
  /** Such as "HCloudMachine demo-x7k2p". */
  owner?: string;
  /** Why it has no owner, or why that is not known. */
  note?: string;
}

/** A Cloud resource with our labels, or a host. */
export interface Item extends Standing {
  /** Undefined for a resource with CAPH's label alone, whose cluster is not known. */
  namespace?: string;
  /** `<namespace>/<name>`, or the name alone if the namespace is not known. A free host has none. */
  cluster?: string;
  /** `host`, or what Hetzner's CLI calls it. */
  kind: string;
  id: number;
  name: string;
  type?: string;
  location?: string;
  created?: string;
  /** Without VAT. Undefined if it is not known. */
  monthlyPrice?: number;
  currency?: string;
  /** For a Cloud resource: where the token of its project is. */
  project?: string;
  /** A shell command that deletes it, unless it may be in use. */
  command?: string;
}

/** Under a ClusterClass, the HetznerCluster's own name has a random end. */
export function clusterKeyOf(cluster: KubeObject): string {
  return keyOf({ namespace: cluster.metadata.namespace, name: clusterNameOf(cluster) ?? cluster.metadata.name });
}
