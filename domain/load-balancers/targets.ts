import { isIPv4 } from 'node:net';
import type { HostState } from '../../api/host-state.ts';
import type { LoadBalancer, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { MAX_NAMED } from '../../operator/messages.ts';
import { type NotReady, Stalled } from '../../operator/outcomes.ts';
import { canonical, contains } from '../addresses/ip.ts';
import { couplingOf } from '../addresses/vswitch.ts';
import { assumedIPv6Of, publicAddressesOf } from '../hosts/public-addresses.ts';
import type { Entry, Ledger } from '../ownership/ledger.ts';
import type { Change, Plan } from '../ownership/plan.ts';

// Decisions about a load balancer's targets. Its health check, not a control plane's conditions, says who gets traffic.

/** A control plane machine, or a node. With neither `server` nor `host`, nothing is known of it now. */
export interface Backend {
  name: string;
  isLeaving: boolean;
  serverID?: number;
  server?: Server;
  host?: HostState;
  /** For a Service: its Node asks to be left out, or is not there to say. Unset if it takes part. */
  node?: 'excluded' | 'unknown';
  /** Set if its machine is missing: the addresses that its Node reports. They can keep a target, but never add one. */
  claimedAddresses?: string[];
}

interface TargetInput {
  backends: readonly Backend[];
  network?: Network;
  /** With no `network`: for a backend that has no public address. */
  fallbackNetwork?: Network;
  /** What to do about such a backend, where the usual advice does not apply. */
  remedy?: string;
  family: 'ipv4' | 'ipv6' | 'dualstack' | undefined;
  isPublic: boolean;
  /** A private target becomes a public one if there is no `network`. */
  isExact?: boolean;
  /** How many targets the load balancer holds. If it is unset, Hetzner refuses those that are too many. */
  capacity?: number;
  /** Whether `backends` may be incomplete. A target that is none of theirs then stays. */
  isIncomplete?: boolean;
}

interface TargetPlan extends Required<Plan<LoadBalancer>> {
  /** The backends that `capacity` leaves no room for. It omits cloud servers far past those that a message names. */
  leftOut: string[];
}

/** The targets that a backend should have. With none, it keeps those that it has. */
type Choice = { targets: Target[]; problem?: NotReady };

interface Differences {
  missing: { target: Target; name: string }[];
  replaced: Target[];
  problems: NotReady[];
}

/** The first control plane needs the endpoint while it boots, so it cannot wait to be provisioned. */
const TARGETED_STATES = ['image-installing', 'ensure-provisioned', 'provisioned'];

/** On a Node that is to be no target of a Service. kubeadm puts it on control planes. */
export const EXCLUDED_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';

/** A load balancer with fewer targets on living machines gets one more before a machine is created. */
const FEW_TARGETS = 3;

export function targetKeyOf({ server, ip, label_selector }: Target): string {
  return String(server?.id ?? canonical(ip?.ip ?? label_selector?.selector ?? ''));
}

function targetEntry(target: Target): Entry {
  return `target ${targetKeyOf(target)}`;
}

function ipTarget(ip: string): Target {
  return { type: 'ip', ip: { ip } };
}

/** Every server ID and address that a target for this machine could have. */
export function targetKeysOf({ serverID, host, claimedAddresses = [] }: Backend): string[] {
  const addresses = host ? [host.vSwitch?.ip, assumedIPv6Of(host), ...publicAddressesOf(host)] : claimedAddresses;
  const keys = addresses.flatMap((address) => (address ? canonical(address) : []));
  return serverID === undefined || host ? keys : [String(serverID), ...keys];
}

/** A cluster's Services share one list of backends, so it is indexed once for all of their load balancers. */
const indexes = new WeakMap<readonly Backend[], Map<string, Backend[]>>();

function indexOf(backends: readonly Backend[]): Map<string, Backend[]> {
  const index = new Map<string, Backend[]>();
  for (const backend of backends) {
    for (const key of targetKeysOf(backend)) {
      const known = index.get(key);
      if (known) known.push(backend);
      else index.set(key, [backend]);
    }
  }
  indexes.set(backends, index);
  return index;
}

/** The backends whose server ID or address this target has. */
export function backendsAt(backends: readonly Backend[], target: Target): Backend[] {
  return (indexes.get(backends) ?? indexOf(backends)).get(targetKeyOf(target)) ?? [];
}

function unreachable(name: string, problem: string): Choice {
  return {
    targets: [],
    problem: new Stalled('TargetUnreachable', `The load balancer cannot reach ${name}: ${problem}`),
  };
}

function isAttached({ private_net }: Server | LoadBalancer, network: Network): boolean {
  return private_net.some((attachment) => attachment.network === network.id);
}

function chooseForServer(input: TargetInput, balancer: LoadBalancer, server: Server): Choice {
  const { isPublic, remedy = 'With no hcloudNetwork both need one: roll out machines that have it' } = input;
  const network = input.network ?? (server.public_net.ipv4 ? undefined : input.fallbackNetwork);
  // The server is still starting, or it or the load balancer has yet to join the network.
  if (server.status === 'initializing' || (network && !(isAttached(server, network) && isAttached(balancer, network))))
    return { targets: [] };
  if (!network && !(isPublic && server.public_net.ipv4)) {
    return unreachable(
      server.name,
      `${isPublic ? 'the server' : 'the load balancer'} has no public IPv4 address. ${remedy}`,
    );
  }
  return { targets: [{ type: 'server', server: { id: server.id }, use_private_ip: network !== undefined }] };
}

function chooseForHost(input: TargetInput, balancer: LoadBalancer, name: string, host: HostState): Choice {
  const { family = 'dualstack', isPublic, remedy = 'Change controlPlaneLoadBalancer.targetAddressFamily' } = input;
  const network = input.network ?? (host.ipv4 ? undefined : input.fallbackNetwork);
  if (!TARGETED_STATES.includes(host.provisioningState ?? '')) return { targets: [] };
  const [ip, coupling] = [host.vSwitch?.ip, network && couplingOf(network, host.vSwitch?.id)];
  if (ip && network && coupling && contains(coupling.ip_range, ip))
    return { targets: isAttached(balancer, network) ? [ipTarget(ip)] : [] };
  if (!isPublic) {
    const fix = "Give the host an address in the vSwitch's coupled range";
    return unreachable(name, `the load balancer is private, and the host has no address in its network. ${fix}`);
  }
  // CAPH assumed that every host has this IPv6 address. We never add a target for it, but keep one that exists, since
  // the host may have set the address up.
  const inherited = balancer.targets.flatMap(({ ip }) =>
    ip && canonical(ip.ip) === canonical(assumedIPv6Of(host) ?? '') ? ip.ip : [],
  );
  const addresses = [...publicAddressesOf(host), ...inherited].filter(
    (address) => family === 'dualstack' || isIPv4(address) === (family === 'ipv4'),
  );
  if (addresses.length > 0) return { targets: addresses.map(ipTarget) };
  return unreachable(name, `the host uses no ${family} address. ${remedy}`);
}

function choose(input: TargetInput, balancer: LoadBalancer, { name, isLeaving, node, server, host }: Backend): Choice {
  if (isLeaving || node) return { targets: [] };
  if (server) return chooseForServer(input, balancer, server);
  return host ? chooseForHost(input, balancer, name, host) : { targets: [] };
}

function removal({ id }: LoadBalancer, target: Target): Change<LoadBalancer> {
  return {
    reason: target.ip ? 'DeletedIPTargetOfLoadBalancer' : 'DeletedTargetOfLoadBalancer',
    effect: 'removes',
    what: `remove ${targetEntry(target)} from load balancer ${id}`,
    apply: ({ loadBalancers }) => loadBalancers.removeTarget(id, target),
  };
}

function addition({ id }: LoadBalancer, target: Target, machine: string): Change<LoadBalancer> {
  return {
    reason: target.ip ? 'AddedIPAsTargetToLoadBalancer' : 'AddedAsTargetToLoadBalancer',
    what: `add ${targetEntry(target)} to load balancer ${id}, for ${machine}`,
    apply: ({ loadBalancers }) => loadBalancers.addTarget(id, target),
  };
}

export function targetRemovals(balancer: LoadBalancer, ledger: Ledger): Change<LoadBalancer>[] {
  return balancer.targets
    .filter((target) => ledger.has(targetEntry(target)))
    .map((target) => removal(balancer, target));
}

function isMachine({ claimedAddresses }: Backend): boolean {
  return !claimedAddresses;
}

/**
 * Goes through the backends once, for the targets that they lack, those that Hetzner has to make anew, and why any
 * backend cannot have one.
 */
function compareTargets(input: TargetInput, balancer: LoadBalancer, present: Map<string, Target>): Differences {
  const differences: Differences = { missing: [], replaced: [], problems: [] };
  // Past this, a missing server can be neither added nor named, and in a large cluster most are past it.
  const enough = Math.max(input.capacity ?? Number.POSITIVE_INFINITY, present.size) + MAX_NAMED + 1;
  for (const backend of input.backends) {
    const { targets, problem } = choose(input, balancer, backend);
    if (problem) differences.problems.push(problem);
    for (const target of targets) {
      const old = present.get(targetKeyOf(target));
      if (!old && (target.ip || differences.missing.length < enough))
        differences.missing.push({ target, name: backend.name });
      // Hetzner cannot change a target.
      if (old && (target.use_private_ip ? !old.use_private_ip : input.isExact && old.use_private_ip))
        differences.replaced.push(old);
    }
  }
  return differences;
}

/** Whether a target that is there stays. */
function isKept(input: TargetInput, balancer: LoadBalancer, present: Map<string, Target>, target: Target): boolean {
  const backends = backendsAt(input.backends, target);
  if (backends.length === 0) return Boolean(input.isIncomplete);
  // A stale Node has no say about a machine's address.
  return (backends.some(isMachine) ? backends.filter(isMachine) : backends).some((backend) => {
    if (backend.isLeaving || backend.node === 'excluded') return false;
    const keys = choose(input, balancer, backend).targets.map(targetKeyOf);
    // A machine keeps its old targets until it has its new ones.
    const isServed = keys.length > 0 && keys.every((key) => present.has(key));
    return !isServed || keys.includes(targetKeyOf(target));
  });
}

/** A target goes when its machine goes or its Node asks, and after the targets that replace it have been added. */
export function planTargets(input: TargetInput, balancer: LoadBalancer, ledger: Ledger): TargetPlan {
  const { backends, capacity = Number.POSITIVE_INFINITY } = input;
  const present = new Map(balancer.targets.map((target) => [targetKeyOf(target), target]));
  const machinesAt = (target: Target): Backend[] => backendsAt(backends, target).filter(isMachine);
  const isDead = (target: Target): boolean => machinesAt(target).every(({ isLeaving }) => isLeaving);
  // A label selector is someone's own addition, which Hetzner's cloud controller leaves too.
  const ours = balancer.targets.filter(
    (target) => !target.label_selector && (ledger.has(targetEntry(target)) || backendsAt(backends, target).length > 0),
  );
  const { missing, replaced, problems } = compareTargets(input, balancer, present);
  const kept = new Set(balancer.targets.filter((target) => isKept(input, balancer, present, target)));
  const unwanted = ours.filter((target) => !kept.has(target));

  const priority = balancer.targets.filter((target) => !isDead(target)).length < FEW_TARGETS ? 'restore' : 'target';
  const free = Math.max(capacity - present.size, 0);
  const added = missing.slice(0, free);
  const additions = added.map(
    ({ target, name }): Change<LoadBalancer> => ({ ...addition(balancer, target, name), priority }),
  );
  const needsRoom = free === 0 && missing.length > 0;
  const ofDead = unwanted
    .filter(isDead)
    .map(
      (target): Change<LoadBalancer> => ({ ...removal(balancer, target), priority: needsRoom ? priority : 'target' }),
    );
  const wouldLeaveNone = additions.length > 0 && kept.size === 0;
  // The removal of a living machine's target has no priority: a Node can ask for that again and again.
  const ofLiving = wouldLeaveNone ? [] : unwanted.filter((target) => !isDead(target));
  const leftOut = missing.slice(free + unwanted.length).map(({ name }) => name);
  // With no room for a host's new address, its old one makes way.
  replaced.push(...ours.filter((target) => target.ip && machinesAt(target).some(({ name }) => leftOut.includes(name))));
  // One machine is out at a time. Its addition must follow, so this may not use the budget's reserve for removals.
  const replacements = additions.length + unwanted.length === 0 ? replaced : [];
  const changes = [
    ...additions,
    ...ofDead,
    ...ofLiving.map((target) => removal(balancer, target)),
    ...replacements.map((target) => ({ ...removal(balancer, target), effect: undefined })),
  ];
  const entries = [...ours, ...added.map(({ target }) => target)].map(targetEntry);
  return { changes, ledger: { topics: ['target'], entries }, problems, leftOut };
}
