import { type Disk, describeDisks, type System, type Volume } from '../../hetzner/disks.ts';

// Which of a disk's contents no install accounts for.

/** An install that the host state says was begun on a disk. It counts only if the disk's contents confirm that. */
export interface PartialInstall {
  layout: string[];
  hasOurMarker: (system: System) => boolean;
}

export interface Obstacle {
  disk: Disk;
  isLvm: boolean;
  description: string;
}

const NAMES: Record<string, string> = {
  ceph_bluestore: 'Ceph BlueStore',
  crypto_LUKS: 'a LUKS container',
  linux_raid_member: 'a RAID array',
  unclear: 'several signatures at once',
  zfs_member: 'a ZFS pool',
};
const MOST_NAMED = 6;
const FILE_SYSTEM = /^(ext[234]|xfs|btrfs)$/;

function describeVolume({ type, group }: Volume): string {
  if (!type) return 'a partition or volume with unknown contents';
  if (type === 'LVM2_member') return group?.name ? `the LVM volume group ${group.name}` : 'an LVM physical volume';
  return NAMES[type] ?? `data of type ${type}`;
}

export function volumesOn(disk: Disk, volumes: Volume[]): Volume[] {
  return volumes.filter(({ disks }) => disks.includes(disk));
}

export function holdsSystem(disk: Disk, volumes: Volume[]): boolean {
  return volumesOn(disk, volumes).some(({ system }) => system);
}

/** An empty partition table is no data. */
export function holdsData(disk: Disk, volumes: Volume[]): boolean {
  return volumesOn(disk, volumes).some(({ type, isWholeDisk }) => type || !isWholeDisk);
}

/** Names some of one disk's volumes, for a message. */
export function describeContents(disk: Disk, contents: Volume[]): string {
  const known = contents.filter(({ type }) => type);
  const kinds = [...new Set((known.length > 0 ? known : contents).map(describeVolume))].slice(0, MOST_NAMED);
  return `${describeDisks([disk])} holds ${kinds.join(', ')}`;
}

/** The layout that installimage has made of one disk's volumes; empty if there is no sign of one. */
function layoutOf(volumes: Volume[], begun?: PartialInstall): string[] {
  const systems = volumes.flatMap(({ system }) => system ?? []);
  const finished = systems.find(({ layout }) => layout.length > 0);
  if (finished || !begun) return finished?.layout ?? [];
  const isUnused = volumes.every(({ type = '', isUnused }) => isUnused || !FILE_SYSTEM.test(type));
  return isUnused || systems.some(begun.hasOurMarker) ? begun.layout : [];
}

/** Of one disk's volumes, those that installimage did not make from these PART and LV lines. */
function volumesBeyond(layout: string[], volumes: Volume[]): Volume[] {
  const lines = layout.map((line) => line.trim().split(/\s+/));
  const groups = lines.flatMap(([keyword, mount, name]) => (keyword === 'PART' && mount === 'lvm' ? name : []));
  const logicalVolumes = lines.flatMap(([keyword, group, name]) => (keyword === 'LV' ? `${group}/${name}` : []));
  const fileSystems = lines.flatMap(([keyword, mount, type = '', , volumeType = '']) =>
    keyword === 'PART' && mount === 'lvm' ? [] : (keyword === 'LV' ? volumeType : type).replace(/^esp$/, 'vfat'),
  );
  const isInLayout = ({ type, group, isOpened, isWholeDisk, hasPartitionTable }: Volume): boolean => {
    if (type === 'swap') return true;
    if (isWholeDisk) return !type;
    if (lines.length === 0) return false;
    if (!type) return !hasPartitionTable;
    if (type === 'linux_raid_member') return isOpened;
    if (type === 'LVM2_member') {
      if (!group?.name) return group !== undefined && groups.length > 0;
      const hasOnlyOurs = group.logicalVolumes.every((name) => logicalVolumes.includes(`${group.name}/${name}`));
      return groups.includes(group.name) && hasOnlyOurs;
    }
    // Each line accounts for one file system.
    const index = fileSystems.indexOf(type);
    return index >= 0 && fileSystems.splice(index, 1).length > 0;
  };
  return volumes.filter((volume) => !isInLayout(volume));
}

/** A disk may hold only what installimage has made, and share no volume with a disk that is not among `going`. */
export function obstacleOn(disk: Disk, volumes: Volume[], going: Disk[], begun?: PartialInstall): Obstacle | undefined {
  // Another disk with a system on it does not count here: the check for other systems stops the install.
  const stays = (other: Disk): boolean => !going.includes(other) && !holdsSystem(other, volumes);
  const contents = volumesOn(disk, volumes);
  const beyond = volumesBeyond(layoutOf(contents, begun), contents);
  const foreign = contents.filter((volume) => beyond.includes(volume) || volume.reach.some(stays));
  if (foreign.length === 0) return undefined;
  const others = [...new Set(foreign.flatMap(({ reach }) => reach.filter(stays)))];
  const sharing = others.length > 0 ? `, shared with ${describeDisks(others)}` : '';
  return {
    disk,
    isLvm: foreign.some(({ type }) => type === 'LVM2_member'),
    description: describeContents(disk, foreign) + sharing,
  };
}
