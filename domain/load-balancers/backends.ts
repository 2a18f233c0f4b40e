import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { BaseScope, Reader } from '../../operator/scope.ts';
import { inClusterOf, waitForClusterName } from '../clusters/owners.ts';
import { consumerIn, hostOf } from '../hosts/claims.ts';
import { selects } from '../hosts/selector.ts';
import { findServer, serverIDOf } from '../nodes/cloud-servers.ts';
import { nodeNameOf } from '../nodes/names.ts';
import { hasTaint, type Node, UNINITIALIZED_TAINT } from '../nodes/node.ts';
import { claimOf, clusterTerms, isOurs, MACHINE_LABEL } from '../ownership/labels.ts';
import type { Annotations } from './annotations.ts';
import { type Backend, EXCLUDED_LABEL, targetKeysOf } from './targets.ts';

// A Node says only whether it takes part in a load balancer. Where the traffic goes comes from its machine.

const LEAVING_TAINT = 'ToBeDeletedByClusterAutoscaler';
/** What Go, and so Kubernetes, reads as false. Any other value of the label excludes the Node. */
const FALSE_VALUES = ['0', 'f', 'F', 'false', 'False', 'FALSE'];

/** The cluster's machines, by the names of their Nodes and in that order. Two may have the same. */
export type Machines = Map<string, Backend[]>;

function participationOf(node: Node | undefined, annotations: Annotations): Backend['node'] {
  if (!node) return 'unknown';
  const { labels = {}, deletionTimestamp } = node.metadata;
  if (!FALSE_VALUES.includes(labels[EXCLUDED_LABEL] ?? 'false') || hasTaint(node, LEAVING_TAINT)) return 'excluded';
  const selector = annotations['node-selector'];
  if (!selector || selects(selector, labels)) return deletionTimestamp ? 'unknown' : undefined;
  // One that has just registered again lacks the labels that we are about to give it.
  return hasTaint(node, UNINITIALIZED_TAINT) ? 'unknown' : 'excluded';
}

/** The Node as a backend of its own, if no machine is that Node. */
function nodeWithNoMachine(machines: Machines, node: Node | undefined, annotations: Annotations): Backend[] {
  if (!node || machines.has(node.metadata.name)) return [];
  const claimedAddresses = node.status?.addresses?.map(({ address }) => address) ?? [];
  const [{ name }, serverID] = [node.metadata, serverIDOf(node)];
  return [{ name, isLeaving: false, node: participationOf(node, annotations), serverID, claimedAddresses }];
}

/** All that `backendsOf` takes from a Node. */
export function backendPartOf(machines: Machines, node: Node | undefined, annotations: Annotations): unknown {
  return [participationOf(node, annotations), nodeWithNoMachine(machines, node, annotations)];
}

/** Every machine, and every Node that has none. */
export function backendsOf(machines: Machines, nodes: Node[], annotations: Annotations): Backend[] {
  const named = new Map(nodes.map((node) => [node.metadata.name, node]));
  const ofMachines = [...machines].flatMap(([name, namesakes]) => {
    const node = participationOf(namesakes.length === 1 ? named.get(name) : undefined, annotations);
    return namesakes.map((backend) => ({ ...backend, node }));
  });
  return [...ofMachines, ...nodes.flatMap((node) => nodeWithNoMachine(machines, node, annotations))];
}

// A server or host with no machine keeps its target. A restore brings objects back in any order, and an old backup
// lacks the newer machines, so a missing machine has not been deleted while its server or host is still the cluster's.

/** `isTied` is as for `isOurs`. `hasMachine` gets the name in the server's label. */
export function serverWithNoMachine(
  reader: Reader,
  cluster: HetznerCluster,
  server: Server,
  { isTied, hasMachine }: { isTied: boolean; hasMachine: (name: string) => boolean },
): Backend[] {
  const name = server.labels[MACHINE_LABEL];
  if (!name || server.status === 'deleting' || hasMachine(name) || !isOurs(reader, cluster, server, isTied)) return [];
  return [{ name: server.name, isLeaving: false, serverID: server.id, claimedAddresses: [] }];
}

export function hostWithNoMachine(scope: BaseScope<HetznerCluster>, host: HetznerBareMetalHost): Backend[] {
  const name = consumerIn(scope.object, host);
  if (!name || scope.select(HetznerBareMetalMachine, name, Boolean)) return [];
  const backend = { name, isLeaving: false };
  return [{ ...backend, claimedAddresses: targetKeysOf({ ...backend, host: host.spec.status }) }];
}

export async function lookUpMachines(
  reader: Reader,
  project: CloudProject,
  cluster: HetznerCluster,
): Promise<Machines> {
  const backends: Backend[] = [];
  for (const machine of reader.list(HetznerBareMetalMachine, inClusterOf(cluster))) {
    const host = hostOf(reader, machine);
    if (!host) continue;
    const name = nodeNameOf(machine, reader.get(Cluster, waitForClusterName(cluster)), host.spec.serverID);
    backends.push({ name, isLeaving: Boolean(machine.metadata.deletionTimestamp), host: host.spec.status });
  }
  for (const machine of reader.list(HCloudMachine, inClusterOf(cluster))) {
    const { name, deletionTimestamp } = machine.metadata;
    const server = await findServer(reader, project, cluster, machine);
    backends.push({ name, isLeaving: Boolean(deletionTimestamp), server, serverID: server?.id ?? serverIDOf(machine) });
  }
  const taken = new Set(backends.flatMap(({ name, serverID }) => [name, serverID]));
  for (const server of await project.servers.read(reader, clusterTerms(cluster))) {
    if (claimOf(cluster, server) !== 'ours') continue;
    const hasMachine = (): boolean => taken.has(server.id) || taken.has(server.name);
    backends.push(...serverWithNoMachine(reader, cluster, server, { isTied: false, hasMachine }));
  }
  const machines: Machines = new Map();
  for (const backend of backends.sort((a, b) => a.name.localeCompare(b.name))) {
    machines.set(backend.name, [...(machines.get(backend.name) ?? []), backend]);
  }
  return machines;
}
