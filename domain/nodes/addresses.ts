import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HostRecord } from '../../api/host-record.ts';
import { publicAddressesOf } from '../hosts/public-addresses.ts';

type Addresses = NonNullable<NonNullable<HetznerBareMetalMachine['status']>['addresses']>;

export function machineAddressesOf(record: HostRecord, nodeName: string): Addresses {
  const typed = (type: Addresses[number]['type'], ...addresses: (string | undefined)[]): Addresses =>
    addresses.flatMap((address) => (address ? { type, address } : []));
  return [
    ...typed('InternalIP', record.vSwitch?.ip),
    ...typed('ExternalIP', ...publicAddressesOf(record)),
    ...typed('Hostname', nodeName),
    ...typed('InternalDNS', nodeName),
  ];
}
