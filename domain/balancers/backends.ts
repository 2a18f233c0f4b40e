import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Reader } from '../../operator/scope.ts';
import { inClusterOf, waitForClusterName } from '../clusters/owners.ts';
import { hostOf } from '../hosts/claims.ts';
import { selects } from '../hosts/selector.ts';
import { findServer, serverIDOf } from '../nodes/cloud-servers.ts';
import { nodeNameOf } from '../nodes/names.ts';
import { hasTaint, type Node, UNINITIALIZED_TAINT } from '../nodes/node.ts';
import { claimOf, clusterTerms, MACHINE_LABEL } from '../ownership/labels.ts';
import type { Annotations } from './annotations.ts';
import { type Backend, EXCLUDED_LABEL } from './targets.ts';

// A Node says only whether it takes part in a load balancer. Where the traffic goes comes from its machine.

const LEAVING_TAINT = 'ToBeDeletedByClusterAutoscaler';
/** What Go, and so Kubernetes, reads as false. Any other value of the label excludes the Node. */
const FALSE_VALUES = ['0', 'f', 'F', 'false', 'False', 'FALSE'];

/** The cluster's machines, by the names of their Nodes and in that order. Two may have the same. */
export type Machines = Map<string, Backend[]>;

export function wishOf(node: Node | undefined, annotations: Annotations): Backend['node'] {
  if (!node) return 'unknown';
  const { labels = {}, deletionTimestamp } = node.metadata;
  if (!FALSE_VALUES.includes(labels[EXCLUDED_LABEL] ?? 'false') || hasTaint(node, LEAVING_TAINT)) return 'excluded';
  if (selects(annotations['node-selector'] ?? {}, labels)) return deletionTimestamp ? 'unknown' : undefined;
  // One that has just registered again lacks the labels that we are about to give it.
  return hasTaint(node, UNINITIALIZED_TAINT) ? 'unknown' : 'excluded';
}

/** The Node as a backend of its own, if no machine is that Node. */
export function withNoMachine(machines: Machines, node: Node | undefined, annotations: Annotations): Backend[] {
  if (!node || machines.has(node.metadata.name)) return [];
  const claimedAddresses = node.status?.addresses?.map(({ address }) => address) ?? [];
  const [{ name }, serverID] = [node.metadata, serverIDOf(node)];
  return [{ name, isLeaving: false, node: wishOf(node, annotations), serverID, claimedAddresses }];
}

/** Every machine, and every Node that has none. */
export function backendsOf(machines: Machines, nodes: Node[], annotations: Annotations): Backend[] {
  const named = new Map(nodes.map((node) => [node.metadata.name, node]));
  const ofMachines = [...machines].flatMap(([name, namesakes]) => {
    const node = wishOf(namesakes.length === 1 ? named.get(name) : undefined, annotations);
    return namesakes.map((backend) => ({ ...backend, node }));
  });
  return [...ofMachines, ...nodes.flatMap((node) => withNoMachine(machines, node, annotations))];
}

/**
 * Servers that have the cluster's labels but no machine object. They still count as backends: their machines may have
 * been created after the backup that was restored.
 */
async function serversWithNoMachine(
  reader: Reader,
  project: CloudProject,
  cluster: HetznerCluster,
  known: Backend[],
): Promise<Backend[]> {
  const taken = new Set(known.flatMap(({ name, serverID }) => [name, serverID]));
  return (await project.servers.read(reader, clusterTerms(cluster)))
    .filter((server) => claimOf(cluster, server) === 'ours' && MACHINE_LABEL in server.labels)
    .filter(({ id, name, status }) => !taken.has(id) && !taken.has(name) && status !== 'deleting')
    .map(({ id, name }) => ({ name, isLeaving: false, serverID: id, claimedAddresses: [] }));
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
  backends.push(...(await serversWithNoMachine(reader, project, cluster, backends)));
  const machines: Machines = new Map();
  for (const backend of backends.sort((a, b) => a.name.localeCompare(b.name))) {
    machines.set(backend.name, [...(machines.get(backend.name) ?? []), backend]);
  }
  return machines;
}
