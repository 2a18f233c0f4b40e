import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL } from '../../api/names.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Reader } from '../../operator/pass.ts';

// The way from one of our objects to Cluster API's, and back to the HetznerCluster.

function ownerName({ metadata }: KubeObject, kind: string): string | undefined {
  const isCore = (apiVersion: string): boolean => apiVersion.startsWith('cluster.x-k8s.io/');
  return metadata.ownerReferences?.find((owner) => owner.kind === kind && isCore(owner.apiVersion))?.name;
}

/** The name of the Cluster that an object belongs to. The label outlasts an orphan deletion. */
export function clusterNameOf(object: KubeObject): string | undefined {
  return object.metadata.labels?.[CLUSTER_NAME_LABEL] ?? ownerName(object, 'Cluster');
}

export function waitForClusterName(object: KubeObject): string {
  const name = clusterNameOf(object);
  if (!name) throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
  return name;
}

export function clusterOf(pass: Reader, object: KubeObject = pass.object): Cluster | undefined {
  const name = clusterNameOf(object);
  return name ? pass.get(Cluster, name) : undefined;
}

export function machineOf(pass: Reader, object: KubeObject = pass.object): Machine | undefined {
  const name = ownerName(object, 'Machine');
  return name ? pass.get(Machine, name) : undefined;
}

/** The HetznerCluster of a machine. It needs no Cluster, so clean-up works after that has gone. */
export function hetznerClusterOf(pass: Reader, object: KubeObject = pass.object): HetznerCluster | undefined {
  const reference = clusterOf(pass, object)?.spec?.infrastructureRef;
  if (reference) return reference.kind === HetznerCluster.kind ? pass.get(HetznerCluster, reference.name) : undefined;
  const clusterName = clusterNameOf(object);
  return clusterName ? pass.list(HetznerCluster, (cluster) => clusterNameOf(cluster) === clusterName)[0] : undefined;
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
export function waitForOwners(pass: Reader): Owners {
  const [machine, cluster, hetznerCluster] = [machineOf(pass), clusterOf(pass), hetznerClusterOf(pass)];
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
