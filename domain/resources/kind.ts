import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Scope } from '../../operator/scope.ts';
import type { Accounts } from '../accounts/accounts.ts';
import type { CloudResource, Owner, ResourceKind } from '../ownership/lifecycle.ts';

/** A HetznerCluster as the owner of Cloud resources, during one reconcile. */
export interface ClusterOwner extends Owner {
  scope: Scope<HetznerCluster>;
  accounts: Accounts;
  rebootTimeoutMs: number;
}

/** What earlier steps of a cluster's reconcile have found. A resource is here even if some part of it is wrong. */
export interface Infrastructure {
  network?: Network;
  loadBalancer?: LoadBalancer;
}

/** An entry of the registry in kinds.ts: a kind of Cloud resource, and what it means to a cluster. */
export interface RegisteredKind<T extends CloudResource = CloudResource> extends ResourceKind<T> {
  /** Whether the cluster asks for resources of this kind, or may still have some. It sends no request. */
  isUsedBy: (cluster: HetznerCluster) => boolean;
  /** Whether a cluster's deletion is to look for some all the same, since an old backup would not know of them. */
  mayBeLeftBy?: (cluster: HetznerCluster) => boolean;
  /** For a kind that the HetznerCluster itself owns: a step of its reconcile, run while `isUsedBy` holds. */
  step?: {
    condition: string;
    /** The first machine waits for it. */
    isPrerequisite: boolean;
    reconcile(owner: ClusterOwner, infrastructure: Infrastructure): Promise<void>;
  };
  /** Runs when a cluster that uses the kind is deleted, after its machines have gone. */
  onClusterDeletion(owner: ClusterOwner): Promise<void>;
}
