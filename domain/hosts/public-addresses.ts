import type { HostState } from '../../api/host-state.ts';
import { addressIn, contains, familyOf, firstHostOf } from '../addresses/ip.ts';

/** Host state from before `ipv6Subnet` has the subnet's first address in `ipv6`. */
function subnetOf({ ipv6Subnet, ipv6 = '' }: HostState): string | undefined {
  const address = ipv6Subnet ?? ipv6;
  return familyOf(address) === 6 ? `${addressIn(address)}/64` : undefined;
}

/** CAPH assumed that every host has this address. */
export function assumedIPv6Of(state: HostState): string | undefined {
  const subnet = subnetOf(state);
  return subnet && firstHostOf(subnet);
}

/** The IPv6 addresses that rescue had in the server's own /64. installimage configures the same. */
export function ipv6AddressesOf(state: HostState): string[] {
  const subnet = subnetOf(state);
  if (!subnet) return [];
  return (state.hardwareDetails?.nics ?? [])
    .map(({ ip = '' }) => addressIn(ip))
    .filter((ip) => familyOf(ip) === 6 && contains(subnet, ip));
}

export function publicAddressesOf(state: HostState): string[] {
  return [...(state.ipv4 ? [state.ipv4] : []), ...ipv6AddressesOf(state)];
}
