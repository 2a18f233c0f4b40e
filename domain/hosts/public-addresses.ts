import ipaddr from 'ipaddr.js';
import type { HostRecord } from '../../api/host-record.ts';

/** A record from before `ipv6Subnet` has the subnet's first address in `ipv6`. */
function subnetOf({ ipv6Subnet, ipv6 = '' }: HostRecord): ipaddr.IPv6 | undefined {
  const address = ipv6Subnet ?? ipv6;
  return ipaddr.IPv6.isValid(address) ? ipaddr.IPv6.networkAddressFromCIDR(`${address}/64`) : undefined;
}

/** CAPH took every host to have this address. */
export function assumedIPv6Of(record: HostRecord): string | undefined {
  const subnet = subnetOf(record);
  return subnet && new ipaddr.IPv6(subnet.parts.with(7, 1)).toString();
}

/** The IPv6 addresses that rescue had in the server's own /64. installimage configures the same. */
export function ipv6AddressesOf(record: HostRecord): string[] {
  const subnet = subnetOf(record);
  if (!subnet) return [];
  return (record.hardwareDetails?.nics ?? [])
    .map(({ ip = '' }) => ip.replace(/\/.*/, ''))
    .filter((ip) => ipaddr.IPv6.isValid(ip) && ipaddr.IPv6.parse(ip).match(subnet, 64));
}

export function publicAddressesOf(record: HostRecord): string[] {
  return [...(record.ipv4 ? [record.ipv4] : []), ...ipv6AddressesOf(record)];
}
