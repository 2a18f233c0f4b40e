import { isDeepStrictEqual } from 'node:util';
import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Annotations } from '../../domain/balancers/annotations.ts';
import { type Backend, EXCLUDED_LABEL } from '../../domain/balancers/targets.ts';
import { inClusterOf, waitForClusterName } from '../../domain/clusters/owners.ts';
import { hostOf } from '../../domain/hosts/claims.ts';
import { selects } from '../../domain/hosts/selector.ts';
import { findServer, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { nodeNameOf } from '../../domain/nodes/names.ts';
import { hasTaint, Node, UNINITIALIZED_TAINT } from '../../domain/nodes/node.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { Memo } from '../../operator/memo.ts';
import type { Reader } from '../../operator/scope.ts';
import type { ServiceScope } from './service-scope.ts';

// A Node says only whether it takes part in a load balancer. Where the traffic goes comes from its machine.

const LEAVING_TAINT = 'ToBeDeletedByClusterAutoscaler';
/** What Go, and so Kubernetes, reads as false. Any other value of the label excludes the Node. */
const FALSE_VALUES = ['0', 'f', 'F', 'false', 'False', 'FALSE'];

/** The cluster's machines, by the names of their Nodes and in that order. Two may have the same. */
type Machines = Map<string, Backend[]>;

const ofCluster = new Memo<Machines>();

function wishOf(node: Node | undefined, annotations: Annotations): Backend['node'] {
  if (!node) return 'unknown';
  const { labels = {}, deletionTimestamp } = node.metadata;
  if (!FALSE_VALUES.includes(labels[EXCLUDED_LABEL] ?? 'false') || hasTaint(node, LEAVING_TAINT)) return 'excluded';
  if (selects(annotations['node-selector'] ?? {}, labels)) return deletionTimestamp ? 'unknown' : undefined;
  // One that has just registered again lacks the labels that we are about to give it.
  return hasTaint(node, UNINITIALIZED_TAINT) ? 'unknown' : 'excluded';
}

/** Every machine, and every Node that has none. */
export async function backendsFor(
  { owner, workload, cluster }: ServiceScope,
  project: CloudProject,
  annotations: Annotations,
): Promise<Backend[]> {
  const nodes = workload.liveCache(owner, Node);
  const key = `${workload.id} ${cluster.metadata.uid} ${project.tokenDigest}`;
  const machines = await ofCluster.use(owner, key, (reader) => lookUpMachines(reader, project, cluster));
  const withNoMachine = (node?: Node): Backend[] => {
    if (!node || machines.has(node.metadata.name)) return [];
    const claimedAddresses = node.status?.addresses?.map(({ address }) => address) ?? [];
    const [{ name }, serverID] = [node.metadata, serverIDOf(node)];
    return [{ name, isLeaving: false, node: wishOf(node, annotations), serverID, claimedAddresses }];
  };
  const saidBy = (node?: Node): unknown => [wishOf(node, annotations), withNoMachine(node)];
  owner.watch((wake) =>
    nodes.onNews((_key, before, after) => isDeepStrictEqual(saidBy(before), saidBy(after)) || wake()),
  );
  const ofMachines = [...machines].flatMap(([name, namesakes]) => {
    const node = wishOf(namesakes.length === 1 ? nodes.get(name) : undefined, annotations);
    return namesakes.map((backend) => ({ ...backend, node }));
  });
  return [...ofMachines, ...nodes.list().flatMap(withNoMachine)];
}

async function lookUpMachines(reader: Reader, project: CloudProject, cluster: HetznerCluster): Promise<Machines> {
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
  const machines: Machines = new Map();
  for (const backend of backends.sort((a, b) => a.name.localeCompare(b.name))) {
    machines.set(backend.name, [...(machines.get(backend.name) ?? []), backend]);
  }
  return machines;
}
