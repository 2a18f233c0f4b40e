import type { HostRecord } from '../../api/host-record.ts';
import { addressIn, contains, familyOf, firstHostOf } from '../addresses/ip.ts';

/** Host state from before `ipv6Subnet` has the subnet's first address in `ipv6`. */
function subnetOf({ ipv6Subnet, ipv6 = '' }: HostRecord): string | undefined {
  const address = ipv6Subnet ?? ipv6;
  return familyOf(address) === 6 ? `${addressIn(address)}/64` : undefined;
}

/** CAPH assumed that every host has this address. */
export function assumedIPv6Of(record: HostRecord): string | undefined {
  const subnet = subnetOf(record);
  return subnet && firstHostOf(subnet);
}

/** The IPv6 addresses that rescue had in the server's own /64. installimage configures the same. */
export function ipv6AddressesOf(record: HostRecord): string[] {
  const subnet = subnetOf(record);
  if (!subnet) return [];
  return (record.hardwareDetails?.nics ?? [])
    .map(({ ip = '' }) => addressIn(ip))
    .filter((ip) => familyOf(ip) === 6 && contains(subnet, ip));
}

export function publicAddressesOf(record: HostRecord): string[] {
  return [...(record.ipv4 ? [record.ipv4] : []), ...ipv6AddressesOf(record)];
}
