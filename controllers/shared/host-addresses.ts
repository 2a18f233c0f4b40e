import ipaddr from 'ipaddr.js';
import type { HostRecord } from '../../api/host-record.ts';

/** The IPv6 addresses that rescue had in the server's own /64. installimage configures the same. */
function ipv6AddressesOf({ ipv6 = '', hardwareDetails }: HostRecord): string[] {
  if (!ipaddr.IPv6.isValid(ipv6)) return [];
  return (hardwareDetails?.nics ?? [])
    .map(({ ip = '' }) => ip.replace(/\/.*/, ''))
    .filter((ip) => ipaddr.IPv6.isValid(ip) && ipaddr.IPv6.parse(ip).match(ipaddr.IPv6.parse(ipv6), 64));
}

export function publicAddressesOf(record: HostRecord): string[] {
  return [...(record.ipv4 ? [record.ipv4] : []), ...ipv6AddressesOf(record)];
}
