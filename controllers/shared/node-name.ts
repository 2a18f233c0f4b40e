import type { Cluster } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { CONSTANT_HOSTNAME_ANNOTATION, HOST_ANNOTATION, isSwitchedOn } from '../../api/names.ts';
import type { Reader } from '../../operator/pass.ts';
import { clusterNameOf } from './owners.ts';

export const NODE_NAME_PREFIX = 'bm-';

/** The name after the machine, and the constant one. */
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

/** The host that the machine names, if that host names the machine too. */
export function hostOf(pass: Pick<Reader, 'get'>, machine: HetznerBareMetalMachine): HetznerBareMetalHost | undefined {
  const { name, namespace, annotations } = machine.metadata;
  const [hostNamespace, hostName] = annotations?.[HOST_ANNOTATION]?.split('/') ?? [];
  const host = hostName && hostNamespace === namespace ? pass.get(HetznerBareMetalHost, hostName) : undefined;
  const consumer = host?.spec.consumerRef;
  return consumer?.name === name && (consumer.namespace ?? namespace) === namespace ? host : undefined;
}
