import type { DiskErase, ErasedDisk } from '../../api/disk-erase.ts';
import type { HardwareDetails } from '../../api/hardware-details.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { ERASE_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import type { DiskProgress } from '../../hetzner/disk-erase.ts';
import { type Disk, describeDisks, type Examination } from '../../hetzner/disks.ts';
import { requestOf } from './requests.ts';
import { normalWwn } from './root-disks.ts';

// The record of an erase, in `spec.status.erase`.

type Storage = NonNullable<HardwareDetails['storage']>;

const HOUR_MS = 3_600_000;

export function isErasePending(host: HetznerBareMetalHost): boolean {
  return requestOf(host, ERASE_ANNOTATION) !== undefined;
}

/** Such a host keeps its finalizer even while it is free. */
export function awaitsRemovalOfData(host: HetznerBareMetalHost): boolean {
  return isErasePending(host) || requestOf(host, WIPE_DISK_ANNOTATION) !== undefined;
}

function namesOf({ wwn = '', serialNumber = '' }: Storage[number]): string[] {
  return [wwn, serialNumber].map(normalWwn).filter(Boolean);
}

function entryFor(name: string, { serialNumber, model, sizeGB }: Storage[number] = {}): ErasedDisk {
  return { name, serialNumber, model, sizeGB };
}

export function isEntryOf({ names }: Disk, { name, serialNumber = '' }: ErasedDisk): boolean {
  return names.includes(name) || names.includes(normalWwn(serialNumber));
}

/** What `all` stands for in a reading of the hardware. */
export function entriesForAll(storage: Storage, protectedNames: string[]): ErasedDisk[] {
  return storage.flatMap((disk) => {
    const names = namesOf(disk);
    return names[0] && !names.some((name) => protectedNames.includes(name)) ? entryFor(names[0], disk) : [];
  });
}

/** An entry for a disk that is yet to be erased. */
export function newEntryOf(disk: Disk, storage: Storage): ErasedDisk {
  const details = storage.find((one) => namesOf(one).includes(disk.names[0] ?? ''));
  return entryFor(describeDisks([disk]), details);
}

/** Of these entries, those that no erase can reach, with the cause. They may hold data, so they must not be left out. */
export function outOfReach(entries: ErasedDisk[], storage: Storage, { disks }: Examination): ErasedDisk[] {
  const unmatched = entries.filter(
    (entry, index) =>
      !entry.erasedAt &&
      !entry.name.startsWith('/dev/') &&
      !disks.some((disk) => isEntryOf(disk, entry)) &&
      entries.findIndex(({ name }) => name === entry.name) === index,
  );
  return unmatched.flatMap((entry) => {
    if (!storage.some((disk) => namesOf(disk).includes(entry.name)))
      return { ...entry, note: 'the server no longer has it' };
    // Or else it has no name of its own, and is erased under that of its device.
    return storage.length > disks.length ? { ...entry, note: 'it is read-only' } : [];
  });
}

export function withProgress(entry: ErasedDisk, progress: DiskProgress[]): ErasedDisk {
  const { method, erasedAt, note, error } = progress.find(({ name }) => name === entry.name) ?? {};
  if (erasedAt) return { ...entry, method, erasedAt, note };
  return error ? { ...entry, note: error } : entry;
}

/**
 * Time for the drive's own erase and then an overwrite, both at the pace of an old spinning disk. A disk with no name of
 * its own has no size on record, and may be any of `storage`.
 */
export function eraseTimeoutMs(disks: { sizeGB?: number }[], storage: Storage = []): number {
  const candidates = disks.flatMap((disk) => (disk.sizeGB ? disk : storage));
  return 6 * HOUR_MS * (1 + Math.ceil(Math.max(0, ...candidates.map(({ sizeGB = 0 }) => sizeGB)) / 1000));
}

export function describeProgress(progress: DiskProgress[]): string {
  const stepOf = ({ method = 'starting', percent, error, erasedAt }: DiskProgress): string => {
    if (erasedAt || error) return erasedAt ? 'done' : 'failed';
    return percent === undefined ? method : `${method} ${percent}%`;
  };
  return progress.map((disk) => `${disk.name} (${stepOf(disk)})`).join(', ') || 'the disks';
}

export function describeErased({ name, serialNumber, model, sizeGB, method, erasedAt, note }: ErasedDisk): string {
  const facts = [serialNumber && `serial number ${serialNumber}`, model, sizeGB && `${sizeGB} GB`].filter(Boolean);
  const disk = facts.length > 0 ? `${name} (${facts.join(', ')})` : name;
  return `${disk} by ${method} at ${erasedAt}${note ? `, since ${note}` : ''}`;
}

/** What is spared comes first, so that it is still there if a long message is cut. */
export function describeErase(serverID: number, { disks, sparedDisks = [] }: DiskErase): string {
  const spared = sparedDisks.length > 0 ? ` Spared, as protected: ${sparedDisks.join(', ')}.` : '';
  return `Server ${serverID}.${spared} Erased, with samples read back: ${disks.map(describeErased).join('; ')}`;
}
