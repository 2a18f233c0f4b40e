import { randomBytes } from 'node:crypto';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { readText } from './files.ts';
import type { SimulatedDisk } from './hardware.ts';
import type { DedicatedServer } from './server.ts';

// What is done to a server in the data centre. The next boot shows it.

export function diskOf({ hardware, listing }: DedicatedServer, wwn: string): SimulatedDisk {
  const disk = hardware.disks.find((each) => each.wwn === wwn.toLowerCase());
  if (disk) return disk;
  throw new Error(`Server ${listing.number} has the disks ${hardware.disks.map((each) => each.wwn).join(' and ')}`);
}

/** The stand-ins keep a RAID's files on one disk alone. This passes them on to another member that has been copied. */
function mirrorFrom(server: DedicatedServer, wwn: string): void {
  const source = server.disk(diskOf(server, wwn).wwn);
  const signature = readText(source, 'signature');
  if (!signature?.startsWith('linux_raid_member') || !readText(source, 'root/etc/hostname')) return;
  const mirror = server.hardware.disks
    .map((disk) => server.disk(disk.wwn))
    .filter((folder) => folder !== source && readText(folder, 'recovering-1') === undefined)
    .find((folder) => readText(folder, 'signature') === signature);
  if (mirror && !readText(mirror, 'root/etc/hostname'))
    cpSync(join(source, 'root'), join(mirror, 'root'), { recursive: true, verbatimSymlinks: true });
}

/** Gives the WWN of the blank disk that takes its place. */
export function swapDisk(server: DedicatedServer, wwn: string, differences: Partial<SimulatedDisk> = {}): string {
  mirrorFrom(server, wwn);
  const blank = { wwn: `0x5000c5ff${randomBytes(4).toString('hex')}`, isFailing: false, ...differences };
  return Object.assign(diskOf(server, wwn), blank).wwn;
}

/** Gives the new uplink's MAC address. */
export function swapNic({ hardware }: DedicatedServer): string {
  const mac = `02:ff:${randomBytes(4)
    .toString('hex')
    .replaceAll(/..(?!$)/g, '$&:')}`;
  Object.assign(hardware.nics[0] ?? {}, { mac });
  return mac;
}
