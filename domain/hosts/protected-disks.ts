import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { normalWwn } from './root-disks.ts';
import { hostStateOf } from './state.ts';

// `spec.protectedDisks`, against the last reading of the hardware.

/** WWNs and serial numbers, in lower case. */
export function protectedNamesOf({ spec }: HetznerBareMetalHost): string[] {
  return spec.protectedDisks?.map(normalWwn) ?? [];
}

function namesOfDisks(host: HetznerBareMetalHost): [wwn: string, serial: string][] | undefined {
  const disks = hostStateOf(host).hardwareDetails?.storage;
  return disks?.map(({ wwn = '', serialNumber = '' }) => [normalWwn(wwn), normalWwn(serialNumber)]);
}

/** The protected names, plus the WWNs of the disks that are protected by serial number. */
export function protectedWwnsOf(host: HetznerBareMetalHost): string[] {
  const names = protectedNamesOf(host);
  const bySerial = namesOfDisks(host)?.flatMap(([wwn, serial]) => (names.includes(serial) ? wwn : []));
  return [...names, ...(bySerial ?? [])];
}

/** A name that fits no disk may be a typing error, which leaves the disk that was meant with no protection. */
export function missingProtectedDisks(host: HetznerBareMetalHost): Stalled | undefined {
  const present = namesOfDisks(host)?.flat();
  const missing = protectedNamesOf(host).filter((name) => present && !present.includes(name));
  if (missing.length === 0) return undefined;
  const cause = `spec.protectedDisks names ${missing.join(', ')}, which the server did not have when it was last read`;
  return new Stalled('ProtectedDiskMissing', `${cause}: correct the list, or ask Hetzner to check the disk`);
}
