import { isIPv4 } from 'node:net';
import type { HostRecord } from '../../api/host-record.ts';
import type { LoadBalancer, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { type NotReady, Stalled } from '../../operator/outcomes.ts';
import { canonical, contains } from '../addresses/ip.ts';
import { couplingOf } from '../addresses/vswitch.ts';
import { assumedIPv6Of, publicAddressesOf } from '../hosts/public-addresses.ts';
import type { Change, Plan } from '../ownership/plan.ts';
import type { CloudRecord, Entry } from '../ownership/record.ts';

// Decisions about the balancer's targets. Its health check, not a control plane's conditions, says who gets traffic.

/** A control plane machine, or a node. With neither `server` nor `host`, nothing is known of it now. */
export interface Backend {
  name: string;
  isLeaving: boolean;
  serverID?: number;
  server?: Server;
  host?: HostRecord;
  /** Of a Node whose machine is missing. They keep targets that are there, and never add one. */
  claimedAddresses?: string[];
}

interface TargetInput {
  backends: Backend[];
  network?: Network;
  family: 'ipv4' | 'ipv6' | 'dualstack' | undefined;
  isPublic: boolean;
  /** A private target becomes a public one if there is no `network`. */
  isExact?: boolean;
}

/** The targets that a backend should have. With none, it keeps those that it has. */
type Choice = { targets: Target[]; problem?: NotReady };

/** The first control plane needs the endpoint while it boots, so it cannot wait to be provisioned. */
const TARGETED_STATES = ['image-installing', 'ensure-provisioned', 'provisioned'];

export function targetKeyOf({ server, ip, label_selector }: Target): string {
  return String(server?.id ?? canonical(ip?.ip ?? label_selector?.selector ?? ''));
}

function targetEntry(target: Target): Entry {
  return `target ${targetKeyOf(target)}`;
}

function ipTarget(ip: string): Target {
  return { type: 'ip', ip: { ip } };
}

/** All that a target of this machine could be. */
export function targetKeysOf({ serverID, host, claimedAddresses = [] }: Backend): string[] {
  const keys = host
    ? [host.vSwitch?.ip, assumedIPv6Of(host), ...publicAddressesOf(host)]
    : [serverID?.toString(), ...claimedAddresses];
  return keys.flatMap((key) => (key ? canonical(key) : []));
}

function unreachable(name: string, problem: string): Choice {
  return { targets: [], problem: new Stalled('TargetUnreachable', `The balancer cannot reach ${name}: ${problem}`) };
}

function chooseForServer({ network, isPublic }: TargetInput, balancer: LoadBalancer, server: Server): Choice {
  const isInside = ({ private_net }: Server | LoadBalancer): boolean =>
    private_net.some((attachment) => attachment.network === network?.id);
  // Its machine is at work on it.
  if (server.status === 'initializing' || (network && !(isInside(server) && isInside(balancer))))
    return { targets: [] };
  if (!network && !(isPublic && server.public_net.ipv4)) {
    return unreachable(server.name, 'with no hcloudNetwork, both need a public IPv4 address. Give them one');
  }
  return { targets: [{ type: 'server', server: { id: server.id }, use_private_ip: network !== undefined }] };
}

function chooseForHost(input: TargetInput, balancer: LoadBalancer, name: string, host: HostRecord): Choice {
  const { network, family = 'dualstack', isPublic } = input;
  if (!TARGETED_STATES.includes(host.provisioningState ?? '')) return { targets: [] };
  const [ip, coupling] = [host.vSwitch?.ip, network && couplingOf(network, host.vSwitch?.id)];
  if (ip && coupling && contains(coupling.ip_range, ip)) {
    const isAttached = balancer.private_net.some((attachment) => attachment.network === network?.id);
    return { targets: isAttached ? [ipTarget(ip)] : [] };
  }
  if (!isPublic) {
    const cure = "Give the host an address in the vSwitch's coupled range";
    return unreachable(name, `the balancer is private, and the host has no address in its network. ${cure}`);
  }
  // CAPH took this address on trust. It is never added, and never taken from a host that may have set it up.
  const inherited = balancer.targets.flatMap(({ ip }) =>
    ip && canonical(ip.ip) === canonical(assumedIPv6Of(host) ?? '') ? ip.ip : [],
  );
  const addresses = [...publicAddressesOf(host), ...inherited].filter(
    (address) => family === 'dualstack' || isIPv4(address) === (family === 'ipv4'),
  );
  if (addresses.length > 0) return { targets: addresses.map(ipTarget) };
  return unreachable(name, `the host uses no ${family} address. Change controlPlaneLoadBalancer.targetAddressFamily`);
}

function choose(input: TargetInput, balancer: LoadBalancer, { name, server, host }: Backend): Choice {
  if (server) return chooseForServer(input, balancer, server);
  return host ? chooseForHost(input, balancer, name, host) : { targets: [] };
}

function removal({ id }: LoadBalancer, target: Target): Change<LoadBalancer> {
  return {
    reason: target.ip ? 'DeletedIPTargetOfLoadBalancer' : 'DeletedTargetOfLoadBalancer',
    effect: 'removes',
    what: `remove ${targetEntry(target)} from balancer ${id}`,
    apply: ({ loadBalancers }) => loadBalancers.removeTarget(id, target),
  };
}

function addition({ id }: LoadBalancer, target: Target, machine: string): Change<LoadBalancer> {
  return {
    reason: target.ip ? 'AddedIPAsTargetToLoadBalancer' : 'AddedAsTargetToLoadBalancer',
    what: `add ${targetEntry(target)} to balancer ${id}, for ${machine}`,
    apply: ({ loadBalancers }) => loadBalancers.addTarget(id, target),
  };
}

export function targetRemovals(balancer: LoadBalancer, record: CloudRecord): Change<LoadBalancer>[] {
  return balancer.targets
    .filter((target) => record.has(targetEntry(target)))
    .map((target) => removal(balancer, target));
}

export function planTargets(
  input: TargetInput,
  balancer: LoadBalancer,
  record: CloudRecord,
): Required<Plan<LoadBalancer>> {
  const present = new Map(balancer.targets.map((target) => [targetKeyOf(target), target]));
  const claimed = new Set(input.backends.flatMap(targetKeysOf));
  const ours = balancer.targets.filter((target) => claimed.has(targetKeyOf(target)) || record.has(targetEntry(target)));
  const [additions, replacements]: [Change<LoadBalancer>[], Change<LoadBalancer>[]] = [[], []];
  const entries = ours.map(targetEntry);
  const problems: NotReady[] = [];
  const kept = new Set<string>();

  for (const backend of input.backends.filter(({ isLeaving }) => !isLeaving)) {
    const { targets, problem } = choose(input, balancer, backend);
    if (problem) problems.push(problem);
    // A machine keeps its old targets until it has its new ones.
    const isServed = targets.length > 0 && targets.every((target) => present.has(targetKeyOf(target)));
    for (const key of isServed ? targets.map(targetKeyOf) : targetKeysOf(backend)) kept.add(key);
    for (const target of targets) {
      const old = present.get(targetKeyOf(target));
      entries.push(targetEntry(target));
      if (!old) additions.push(addition(balancer, target, backend.name));
      // Hetzner cannot change a target. Additions come first, so only one machine is out at a time.
      else if (target.use_private_ip ? !old.use_private_ip : input.isExact && old.use_private_ip)
        replacements.push(removal(balancer, old));
    }
  }
  const removals = ours.filter((target) => !kept.has(targetKeyOf(target))).map((target) => removal(balancer, target));
  const changes = [...removals, ...additions, ...(additions.length === 0 ? replacements : [])];
  return { changes, record: { topics: ['target'], entries }, problems };
}
