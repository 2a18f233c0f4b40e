import { GATEWAY, METADATA, PUBLIC_RANGES } from '../addresses.ts';
import { inNamespace, ip, run } from '../programs.ts';
import type { Part } from './parts.ts';

// Each server, load balancer, network and vSwitch is a network namespace. A link's far end has its namespace's name.

/** The namespace that the lab itself runs in. */
export const INTERNET = 'internet';
/** The one that scans come from. */
export const STRANGER_NAMESPACE = 'stranger';

export interface PublicAddresses {
  ipv4?: string;
  ipv6?: string;
}

/** A router takes only those source addresses from a link that it would send there, as Hetzner's do. */
async function makeRouter(namespace: string, ranges: string[]): Promise<void> {
  const settings = ['ipv4.ip_forward=1', 'ipv6.conf.all.forwarding=1', 'ipv4.conf.all.rp_filter=1'];
  await run(inNamespace(namespace, 'sysctl', ...settings.map((setting) => `net.${setting}`)));
  // A packet for a server that is off gets no answer, not even an error.
  await ip(
    namespace,
    'link add nowhere arp off up type veth peer name nowhere-end',
    'link set nowhere-end up',
    ...ranges.map((range) => `route add ${range} dev nowhere`),
  );
}

export async function buildInternet(): Promise<void> {
  await run(['ip', 'netns', 'attach', INTERNET, String(process.pid)]);
  await ip(INTERNET, 'link set lo up', ...[GATEWAY, METADATA].map((address) => `address add ${address}/32 dev lo`));
  await makeRouter(INTERNET, PUBLIC_RANGES);
  // A rescue system may start to listen a moment before it has its address.
  await run(inNamespace(INTERNET, 'sysctl', 'net.ipv4.ip_nonlocal_bind=1'));
  // A scan would otherwise fill this namespace's table of connections.
  const timeouts = ['syn_sent', 'close'].map((state) => `net.netfilter.nf_conntrack_tcp_timeout_${state}=2`);
  await run(inNamespace(INTERNET, 'sysctl', ...timeouts));
}

export function namespace(name: string, setUp?: () => Promise<unknown>): Part {
  return {
    key: `namespace ${name}`,
    add: async () => {
      await run(['ip', 'netns', 'add', name]);
      await ip(name, 'link set lo up');
      await setUp?.();
    },
    remove: () => run(['ip', 'netns', 'delete', name]),
  };
}

export function router(name: string, range: string, gateway: string): Part {
  return namespace(name, async () => {
    await ip(name, `address add ${gateway}/32 dev lo`);
    await makeRouter(name, [range]);
  });
}

export interface Link {
  from: string;
  device: string;
  to: string;
  mtu: number;
  /** `ip` commands for each end. The near end stays down unless they bring it up. */
  near: string[];
  far: string[];
}

export function link({ from, device, to, mtu, near, far }: Link): Part {
  // With segmentation offload, a packet would cross the link whatever its size.
  const size = `mtu ${mtu}${to === INTERNET ? '' : ' gso_max_segs 1'}`;
  return {
    key: `link from ${from} to ${to}: ${[...near, ...far].join(', ')}`,
    add: async () => {
      await ip(to, `link add ${from} ${size} up type veth peer name ${device} ${size} netns ${from}`, ...far);
      await ip(from, ...near);
    },
    // The server may have deleted its end.
    remove: () => ip(to, `link delete ${from}`).catch(() => {}),
  };
}

export function publicLink(from: string, device: string, { ipv4, ipv6 }: PublicAddresses): Part {
  const near = [`link set ${device} up`];
  const far = [];
  if (ipv4) {
    near.push(`address add ${ipv4}/32 dev ${device}`, `route add default via ${GATEWAY} dev ${device} onlink`);
    far.push(`route add ${ipv4} dev ${from} src ${GATEWAY}`);
  }
  if (ipv6) {
    near.push(`address add ${ipv6}/64 dev ${device} nodad`, `route add ::/0 via fe80::1 dev ${device}`);
    far.push(`address add fe80::1/64 dev ${from} nodad`, `route add ${ipv6}/128 dev ${from}`);
  }
  return link({ from, device, to: INTERNET, mtu: 1500, near, far });
}

/** A route or an address. It may have gone with its link. */
export function setting(name: string, kind: 'route' | 'address', text: string): Part {
  return {
    key: `${kind} in ${name}: ${text}`,
    add: () => ip(name, `${kind} replace ${text}`),
    remove: () => ip(name, `${kind} delete ${text}`).catch(() => {}),
  };
}

/** All of a namespace's packet filter. A new one takes the place of the last in one step. */
export function filter(name: string, chains: string[]): Part {
  const text = `flush ruleset\ntable inet lab {\n${chains.join('\n')}\n}\n`;
  return { key: `filter in ${name}: ${text}`, add: () => run(inNamespace(name, 'nft', '--file=-'), text) };
}

export function chain(name: string, rules: string[], hook?: string): string {
  return [`chain ${name} {`, ...(hook ? [`type filter hook ${hook} priority 0;`] : []), ...rules, '}'].join('\n');
}
