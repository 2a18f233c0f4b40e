import { type Disk, describeDisks, type Examination, type Volume } from '../../hetzner/disks.ts';
import type { DiskGeometry, PartitionTable, RebuildPlan } from '../../hetzner/raid.ts';
import type { FormerDisk } from '../hosts/root-disks.ts';
import { describeContents, holdsData, volumesOn } from './disk-contents.ts';

// Decides whether and how new disks join the RAID that installimage has made.

export interface RebuildFacts {
  examination: Examination;
  geometry: Record<string, DiskGeometry>;
  /** The WWNs of the members that are left. */
  kept: string[];
  lost: FormerDisk[];
  /** The WWNs of the disks that are to take their places. */
  replacements: string[];
  /** The PART and LV lines of the install. */
  layout: string[];
  /** Whether the node can be asked how far its arrays have come. */
  canWatchNode: boolean;
}

/** The problems say why a disk is left out. There is no plan if all are. */
export interface RebuildDecision {
  plan?: RebuildPlan;
  problems: string[];
}

type Partition = NonNullable<PartitionTable['partitions']>[number];

/** An ESP in a GPT and in an MBR, and GPT's partition for a BIOS boot loader. */
const LOADER_TYPES = ['c12a7328-f81f-11d2-ba4b-00a0c93ec93b', 'ef', '21686148-6449-6e6f-744e-656564454649'];
const MBR_CODE_BYTES = 440;
/** Of the one entry in GPT's protective MBR. Some firmware boots only a disk that has it set. */
const BOOT_FLAG_OFFSET = 446;
const GPT_ENTRIES_BYTES = 16_384;

const numberOf = ({ node }: Partition): number => Number(/\d+$/.exec(node)?.[0]);
const endOf = ({ partitions = [] }: PartitionTable): number => Math.max(...partitions.map((p) => p.start + p.size));

/**
 * Whether a rebuild has taken the disk for the place of `old`, and it holds only what that leaves: copies of an ESP,
 * members of the kept disks' arrays, and empty partitions. Once the node has run, one with no signature may hold data.
 */
export function holdsOnlyCopies(disk: Disk, old: FormerDisk, kept: Disk[], volumes: Volume[]): boolean {
  if (!disk.names.includes(old.replacedBy ?? '')) return false;
  const originals = kept.flatMap((each) => volumesOn(each, volumes));
  return volumesOn(disk, volumes).every(({ type, uuid, isWholeDisk }) =>
    type
      ? originals.some((original) => original.type === type && original.uuid === uuid)
      : isWholeDisk || !old.isGivenUp,
  );
}

export function planRebuild(facts: RebuildFacts): RebuildDecision {
  const { examination, geometry, kept, replacements } = facts;
  const diskOf = (wwn: string): Disk | undefined => examination.disks.find(({ names }) => names.includes(wwn));
  const keptDisks = kept.flatMap((wwn) => diskOf(wwn) ?? []);
  const members = examination.volumes.filter(
    ({ type, disks }) => type === 'linux_raid_member' && disks.some((disk) => keptDisks.includes(disk)),
  );
  const places = placesFor(facts);
  const begun = places.filter(({ wwn, old }) => old.replacedBy === wwn).map(({ wwn }) => diskOf(wwn));
  // Starting such an array without its other members would throw those out of it.
  const outsiders = [...new Set(members.flatMap(({ reach }) => reach))].filter(
    (disk) => !keptDisks.includes(disk) && !begun.includes(disk),
  );
  if (outsiders.length > 0) return { problems: [`its arrays extend to ${describeDisks(outsiders)} already`] };
  if (replacements.length > facts.lost.length) return { problems: [`any of ${replacements.join(', ')} may be meant`] };

  // A failing disk may not give its boot loader, and the shortest table fits the most disks.
  const [source] = kept
    .flatMap((wwn) => {
      const { table, sectorBytes = 0 } = geometry[wwn] ?? {};
      const isUsable = table?.partitions?.length && ['gpt', 'dos'].includes(table.label);
      return isUsable ? { wwn, table, sectorBytes, isFailing: diskOf(wwn)?.isHealthy === false } : [];
    })
    .sort((one, other) => Number(one.isFailing) - Number(other.isFailing) || endOf(one.table) - endOf(other.table));
  if (!source || members.length === 0) return { problems: ['the remaining disks hold no array in a partition'] };

  const problems: string[] = [];
  const added = places.flatMap(({ wwn, old }) => {
    const [disk, { sizeBytes = 0, sectorBytes = 0 } = {}] = [diskOf(wwn), geometry[wwn]];
    const refuse = (problem: string): [] => {
      problems.push(problem);
      return [];
    };
    if (!disk) return refuse(`${wwn} cannot be written to`);
    const isOurs = holdsOnlyCopies(disk, old, keptDisks, examination.volumes);
    if (!isOurs && holdsData(disk, examination.volumes))
      return refuse(`${describeContents(disk, volumesOn(disk, examination.volumes))}, and only a blank disk is used`);
    if (disk.isHealthy === false) return refuse(`SMART reports a failure for ${wwn}`);
    // An array takes on its members' largest sector size, under file systems and a boot loader that were made for another.
    if (sectorBytes !== source.sectorBytes)
      return refuse(`${wwn} has sectors of ${sectorBytes} bytes, and the others of ${source.sectorBytes}`);
    const reserved = source.table.label === 'gpt' ? GPT_ENTRIES_BYTES / sectorBytes + 1 : 0;
    const room = sizeBytes / sectorBytes - reserved;
    // In a GPT the last partition fills its disk, but the array uses no more of it than the smallest member had.
    if (endOf(source.table) > room && !(sizeBytes >= (old.sizeBytes ?? Number.POSITIVE_INFINITY))) {
      const neededBytes = Math.min((endOf(source.table) + reserved) * sectorBytes, old.sizeBytes ?? Infinity);
      return refuse(`${wwn} has ${sizeBytes} bytes, and needs ${neededBytes}`);
    }
    return { wwn, replaces: old.wwn, table: sfdiskInput(source.table, room) };
  });
  if (added.length === 0) return { problems };

  const partitions = source.table.partitions ?? [];
  const numbers = partitions.map(numberOf);
  const leftToNode = facts.canWatchNode ? partitionsForNode(facts.layout, source.table) : [];
  const plan = {
    kept: [source.wwn, ...kept.filter((wwn) => wwn !== source.wwn)],
    added,
    partitions: numbers,
    awaitedPartitions: numbers.filter((number) => !leftToNode.includes(number)),
    loaderPartitions: partitions.filter(({ type }) => LOADER_TYPES.includes(type.toLowerCase())).map(numberOf),
    loaderRanges: loaderRangesOf(source.table, source.sectorBytes),
  };
  return { plan, problems };
}

/** A disk that a rebuild has begun on keeps its place. The others are paired by size. */
function placesFor({ lost, replacements, geometry }: RebuildFacts): { wwn: string; old: FormerDisk }[] {
  const open = lost
    .filter(({ replacedBy = '' }) => !replacements.includes(replacedBy))
    .sort((one, other) => (one.sizeBytes ?? 0) - (other.sizeBytes ?? 0));
  const sizeOf = (wwn: string): number => geometry[wwn]?.sizeBytes ?? 0;
  return [...replacements]
    .sort((one, other) => sizeOf(one) - sizeOf(other))
    .flatMap((wwn) => {
      const old = lost.find(({ replacedBy }) => replacedBy === wwn) ?? open.shift();
      return old ? { wwn, old } : [];
    });
}

/** With no identifiers, so that the new disk gets its own. sfdisk takes a partition's number from the end of its name. */
function sfdiskInput({ label, partitions = [] }: PartitionTable, roomInSectors: number): string {
  const lines = partitions.map((partition) => {
    const { start, size, type, bootable } = partition;
    const fields = `start=${start}, size=${Math.min(size, roomInSectors - start)}, type=${type}`;
    return `part${numberOf(partition)} : ${fields}${bootable ? ', bootable' : ''}`;
  });
  const firstSector = Math.min(...partitions.map(({ start }) => start));
  return [`label: ${label}`, ...(label === 'gpt' ? [`first-lba: ${firstSector}`] : []), '', ...lines].join('\n');
}

/** GRUB for a BIOS starts in the MBR, and goes on in a partition of its own or in the gap before the first one. */
function loaderRangesOf({ label, partitions = [] }: PartitionTable, sectorBytes: number): RebuildPlan['loaderRanges'] {
  const gapBytes = (Math.min(...partitions.map(({ start }) => start)) - 1) * sectorBytes;
  return [label === 'gpt' ? [BOOT_FLAG_OFFSET, 1] : [sectorBytes, gapBytes], [0, MBR_CODE_BYTES]];
}

/**
 * The partitions whose copy the node can finish. The firmware and GRUB must not read them, since neither knows how far a
 * member has been copied. And the node must mount them: an array that is never written to, such as swap, is not copied.
 */
function partitionsForNode(layout: string[], { label }: PartitionTable): number[] {
  const linesOf = (keyword: string): string[][] =>
    layout.map((line) => line.trim().split(/\s+/)).flatMap(([first, ...rest]) => (first === keyword ? [rest] : []));
  const isMounted = (mount = '', type = ''): boolean => /^(\/|btrfs\.)/.test(mount) && !['none', 'swap'].includes(type);
  const groups = linesOf('LV').flatMap(([group, , mount, type]) => (isMounted(mount, type) ? group : []));
  const mounts = linesOf('PART').map(([mount]) => mount);
  const boot = ['/boot', '/'].find((mount) => mounts.includes(mount));
  return linesOf('PART').flatMap(([mount, type], index) => {
    const isWritten = mount === 'lvm' ? groups.includes(type) : isMounted(mount, type);
    // installimage numbers them by their lines. In an MBR, the fourth is the extended partition.
    const number = index + (label === 'dos' && index >= 3 ? 2 : 1);
    return boot && isWritten && mount !== boot && mount !== '/boot/efi' ? number : [];
  });
}
