import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL } from '../../api/names.ts';
import { defineIndex, type Lookup } from '../../operator/indexes.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';

// The way from one of our objects to Cluster API's, and back to the HetznerCluster.

function ownerName({ metadata }: KubeObject, kind: string): string | undefined {
  const isCore = (apiVersion: string): boolean => apiVersion.startsWith('cluster.x-k8s.io/');
  return metadata.ownerReferences?.find((owner) => owner.kind === kind && isCore(owner.apiVersion))?.name;
}

/** The name of the Cluster that an object belongs to. The label outlasts an orphan deletion. */
export function clusterNameOf(object: KubeObject): string | undefined {
  return object.metadata.labels?.[CLUSTER_NAME_LABEL] ?? ownerName(object, 'Cluster');
}

const byCluster = defineIndex(clusterNameOf);

/** The objects that belong to the same Cluster as this one. */
export function inClusterOf(object: KubeObject): Lookup<KubeObject> {
  return byCluster(clusterNameOf(object));
}

export function waitForClusterName(object: KubeObject): string {
  const name = clusterNameOf(object);
  if (!name) throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
  return name;
}

export function clusterOf(scope: BaseScope, object: KubeObject = scope.object): Cluster | undefined {
  const name = clusterNameOf(object);
  return name ? scope.get(Cluster, name) : undefined;
}

export function machineOf(scope: BaseScope, object: KubeObject = scope.object): Machine | undefined {
  const name = ownerName(object, 'Machine');
  return name ? scope.get(Machine, name) : undefined;
}

/** The HetznerCluster of a machine. It needs no Cluster, so clean-up works after that has gone. */
export function hetznerClusterOf(scope: BaseScope, object: KubeObject = scope.object): HetznerCluster | undefined {
  const reference = clusterOf(scope, object)?.spec?.infrastructureRef;
  if (reference) return reference.kind === HetznerCluster.kind ? scope.get(HetznerCluster, reference.name) : undefined;
  return scope.list(HetznerCluster, inClusterOf(object))[0];
}

export function isControlPlane({ metadata }: KubeObject): boolean {
  return metadata.labels?.[CONTROL_PLANE_LABEL] !== undefined;
}

export interface Owners {
  machine: Machine;
  cluster: Cluster;
  hetznerCluster: HetznerCluster;
}

/** What an infrastructure machine needs before it is built. Never call it on the way to a deletion. */
export function waitForOwners(scope: BaseScope): Owners {
  const [machine, cluster, hetznerCluster] = [machineOf(scope), clusterOf(scope), hetznerClusterOf(scope)];
  if (!machine) throw new Waiting('WaitingForMachine', 'Waiting for a Machine to own it');
  if (!cluster) throw new Waiting('WaitingForCluster', `Waiting for the Cluster ${machine.spec.clusterName}`);
  if (!hetznerCluster) throw new Waiting('WaitingForCluster', `Cluster ${cluster.metadata.name} has no HetznerCluster`);
  return { machine, cluster, hetznerCluster };
}

/** The name of the bootstrap Secret, once the cluster's infrastructure stands and the Machine has one. */
export function waitForBootstrapSecret({ machine, hetznerCluster }: Owners): string {
  const { status } = hetznerCluster;
  if (!status?.initialization?.provisioned && !status?.ready) {
    throw new Waiting('WaitingForClusterInfrastructure', `Waiting for HetznerCluster ${hetznerCluster.metadata.name}`);
  }
  const name = machine.spec.bootstrap.dataSecretName;
  if (!name) throw new Waiting('WaitingForBootstrapData', "Waiting for the Machine's bootstrap data");
  return name;
}
