import type { Cluster } from '../../api/cluster-api.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CONSTANT_HOSTNAME_ANNOTATION, HROBOT_PROVIDER_ID_ANNOTATION, isSwitchedOn } from '../../api/names.ts';
import { clusterNameOf } from '../clusters/owners.ts';

export const NODE_NAME_PREFIX = 'bm-';

/** A machine's name cannot change, so this is how the next machines get another. */
export const RENAME_MACHINES =
  'set spec.machineNaming.template of its MachineDeployment or control plane, such as to "workers-{{ .random }}", and delete the Machine';

/** Why a node could not join under this host name, if it could not. */
export function dotProblemIn(hostName: string): string | undefined {
  if (!hostName.includes('.')) return undefined;
  return `The host name ${hostName} has a dot, so the node would call itself ${hostName.split('.')[0]} and not be recognised`;
}

/** The node name that is derived from the machine's name, and the constant one, from the cluster and the server. */
export function possibleNodeNames(
  machineName: string | undefined,
  clusterName: string | undefined,
  serverID: number,
): [string, string] {
  return [`${NODE_NAME_PREFIX}${machineName}`, `${NODE_NAME_PREFIX}${clusterName}-${serverID}`];
}

/** The host name, and so the node name, of a dedicated server while this machine holds it. */
export function nodeNameOf(machine: HetznerBareMetalMachine, cluster: Cluster | undefined, serverID: number): string {
  const isConstant = [machine, cluster].some((object) => object && isSwitchedOn(object, CONSTANT_HOSTNAME_ANNOTATION));
  const clusterName = cluster?.metadata.name ?? clusterNameOf(machine);
  const [afterMachine, constant] = possibleNodeNames(machine.metadata.name, clusterName, serverID);
  return isConstant ? constant : afterMachine;
}

/** The provider ID that a dedicated machine has, or will have once it is provisioned. */
export function providerIDOf(machine: HetznerBareMetalMachine, cluster: HetznerCluster, serverID: number): string {
  const prefix = isSwitchedOn(cluster, HROBOT_PROVIDER_ID_ANNOTATION) ? 'hrobot://' : 'hcloud://bm-';
  return machine.spec.providerID || `${prefix}${serverID}`;
}

export function dedicatedServerIn(providerID = ''): number | undefined {
  return Number(/^(?:hrobot:\/\/|hcloud:\/\/bm-)(\d+)$/.exec(providerID)?.[1]) || undefined;
}
