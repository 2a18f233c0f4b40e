import ipaddr from 'ipaddr.js';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HostRecord } from '../../api/host-record.ts';

type Addresses = NonNullable<NonNullable<HetznerBareMetalMachine['status']>['addresses']>;

/** The IPv6 addresses that rescue had in the server's own /64. installimage configures the same. */
function ipv6AddressesOf({ ipv6 = '', hardwareDetails }: HostRecord): string[] {
  if (!ipaddr.IPv6.isValid(ipv6)) return [];
  return (hardwareDetails?.nics ?? [])
    .map(({ ip = '' }) => ip.replace(/\/.*/, ''))
    .filter((ip) => ipaddr.IPv6.isValid(ip) && ipaddr.IPv6.parse(ip).match(ipaddr.IPv6.parse(ipv6), 64));
}

export function addressesOf(record: HostRecord, nodeName: string): Addresses {
  const typed = (type: Addresses[number]['type'], ...addresses: (string | undefined)[]): Addresses =>
    addresses.flatMap((address) => (address ? { type, address } : []));
  return [
    ...typed('InternalIP', record.vSwitch?.ip),
    ...typed('ExternalIP', record.ipv4, ...ipv6AddressesOf(record)),
    ...typed('Hostname', nodeName),
    ...typed('InternalDNS', nodeName),
  ];
}
