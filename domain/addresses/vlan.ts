import type { Vlan } from '../../hetzner/installed-system.ts';
import { contains, firstHostOf, prefixLengthOf } from './ip.ts';

interface Layout {
  vlanID: number;
  ipRange: string;
  onLinkRange: string;
  /** The namespace's ranges on the vSwitch. */
  ranges: string[];
  /** The cluster's whole cloud network, and its subnet on the vSwitch. */
  cloud?: { network: string; subnet: string };
}

/** The most that a vSwitch carries. */
const MTU = 1400;

export function vlanFor(ip: string, { vlanID, ipRange, onLinkRange, ranges, cloud }: Layout): Vlan {
  const widestFirst = ranges.toSorted((a, b) => prefixLengthOf(a) - prefixLengthOf(b));
  const subnet = [ipRange, ...widestFirst].find((cidr) => contains(cidr, ip)) ?? onLinkRange;
  const routes: Vlan['routes'] = contains(subnet, onLinkRange) ? [] : [{ to: onLinkRange }];
  if (cloud) {
    // The kernel takes a gateway only if it is on-link.
    if (![subnet, onLinkRange].some((cidr) => contains(cidr, cloud.subnet))) routes.push({ to: cloud.subnet });
    routes.push({ to: cloud.network, via: firstHostOf(cloud.subnet) });
  }
  return { vlanID, address: `${ip}/${prefixLengthOf(subnet)}`, mtu: MTU, routes };
}
