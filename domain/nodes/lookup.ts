import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { titleOf } from '../../operator/messages.ts';
import type { BaseScope, Reader } from '../../operator/scope.ts';
import { vSwitchIDOf } from '../addresses/vswitch.ts';
import { clusterNameOf } from '../clusters/owners.ts';
import { hostOf } from '../hosts/claims.ts';
import { byServerID } from '../hosts/state.ts';
import { networkIDOf, serverIDOf } from './cloud-servers.ts';
import { dedicatedServerIn, NODE_NAME_PREFIX, nodeNameOf, possibleNodeNames } from './names.ts';
import type { Node } from './node.ts';

export type ClusterNode =
  | { name: string; machine: HCloudMachine; host?: undefined }
  | { name: string; machine: HetznerBareMetalMachine; host: HetznerBareMetalHost };

export const NODE_READS = [Cluster, HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];

/** The cluster's nodes of this name, by its machine objects alone. */
export function nodesNamed(reader: Reader, hetznerCluster: HetznerCluster, name: string): ClusterNode[] {
  const clusterName = clusterNameOf(hetznerCluster);
  if (!clusterName) return [];
  const cloudMachine = reader.get(HCloudMachine, name);
  const nodes: ClusterNode[] = cloudMachine ? [{ name, machine: cloudMachine }] : [];
  for (const machine of dedicatedCandidates(reader, name)) {
    const host = hostOf(reader, machine);
    const nodeName = host && nodeNameOf(machine, reader.get(Cluster, clusterName), host.spec.serverID);
    if (host && nodeName === name) nodes.push({ name, machine, host });
  }
  return nodes.filter(({ machine }) => clusterNameOf(machine) === clusterName);
}

/** A dedicated node's name holds its machine's name, or ends in its server's number. */
function dedicatedCandidates(reader: Reader, nodeName: string): HetznerBareMetalMachine[] {
  if (!nodeName.startsWith(NODE_NAME_PREFIX)) return [];
  const hosts = reader.list(HetznerBareMetalHost, byServerID(Number(nodeName.split('-').at(-1))));
  const names = [nodeName.slice(NODE_NAME_PREFIX.length), ...hosts.flatMap(({ spec }) => spec.consumerRef?.name ?? [])];
  return [...new Set(names)].flatMap((name) => reader.get(HetznerBareMetalMachine, name) ?? []);
}

export function findNode(reader: Reader, cluster: HetznerCluster, name: string): ClusterNode | { unknown: string } {
  const [node, twin] = nodesNamed(reader, cluster, name);
  if (!node) return { unknown: `No machine of this cluster, or none that has its host yet, is the node ${name}` };
  if (twin) return { unknown: `Both ${titleOf(node.machine)} and ${titleOf(twin.machine)} are the node ${name}` };
  // Its addresses are about to be someone else's.
  if (node.machine.metadata.deletionTimestamp) return { unknown: `${titleOf(node.machine)} is being deleted` };
  return node;
}

const byCloudServer = defineIndex<HCloudMachine>(serverIDOf);

/** Which node a Node with an unknown name claims to be, by its provider ID or its name less the domain. For advice alone. */
export function nodeMeantBy(reader: Reader, cluster: HetznerCluster, node: Node): ClusterNode | undefined {
  const hosts = reader.list(HetznerBareMetalHost, byServerID(dedicatedServerIn(node.spec.providerID)));
  const names = [
    ...reader.list(HCloudMachine, byCloudServer(serverIDOf(node))).map(({ metadata }) => metadata.name),
    ...hosts.flatMap(({ spec }) => possibleNodeNames(spec.consumerRef?.name, clusterNameOf(cluster), spec.serverID)),
    ...node.metadata.name.split('.', 1),
  ];
  return names.flatMap((name) => nodesNamed(reader, cluster, name))[0];
}

/** For a workload controller: only what it may depend on in its HetznerCluster wakes it. */
export function watchCluster(scope: BaseScope<HetznerCluster>): void {
  scope.select(
    HetznerCluster,
    scope.object.metadata.name,
    (cluster) => cluster && [cluster.metadata.generation, networkIDOf(cluster), vSwitchIDOf(cluster)],
  );
}
