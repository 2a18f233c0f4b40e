import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Network, Subnet } from '../../hetzner/cloud/networks.ts';
import { withID } from '../../hetzner/inventory.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { contains } from '../addresses/ip.ts';
import { couplingOf, vSwitchIDOf } from '../addresses/vswitch.ts';
import { isLiving } from '../clusters/deletion.ts';
import { isPublicEndpoint } from '../load-balancers/endpoint.ts';
import { serverIDsOfMembers } from '../nodes/cloud-servers.ts';
import { converge } from '../ownership/converge.ts';
import { claimOf } from '../ownership/labels.ts';
import { isInLedger, ledgerOf } from '../ownership/ledger.ts';
import {
  type ClusterKind,
  createOwned,
  listOwned,
  missingLabels,
  namesFor,
  removeOwned,
  soleOf,
} from './cluster-owner.ts';
import type { ClusterOwner, Infrastructure } from './kind.ts';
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
} from './subnet-plan.ts';

export const NETWORK: ClusterKind<Network> = {
  noun: 'network',
  collection: ({ networks }) => networks,
  topic: 'network',
  events: {
    created: 'NetworkCreated',
    adopted: 'NetworkLabelled',
    released: 'NetworkOwnedLabelRemoved',
    deleted: 'NetworkDeleted',
  },
  reportedIDs: ({ status }) => [status?.networkStatus?.id],
  async isTied({ scope, project }, { servers, load_balancers = [] }) {
    if (serverIDsOfMembers(scope).some((id) => servers.includes(id))) return true;
    if (load_balancers.length === 0) return false;
    const attached = await project.loadBalancers.read(scope, load_balancers.map(withID));
    return attached.some((balancer) => isPublicEndpoint(scope.object, balancer));
  },
  isUsedBy: ({ spec }) => Boolean(spec.hcloudNetwork?.enabled),
  step: { condition: 'NetworkReady', isPrerequisite: true, reconcile },
  onClusterDeletion,
};

/** For a later step that needs the network. */
export function waitForNetwork({ network }: Infrastructure): Network {
  if (network) return network;
  throw new Waiting('WaitingForNetwork', 'Waiting for the network');
}

async function reconcile(owner: ClusterOwner, infrastructure: Infrastructure): Promise<void> {
  const { scope, project } = owner;
  const cluster = scope.object;
  const spec = cluster.spec.hcloudNetwork;
  if (!spec) return;
  const listed = spec.id
    ? await borrow(owner, spec.id)
    : (soleOf(cluster, NETWORK, await listOwned(owner, NETWORK)) ?? (await create(owner, spec)));
  await converge(
    owner,
    project.networks,
    listed,
    (network, ledger) => {
      const plan = planSubnets(spec, scope.status.vSwitch, network, ledger);
      if (!spec.id) plan.changes.unshift(...missingLabels(owner, NETWORK, network));
      plan.problems.unshift(...zoneProblems(cluster, zoneOf(spec, network)));
      return plan;
    },
    (network) => {
      report(scope, network);
      infrastructure.network = network;
    },
  );
}

function report({ status }: ClusterOwner['scope'], network: Network): void {
  const attachedServers = network.servers.toSorted((a, b) => a - b);
  status.networkStatus = { id: network.id, ipRange: network.ip_range, attachedServers };
  // Robot shows it too, but is asked less often.
  const coupling = couplingOf(network, status.vSwitch?.id);
  if (status.vSwitch && coupling) status.vSwitch.cloudRange = coupling.ip_range;
}

async function borrow({ scope, project: { networks } }: ClusterOwner, id: number): Promise<Network> {
  const network = (await networks.get(scope, id)) ?? (await networks.reread(id));
  if (network) return network;
  const remedy = "use the token of the network's project, or create the cluster again with the right ID";
  throw new Stalled(
    'NetworkNotFound',
    `The project has no network ${id}, which spec.hcloudNetwork.id names: ${remedy}`,
  );
}

function create(owner: ClusterOwner, spec: NetworkSpec): Promise<Network> {
  const cluster = owner.scope.object;
  const empty = { ip_range: spec.cidrBlock, subnets: [], routes: [] };
  const subnet = cloudSubnet(spec, empty);
  const problem = zoneProblems(cluster, spec.networkZone)[0] ?? misfitOf(subnet, empty);
  if (problem) throw problem;
  return createOwned(owner, NETWORK, namesFor(cluster), (identity) =>
    owner.project.networks.create({ ...identity, ip_range: spec.cidrBlock, subnets: [subnet] }),
  );
}

const byBorrowedNetwork = defineIndex<HetznerCluster>(({ spec }) => spec.hcloudNetwork?.id);

/** The other living clusters that name this network by its ID, and that Hetzner shows to be in its project. */
async function borrowersOf({ scope, accounts, project }: ClusterOwner, network: Network): Promise<HetznerCluster[]> {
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

async function onClusterDeletion(owner: ClusterOwner): Promise<void> {
  const cluster = owner.scope.object;
  const borrowedID = cluster.spec.hcloudNetwork?.id;
  if (borrowedID) {
    const hasAdded = isInLedger(cluster, 'subnet') || isInLedger(cluster, 'route');
    const network = hasAdded ? await owner.project.networks.reread(borrowedID) : undefined;
    return network && removeOurParts(owner, network);
  }
  await removeOwned(owner, NETWORK, (network) => ({
    beforeRelease: () => removeOurParts(owner, network),
    beforeDelete: () => assertNotBorrowed(owner, network),
  }));
}

async function assertNotBorrowed(owner: ClusterOwner, network: Network): Promise<void> {
  const [borrower] = await borrowersOf(owner, network);
  if (!borrower) return;
  const cause = `HetznerCluster ${keyOf(borrower.metadata)} uses network ${network.id}`;
  throw new Stalled('NetworkInUse', `${cause}: delete that first, or protect the network from deletion`);
}

async function removeOurParts(owner: ClusterOwner, network: Network): Promise<void> {
  const { scope, project } = owner;
  const added = network.subnets.filter((subnet) => ledgerOf(scope.object).has(subnetEntry(subnet)));
  const unused: Subnet[] = [];
  for (const subnet of added) {
    const user = await userOf(owner, network, subnet);
    if (user) scope.warn('SubnetInUse', `Left subnet ${subnet.ip_range} of network ${network.id}, which ${user} uses`);
    else unused.push(subnet);
  }
  await converge(owner, project.networks, network, (current, ledger) => {
    const plan = planRoutes([], current, ledger);
    const left = current.subnets.filter((subnet) => unused.some(({ ip_range }) => ip_range === subnet.ip_range));
    return { ...plan, changes: [...plan.changes, ...left.map((subnet) => subnetRemoval(current, subnet))] };
  });
}

async function userOf(owner: ClusterOwner, network: Network, subnet: Subnet): Promise<string | undefined> {
  const { scope, project } = owner;
  const borrower = (await borrowersOf(owner, network)).find(
    (cluster) => subnet.type !== 'vswitch' || vSwitchIDOf(cluster) === subnet.vswitch_id,
  );
  if (borrower) return `HetznerCluster ${keyOf(borrower.metadata)}`;
  if (subnet.type === 'vswitch') return undefined;
  const isInside = ({ private_net }: { private_net: { network: number; ip: string }[] }): boolean =>
    private_net.some((each) => each.network === network.id && contains(subnet.ip_range, each.ip));
  const fresh = { notBefore: scope.clock.timeOf(scope.object.metadata.deletionTimestamp) + 1000 };
  const { servers, load_balancers: balancers = [] } = network;
  const server =
    servers.length > 0 ? (await project.servers.readConfirmed(scope, servers, [], fresh)).find(isInside) : undefined;
  const balancer =
    balancers.length > 0
      ? (await project.loadBalancers.readConfirmed(scope, balancers, [], fresh)).find(isInside)
      : undefined;
  return (server && `server ${server.id}`) ?? (balancer && `load balancer ${balancer.id}`);
}
