import { isDeepStrictEqual } from 'node:util';
import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { StallReason } from '../../api/reasons/all.ts';
import { contains, isIPv4Cidr } from '../../domain/addresses/ip.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { addressesOf, serverIDOf, serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { dedicatedServerIn, NODE_NAME_PREFIX } from '../../domain/nodes/names.ts';
import { Node } from '../../domain/nodes/node.ts';
import { converge } from '../../domain/ownership/converge.ts';
import { claimOf, clusterTerms, MACHINE_LABEL, shortened, withMachineName } from '../../domain/ownership/labels.ts';
import { ledgerOf } from '../../domain/ownership/ledger.ts';
import type { ClusterOwner } from '../../domain/resources/kind.ts';
import { isPodRange, type PodRoute, planRoutes, routeEntry } from '../../domain/resources/route-plan.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { WorkloadClusters } from '../../operator/workload-clusters.ts';
import type { ClusterScope } from './context.ts';

interface PodRange {
  node: string;
  destination: string;
  providerID?: string;
}

/** Hetzner's networks carry IPv4 alone. */
function podRangeOf(node?: Node): PodRange | undefined {
  const destination = node?.spec.podCIDRs?.find(isIPv4Cidr);
  return node && destination ? { node: node.metadata.name, destination, providerID: node.spec.providerID } : undefined;
}

/** Nodes report their status all the time, which must not wake the cluster. */
async function readPodRanges(
  scope: ClusterScope,
  workloadClusters: WorkloadClusters,
  name: string,
): Promise<PodRange[]> {
  const nodes = (await workloadClusters.connect(scope, name)).liveCache(scope, Node);
  scope.watch((wake) =>
    nodes.onNews((_key, before, after) => isDeepStrictEqual(podRangeOf(before), podRangeOf(after)) || wake()),
  );
  const ranges = nodes.list().flatMap((node) => podRangeOf(node) ?? []);
  return ranges.sort((a, b) => a.node.localeCompare(b.node));
}

/** The gateway comes from Hetzner, by the server's labels: never from the Node, and never by looking an address up. */
async function gatewaysOf(owner: ClusterOwner, network: Network, ranges: PodRange[]): Promise<Map<string, string>> {
  const { scope, project } = owner;
  const cluster = scope.object;
  const nodes = new Map(ranges.map(({ node }) => [shortened(node), node]));
  const nodeOf = (server: Server): string | undefined =>
    claimOf(cluster, server) === 'foreign' ? undefined : nodes.get(server.labels[MACHINE_LABEL] ?? '');
  const gatewaysIn = (servers: Server[]): Map<string, string> =>
    new Map(
      servers.flatMap((server) => {
        const [node, { privateIP }] = [nodeOf(server), addressesOf(server, network.id)];
        return node && privateIP ? [[node, privateIP]] : [];
      }),
    );
  const servers = await project.servers.read(
    scope,
    ranges.map(({ node }) => withMachineName(node)),
  );
  const listed = gatewaysIn(servers);
  const routed = network.routes.filter((route) => ledgerOf(cluster).has(routeEntry(route)));
  // A list can miss a server, and a living node would lose its route.
  const doubted = ranges.filter(
    ({ node, destination }) => !listed.has(node) && routed.some((route) => route.destination === destination),
  );
  for (const { node } of doubted) servers.push(...(await lookUp(owner, node)));
  return gatewaysIn(servers);
}

async function lookUp({ scope, project: { servers } }: ClusterOwner, node: string): Promise<Server[]> {
  const id = scope.select(HCloudMachine, node, (machine) => machine && serverIDOf(machine));
  return id ? servers.complete([], [id]) : servers.search({ label_selector: `${MACHINE_LABEL}=${shortened(node)}` });
}

/**
 * The private IPs of the cluster's servers that have no Node with a pod CIDR now. Their routes stay: a route is deleted
 * with its server, not with its Node.
 */
async function gatewaysWithNoNode(
  { scope, project }: ClusterOwner,
  network: Network,
  ranges: PodRange[],
  wanted: PodRoute[],
): Promise<string[]> {
  const [cluster, wantedEntries] = [scope.object, new Set(wanted.map(routeEntry))];
  const ledger = ledgerOf(cluster);
  // After this read, a change to any server reconciles the cluster, so it is made only if a route might be deleted.
  if (!network.routes.map(routeEntry).some((entry) => ledger.has(entry) && !wantedEntries.has(entry))) return [];
  const ids = serverIDsOfMembers(scope).filter((id) => !project.servers.isKnownGone(id));
  const servers = await project.servers.readConfirmed(scope, ids, clusterTerms(cluster));
  const nodes = new Set(ranges.map(({ node }) => shortened(node)));
  return servers
    .filter((server) => claimOf(cluster, server) !== 'foreign' && !nodes.has(server.labels[MACHINE_LABEL] ?? ''))
    .flatMap((server) => addressesOf(server, network.id).privateIP ?? []);
}

function isDedicated({ node, providerID }: PodRange): boolean {
  return dedicatedServerIn(providerID) !== undefined || node.startsWith(NODE_NAME_PREFIX);
}

function problemWith(ranges: PodRange[], reason: StallReason, describe: (nodes: string) => string): Stalled[] {
  return ranges.length > 0 ? [new Stalled(reason, describe(namesOf(ranges.map(({ node }) => node))))] : [];
}

export async function reconcileRoutes(
  owner: ClusterOwner,
  listed: Network,
  workloadClusters: WorkloadClusters,
): Promise<void> {
  const { scope, project } = owner;
  const clusterName = clusterNameOf(scope.object) ?? '';
  const isEnabled = scope.object.spec.hcloudNetwork?.routes?.enabled;
  const ranges = isEnabled ? await readPodRanges(scope, workloadClusters, clusterName) : [];
  const podBlocks = scope
    .select(Cluster, clusterName, (cluster) => cluster?.spec?.clusterNetwork?.pods?.cidrBlocks ?? [])
    .filter(isIPv4Cidr);
  const valid = ranges.filter(({ destination }) => isPodRange(destination, podBlocks));
  const gateways = valid.length > 0 ? await gatewaysOf(owner, listed, valid) : new Map<string, string>();
  const wanted = valid.flatMap(({ node, destination }): PodRoute[] => {
    const gateway = gateways.get(node);
    return gateway ? [{ node, destination, gateway }] : [];
  });
  const kept = isEnabled ? await gatewaysWithNoNode(owner, listed, ranges, wanted) : [];

  const unrouted = valid.filter(({ node }) => !gateways.has(node));
  const problems = [
    ...problemWith(
      unrouted.filter(isDedicated),
      'NodesNotRoutable',
      (nodes) => `Hetzner cannot route through a vSwitch, to ${nodes}: use a CNI that tunnels, and turn routes off`,
    ),
    ...problemWith(
      ranges.filter((range) => !valid.includes(range)),
      'PodCIDRInvalid',
      (nodes) =>
        `The pod CIDR of ${nodes} is not a private range inside the Cluster's clusterNetwork.pods: correct that`,
    ),
    ...problemWith(
      unrouted.filter((range) => !isDedicated(range)),
      'NodesNotRoutable',
      (nodes) => `No server of this cluster in network ${listed.id} is named ${nodes}: delete the Node if it is gone`,
    ),
    ...problemWith(
      valid.filter(({ destination }) => !contains(listed.ip_range, destination)),
      'PodCIDROutsideNetwork',
      (nodes) =>
        `The pod CIDR of ${nodes} is outside the network's range ${listed.ip_range}, so no server sends its traffic there: extend that range at Hetzner, or use a CNI that tunnels and turn routes off`,
    ),
  ];
  await converge(owner, project.networks, listed, (network, ledger) => {
    const plan = planRoutes(wanted, network, ledger, kept);
    return { ...plan, problems: [...plan.problems, ...problems] };
  });
}
