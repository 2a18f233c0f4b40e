import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { contains } from '../../domain/addresses/ip.ts';
import { couplingOf, vSwitchIDOf } from '../../domain/addresses/vswitch.ts';
import { isPublicEndpoint } from '../../domain/balancers/endpoint.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { converge, perform } from '../../domain/ownership/converge.ts';
import { claimOf, clusterLabels } from '../../domain/ownership/labels.ts';
import { cloudRecordOf, isAbout } from '../../domain/ownership/record.ts';
import type { Network, Subnet } from '../../hetzner/cloud/networks.ts';
import { withID } from '../../hetzner/inventory.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { ClusterScope, Context } from './context.ts';
import {
  createOwned,
  deleting,
  findOwned,
  labelling,
  namesFor,
  type ResourceKind,
  searchOwned,
  soleOf,
  unlabelling,
} from './owned-resources.ts';
import { planRoutes } from './route-plan.ts';
import {
  cloudSubnet,
  misfitOf,
  type NetworkSpec,
  planSubnets,
  subnetEntry,
  subnetRemoval,
  zoneOf,
  zoneProblems,
} from './subnets.ts';

const NETWORK: ResourceKind<Network> = {
  noun: 'network',
  title: 'Network',
  topic: 'network',
  collection: ({ networks }) => networks,
  reportedIDs: ({ status }) => [status?.networkStatus?.id],
  isKnown: ({ status }, { id }) => id === status?.networkStatus?.id,
  async isTied({ scope, project }, { servers, load_balancers = [] }) {
    if (serverIDsOfMembers(scope).some((id) => servers.includes(id))) return true;
    if (load_balancers.length === 0) return false;
    const attached = await project.loadBalancers.read(scope, load_balancers.map(withID));
    return attached.some((balancer) => isPublicEndpoint(scope.object, balancer));
  },
};

/** `found` gets the network even if some part of it is wrong, so that the load balancer and the routes can go on. */
export async function reconcileNetwork(
  context: Context,
  spec: NetworkSpec,
  found: (network: Network) => void,
): Promise<void> {
  const { scope, project } = context;
  const cluster = scope.object;
  const listed = spec.id
    ? await borrow(context, spec.id)
    : (soleOf(cluster, NETWORK, await findOwned(context, NETWORK)) ?? (await create(context, spec)));
  await converge(
    context,
    project.networks,
    listed,
    (network, record) => {
      const plan = planSubnets(spec, scope.status.vSwitch, network, record);
      if (!spec.id) plan.changes.unshift(...labelling(NETWORK, network, clusterLabels(cluster)));
      plan.problems.unshift(...zoneProblems(cluster, zoneOf(spec, network)));
      return plan;
    },
    (network) => {
      report(scope, network);
      found(network);
    },
  );
}

function report({ status }: ClusterScope, network: Network): void {
  const attachedServers = network.servers.toSorted((a, b) => a - b);
  status.networkStatus = { id: network.id, ipRange: network.ip_range, attachedServers };
  // Robot shows it too, but is asked less often.
  const coupling = couplingOf(network, status.vSwitch?.id);
  if (status.vSwitch && coupling) status.vSwitch.cloudRange = coupling.ip_range;
}

async function borrow({ scope, project: { networks } }: Context, id: number): Promise<Network> {
  const network = (await networks.get(scope, id)) ?? (await networks.reread(id));
  if (network) return network;
  const remedy = "use the token of the network's project, or create the cluster again with the right ID";
  throw new Stalled(
    'NetworkNotFound',
    `The project has no network ${id}, which spec.hcloudNetwork.id names: ${remedy}`,
  );
}

function create(context: Context, spec: NetworkSpec): Promise<Network> {
  const cluster = context.scope.object;
  const empty = { ip_range: spec.cidrBlock, subnets: [], routes: [] };
  const subnet = cloudSubnet(spec, empty);
  const problem = zoneProblems(cluster, spec.networkZone)[0] ?? misfitOf(subnet, empty);
  if (problem) throw problem;
  return createOwned(context, NETWORK, {
    names: namesFor(cluster),
    reason: 'NetworkCreated',
    create: ({ networks }, identity) => networks.create({ ...identity, ip_range: spec.cidrBlock, subnets: [subnet] }),
  });
}

const byBorrowedNetwork = defineIndex<HetznerCluster>(({ spec }) => spec.hcloudNetwork?.id);

/** The other living clusters that name this network by its ID, and that Hetzner shows to be in its project. */
async function borrowersOf({ scope, accounts, project }: Context, network: Network): Promise<HetznerCluster[]> {
  const naming = scope
    .listUntrusted(HetznerCluster, byBorrowedNetwork(network.id))
    .filter((other) => other.metadata.uid !== scope.object.metadata.uid && isLiving(scope, other));
  if (naming.length === 0) return [];
  // A cluster whose token has been revoked still has its servers there.
  const attached = await project.servers.readConfirmed(scope, network.servers);
  const isEvident = (other: HetznerCluster): boolean =>
    other.metadata.namespace === scope.object.metadata.namespace ||
    attached.some((server) => claimOf(other, server) === 'ours');
  const others = naming.filter((other) => !isEvident(other));
  const verified = await accounts.withAccessTo(scope, others, ({ networks }) => networks, network.id);
  return [...naming.filter(isEvident), ...verified];
}

export async function deleteNetwork(context: Context): Promise<void> {
  const { scope, project } = context;
  const borrowedID = scope.object.spec.hcloudNetwork?.id;
  if (borrowedID) {
    const hasAdded = [...cloudRecordOf(scope.object)].some((entry) => isAbout(entry, 'subnet', 'route'));
    const network = hasAdded ? await project.networks.reread(borrowedID) : undefined;
    return network && removeOurParts(context, network);
  }
  for (const network of await searchOwned(context, NETWORK)) {
    if (network.protection.delete) {
      await removeOurParts(context, network);
      await perform(context, unlabelling(NETWORK, scope.object, network));
      continue;
    }
    const [borrower] = await borrowersOf(context, network);
    if (borrower) {
      const cause = `HetznerCluster ${keyOf(borrower.metadata)} uses network ${network.id}`;
      throw new Stalled('NetworkInUse', `${cause}: delete that first, or protect the network from deletion`);
    }
    await perform(context, deleting(NETWORK, network, 'NetworkDeleted'));
  }
}

async function removeOurParts(context: Context, network: Network): Promise<void> {
  const { scope, project } = context;
  const added = network.subnets.filter((subnet) => cloudRecordOf(scope.object).has(subnetEntry(subnet)));
  const unused: Subnet[] = [];
  for (const subnet of added) {
    const user = await userOf(context, network, subnet);
    if (user) scope.warn('SubnetInUse', `Left subnet ${subnet.ip_range} of network ${network.id}, which ${user} uses`);
    else unused.push(subnet);
  }
  await converge(context, project.networks, network, (current, record) => {
    const plan = planRoutes([], current, record);
    const left = current.subnets.filter((subnet) => unused.some(({ ip_range }) => ip_range === subnet.ip_range));
    return { ...plan, changes: [...plan.changes, ...left.map((subnet) => subnetRemoval(current, subnet))] };
  });
}

async function userOf(context: Context, network: Network, subnet: Subnet): Promise<string | undefined> {
  const { scope, project } = context;
  const borrower = (await borrowersOf(context, network)).find(
    (cluster) => subnet.type !== 'vswitch' || vSwitchIDOf(cluster) === subnet.vswitch_id,
  );
  if (borrower) return `HetznerCluster ${keyOf(borrower.metadata)}`;
  if (subnet.type === 'vswitch') return undefined;
  const isInside = ({ private_net }: { private_net: { network: number; ip: string }[] }): boolean =>
    private_net.some((each) => each.network === network.id && contains(subnet.ip_range, each.ip));
  const fresh = { notBefore: Date.parse(scope.object.metadata.deletionTimestamp ?? '') + 1000 };
  const { servers, load_balancers: balancers = [] } = network;
  const server =
    servers.length > 0 ? (await project.servers.readConfirmed(scope, servers, [], fresh)).find(isInside) : undefined;
  const balancer =
    balancers.length > 0
      ? (await project.loadBalancers.readConfirmed(scope, balancers, [], fresh)).find(isInside)
      : undefined;
  return (server && `server ${server.id}`) ?? (balancer && `load balancer ${balancer.id}`);
}
