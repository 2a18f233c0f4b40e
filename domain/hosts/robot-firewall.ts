import type { Firewall, FirewallRule } from '../../hetzner/robot/schemas.ts';
import { contains, familyOf, isPrivate, overlaps } from '../addresses/ip.ts';

// What Robot's firewall does to the IPv4 traffic that a node needs. It is stateless: the first rule that matches a
// packet decides, a packet that matches none is discarded, and replies need rules of their own.

type Share = 'all' | 'some' | 'none';
type Span = [first: number, last: number];

/** A kind of packet. What it leaves out may be anything. */
interface Packets {
  protocol?: 'tcp';
  from: string;
  to: string;
  fromPorts?: Span;
  toPorts?: Span;
  flag?: 'syn' | 'ack';
}

export interface Needs {
  ipv4: string;
  sshPorts: number[];
  /** The private addresses that reach the server over its vSwitch. */
  vSwitchRange?: string;
  /** For a control plane that a failover address may be routed to. */
  failover?: { address: string; port: number };
}

export interface Obstacle {
  /** Whether it stops every install. Otherwise the rules may well suit the addresses that matter. */
  isCertain: boolean;
  /** Completes a sentence that begins with "Robot's firewall". */
  effect: string;
  remedy: string;
}

const ANYWHERE = '0.0.0.0/0';
const ANY_PORT: Span = [0, 65_535];
/** Linux's default. */
const EPHEMERAL_PORTS: Span = [32_768, 60_999];

export function obstaclesIn(firewall: Firewall, { ipv4, sshPorts, vSwitchRange, failover }: Needs): Obstacle[] {
  if (firewall.status === 'disabled') return [];
  const [input, output] = [firewall.rules?.input ?? [], firewall.rules?.output ?? []];
  const obstacles: Obstacle[] = [];
  const note = (passing: Share, what: string, remedy: string, isVital = true): void => {
    if (passing === 'all') return;
    const effect = `${passing === 'none' ? 'blocks' : 'may block'} ${what}`;
    obstacles.push({ isCertain: isVital && passing === 'none', effect, remedy });
  };
  const own = `${ipv4}/32`;

  for (const port of new Set(sshPorts)) {
    const remedy = `accept TCP from the operator's address to port ${port}, and the outgoing replies`;
    note(connections(input, output, ANYWHERE, own, port), `SSH to port ${port}`, remedy);
  }
  if (failover) {
    const { address, port } = failover;
    const passing = [own, `${address}/32`].map((to) => connections(input, output, ANYWHERE, to, port));
    const remedy = `accept TCP to port ${port} of the server's own address and of ${address}, and the outgoing replies`;
    note(least(...passing), "the API server's probes or clients", remedy);
  }
  if (vSwitchRange) {
    const packets = { from: vSwitchRange, to: vSwitchRange };
    const passing = least(accepted(input, packets), accepted(output, packets));
    note(passing, 'traffic on the vSwitch', `accept everything from and to ${vSwitchRange}`, false);
  }
  note(
    connections(output, input, own, ANYWHERE, 443),
    "the server's own connections, such as downloads",
    'accept outgoing traffic and, since it is stateless, incoming TCP with the flag ack to the ports 32768-65535',
  );
  if (firewall.whitelist_hos === false) {
    note('some', "Hetzner's rescue system and name servers", 'switch on "Hetzner Services"');
  }
  return obstacles;
}

function connections(there: FirewallRule[], back: FirewallRule[], from: string, to: string, port: number): Share {
  const request: Packets = { protocol: 'tcp', from, to, fromPorts: EPHEMERAL_PORTS, toPorts: [port, port] };
  const reply: Packets = { protocol: 'tcp', from: to, to: from, fromPorts: [port, port], toPorts: EPHEMERAL_PORTS };
  return least(
    accepted(there, { ...request, flag: 'syn' }),
    accepted(there, { ...request, flag: 'ack' }),
    accepted(back, { ...reply, flag: 'ack' }),
  );
}

function accepted(rules: FirewallRule[], packets: Packets): Share {
  const outcomes = new Set<boolean>();
  for (const rule of [...rules, { action: 'discard' }]) {
    const share = matched(rule, packets);
    if (share !== 'none') outcomes.add(rule.action === 'accept');
    if (share === 'all') break;
  }
  if (outcomes.size > 1) return 'some';
  return outcomes.has(true) ? 'all' : 'none';
}

function matched(rule: FirewallRule, packets: Packets): Share {
  if (rule.ip_version === 'ipv6') return 'none';
  return least(
    protocolsMatched(rule.protocol, packets.protocol),
    addressesMatched(rule.src_ip, packets.from),
    addressesMatched(rule.dst_ip, packets.to),
    portsMatched(rule.src_port, packets.fromPorts),
    portsMatched(rule.dst_port, packets.toPorts),
    flagsMatched(rule.tcp_flags, packets.flag),
  );
}

function least(...shares: Share[]): Share {
  if (shares.includes('none')) return 'none';
  return shares.includes('some') ? 'some' : 'all';
}

function protocolsMatched(wanted: FirewallRule['protocol'], protocol?: string): Share {
  if (!wanted || wanted === protocol) return 'all';
  return protocol ? 'none' : 'some';
}

function addressesMatched(wanted: FirewallRule['src_ip'], cidr: string): Share {
  if (!wanted) return 'all';
  if (familyOf(wanted) !== 4 || familyOf(cidr) !== 4) return 'some';
  if (!overlaps(wanted, cidr)) return 'none';
  if (contains(wanted, cidr)) return 'all';
  // A rule for the vSwitch's addresses does nothing for peers on the internet.
  return cidr === ANYWHERE && isPrivate(wanted) ? 'none' : 'some';
}

/** `wanted` is such as `22`, `32768-65535` or `80,443`. */
function portsMatched(wanted: FirewallRule['src_port'], [first, last]: Span = ANY_PORT): Share {
  if (!wanted) return 'all';
  const shares = String(wanted)
    .split(',')
    .map((item): Share => {
      const [from = 0, to = from] = item.split('-').map(Number);
      if (to < first || from > last) return 'none';
      return from <= first && last <= to ? 'all' : 'some';
    });
  if (shares.includes('all')) return 'all';
  return shares.includes('some') ? 'some' : 'none';
}

/** `wanted` is such as `ack`, `syn|fin` or `syn&ack`. */
function flagsMatched(wanted: FirewallRule['tcp_flags'], flag?: string): Share {
  if (!wanted) return 'all';
  if (!flag) return 'some';
  const choices = wanted.toLowerCase().replaceAll(' ', '').split('|');
  if (choices.includes(flag)) return 'all';
  // The first packet has no other flag, but later ones may have any.
  return flag === 'ack' && choices.some((choice) => choice.split('&').includes(flag)) ? 'some' : 'none';
}
