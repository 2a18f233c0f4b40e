import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HostState } from '../../api/host-state.ts';
import { publicAddressesOf } from '../hosts/public-addresses.ts';

type Addresses = NonNullable<NonNullable<HetznerBareMetalMachine['status']>['addresses']>;

export function machineAddressesOf(state: HostState, nodeName: string): Addresses {
  const typed = (type: Addresses[number]['type'], ...addresses: (string | undefined)[]): Addresses =>
    addresses.flatMap((address) => (address ? { type, address } : []));
  return [
    ...typed('InternalIP', state.vSwitch?.ip),
    ...typed('ExternalIP', ...publicAddressesOf(state)),
    ...typed('Hostname', nodeName),
    ...typed('InternalDNS', nodeName),
  ];
}
