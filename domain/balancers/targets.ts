import { isIPv4 } from 'node:net';
import type { HostState } from '../../api/host-state.ts';
import type { LoadBalancer, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { type NotReady, Stalled } from '../../operator/outcomes.ts';
import { canonical, contains } from '../addresses/ip.ts';
import { couplingOf } from '../addresses/vswitch.ts';
import { assumedIPv6Of, publicAddressesOf } from '../hosts/public-addresses.ts';
import type { Change, Plan } from '../ownership/plan.ts';
import type { CloudRecord, Entry } from '../ownership/record.ts';

// Decisions about the load balancer's targets. Its health check, not a control plane's conditions, says who gets traffic.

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
  backends: Backend[];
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
  /** The backends that `capacity` leaves no room for. */
  leftOut: string[];
}

/** The targets that a backend should have. With none, it keeps those that it has. */
type Choice = { targets: Target[]; problem?: NotReady };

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
  const keys = host
    ? [host.vSwitch?.ip, assumedIPv6Of(host), ...publicAddressesOf(host)]
    : [serverID?.toString(), ...claimedAddresses];
  return keys.flatMap((key) => (key ? canonical(key) : []));
}

function unreachable(name: string, problem: string): Choice {
  return {
    targets: [],
    problem: new Stalled('TargetUnreachable', `The load balancer cannot reach ${name}: ${problem}`),
  };
}

function chooseForServer(input: TargetInput, balancer: LoadBalancer, server: Server): Choice {
  const { isPublic, remedy = 'With no hcloudNetwork both need one: roll out machines that have it' } = input;
  const network = input.network ?? (server.public_net.ipv4 ? undefined : input.fallbackNetwork);
  const isInside = ({ private_net }: Server | LoadBalancer): boolean =>
    private_net.some((attachment) => attachment.network === network?.id);
  // The server is still starting, or it or the load balancer has yet to join the network.
  if (server.status === 'initializing' || (network && !(isInside(server) && isInside(balancer))))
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
  if (ip && coupling && contains(coupling.ip_range, ip)) {
    const isAttached = balancer.private_net.some((attachment) => attachment.network === network?.id);
    return { targets: isAttached ? [ipTarget(ip)] : [] };
  }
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

function choose(input: TargetInput, balancer: LoadBalancer, { name, server, host }: Backend): Choice {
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

export function targetRemovals(balancer: LoadBalancer, record: CloudRecord): Change<LoadBalancer>[] {
  return balancer.targets
    .filter((target) => record.has(targetEntry(target)))
    .map((target) => removal(balancer, target));
}

/** The keys of the targets that these backends have, or could have. */
function keysOf(backends: Backend[]): Set<string> {
  return new Set(backends.flatMap(targetKeysOf));
}

/** A target goes when its machine goes or its Node asks, and after the targets that replace it have been added. */
export function planTargets(input: TargetInput, balancer: LoadBalancer, record: CloudRecord): TargetPlan {
  const { backends, capacity = Number.POSITIVE_INFINITY } = input;
  const present = new Map(balancer.targets.map((target) => [targetKeyOf(target), target]));
  const machines = backends.filter(({ claimedAddresses }) => !claimedAddresses);
  const [claimed, ofMachines] = [keysOf(backends), keysOf(machines)];
  const living = keysOf(machines.filter(({ isLeaving }) => !isLeaving));
  // A label selector is someone's own addition, which Hetzner's cloud controller leaves too.
  const ours = balancer.targets.filter(
    (target) => !target.label_selector && (claimed.has(targetKeyOf(target)) || record.has(targetEntry(target))),
  );
  const missing: { target: Target; name: string }[] = [];
  const replaced: Target[] = [];
  const entries = ours.map(targetEntry);
  const problems: NotReady[] = [];
  const kept = new Set(input.isIncomplete ? [...present.keys()].filter((key) => !claimed.has(key)) : []);

  for (const backend of backends.filter(({ isLeaving, node }) => !isLeaving && node !== 'excluded')) {
    const { targets, problem }: Choice = backend.node ? { targets: [] } : choose(input, balancer, backend);
    if (problem) problems.push(problem);
    // A machine keeps its old targets until it has its new ones. A stale Node has no say about a machine's address.
    const isServed = targets.length > 0 && targets.every((target) => present.has(targetKeyOf(target)));
    const keys = isServed ? targets.map(targetKeyOf) : targetKeysOf(backend);
    for (const key of keys) if (!backend.claimedAddresses || !ofMachines.has(key)) kept.add(key);
    for (const target of targets) {
      const old = present.get(targetKeyOf(target));
      entries.push(targetEntry(target));
      if (!old) missing.push({ target, name: backend.name });
      // Hetzner cannot change a target.
      else if (target.use_private_ip ? !old.use_private_ip : input.isExact && old.use_private_ip) replaced.push(old);
    }
  }

  const priority = [...present.keys()].filter((key) => living.has(key)).length < FEW_TARGETS ? 'restore' : 'target';
  const unwanted = ours.filter((target) => !kept.has(targetKeyOf(target)));
  const free = Math.max(capacity - present.size, 0);
  const additions = missing
    .slice(0, free)
    .map(({ target, name }): Change<LoadBalancer> => ({ ...addition(balancer, target, name), priority }));
  const needsRoom = free === 0 && missing.length > 0;
  // The removal of a living machine's target has no priority: a Node can ask for that again and again.
  const isDead = (target: Target): boolean => !living.has(targetKeyOf(target));
  const ofDead = unwanted
    .filter(isDead)
    .map(
      (target): Change<LoadBalancer> => ({ ...removal(balancer, target), priority: needsRoom ? priority : 'target' }),
    );
  const wouldLeaveNone = additions.length > 0 && ![...present.keys()].some((key) => kept.has(key));
  const ofLiving = wouldLeaveNone ? [] : unwanted.filter((target) => !isDead(target));
  const leftOut = missing.slice(free + unwanted.length).map(({ name }) => name);
  // With no room for a host's new address, its old one makes way.
  const outdated = keysOf(machines.filter(({ name }) => leftOut.includes(name)));
  replaced.push(...ours.filter((target) => outdated.has(targetKeyOf(target))));
  // One machine is out at a time. Its addition must follow, so this may not use the budget's reserve for removals.
  const replacements = additions.length + unwanted.length === 0 ? replaced : [];
  const changes = [
    ...additions,
    ...ofDead,
    ...ofLiving.map((target) => removal(balancer, target)),
    ...replacements.map((target) => ({ ...removal(balancer, target), effect: undefined })),
  ];
  return { changes, record: { topics: ['target'], entries }, problems, leftOut };
}
