import { isIPv4 } from 'node:net';
import { readHardware } from '../hardware.ts';
import { runOn, ScriptFailed, type Shell } from '../host-shell.ts';
import { type Vlan, vlanInterfaceName } from '../installed-system.ts';

// The network that a whole-disk image has to set up, before it is put into the format of one operating system.

export interface Route {
  to: string;
  /** A route with none is on-link. */
  via?: string;
}

interface Addressing {
  name: string;
  usesDhcp: boolean;
  addresses: string[];
  routes: Route[];
  nameServers: string[];
}

export interface Ethernet extends Addressing {
  mac: string;
}

export interface VlanLink extends Addressing {
  id: number;
  /** The name of an Ethernet. */
  parent: string;
  mtu: number;
}

export interface Network {
  ethernets: Ethernet[];
  vlans: VlanLink[];
}

/** Hetzner's resolvers. The kubelet warns of more than three. */
const NAME_SERVERS = ['185.12.64.1', '185.12.64.2', '2a01:4ff:ff00::add:1'];
const IPV6_ROUTE = { to: '::/0', via: 'fe80::1' };

interface RescueNetwork {
  nics: { name: string; mac: string; ip?: string }[];
  /** Of its IPv4 default route. */
  route?: { gateway: string; name: string };
}

export async function readRescueNetwork(shell: Shell): Promise<RescueNetwork> {
  const { nics } = await readHardware(shell);
  const { route = '' } = await runOn(shell, { text: 'section route; ip -4 route show default' });
  const [, gateway = '', name = ''] = /^default via (\S+) dev (\S+)/.exec(route) ?? [];
  return { nics, route: isIPv4(gateway) ? { gateway, name } : undefined };
}

function ipv6Of({ nics }: RescueNetwork, name: string): Pick<Addressing, 'addresses' | 'routes'> {
  const addresses = nics.flatMap((nic) => (nic.name === name && nic.ip?.includes(':') ? nic.ip : []));
  return { addresses, routes: addresses.length > 0 ? [IPV6_ROUTE] : [] };
}

/** Hetzner's switches keep neighbours apart, so the address is a /32 and even they are reached by the gateway. */
export function dedicatedNetwork(rescue: RescueNetwork, vlan?: Vlan): Network {
  const { nics, route } = rescue;
  const uplink = nics.find(({ name, ip }) => name === route?.name && ip && !ip.includes(':'));
  if (!route || !uplink?.ip) throw new ScriptFailed('UplinkNotFound', 'The rescue system has no IPv4 default route');
  const { name, mac } = uplink;
  const ipv6 = ipv6Of(rescue, name);
  const ethernet = {
    name,
    mac,
    usesDhcp: false,
    addresses: [uplink.ip.replace(/\/.*/, '/32'), ...ipv6.addresses],
    routes: [{ to: '0.0.0.0/0', via: route.gateway }, ...ipv6.routes],
    nameServers: NAME_SERVERS,
  };
  return { ethernets: [ethernet], vlans: vlan ? [vlanLink(vlan, name)] : [] };
}

function vlanLink({ vlanID, address, mtu, routes }: Vlan, parent: string): VlanLink {
  const name = vlanInterfaceName(vlanID);
  return { name, id: vlanID, parent, mtu, usesDhcp: false, addresses: [address], routes, nameServers: [] };
}

/** Hetzner Cloud gives public and private IPv4 by DHCP, and leaves IPv6 to the server. */
export function cloudNetwork(rescue: RescueNetwork): Network {
  const macs = new Map(rescue.nics.map(({ name, mac }) => [name, mac]));
  const ethernets = [...macs].map(([name, mac]) => {
    const ipv6 = ipv6Of(rescue, name);
    return { name, mac, usesDhcp: true, ...ipv6, nameServers: ipv6.addresses.length > 0 ? NAME_SERVERS.slice(-1) : [] };
  });
  return { ethernets, vlans: [] };
}
