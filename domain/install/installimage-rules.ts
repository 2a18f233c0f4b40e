import type { ArchiveInstall } from '../../api/install-image.ts';
import { Stalled } from '../../operator/outcomes.ts';

// What installimage refuses, after `validate_vars` in its functions.sh. It is checked here because installimage would
// refuse only after the server has been rebooted into rescue.

/** A field of installImage, and what is wrong with it. */
export type Problem = [field: string, problem: string];
type Problems = Generator<Problem, undefined>;

export interface ServerFacts {
  isUefi: boolean;
  /** As `uname -m` says it. */
  architecture?: string;
  /** Of the disks to install on. */
  sizesInBytes: number[];
}

interface Entry {
  field: string;
  mount: string;
  fileSystem: string;
  size: string;
}

export const ARCHIVE_ENDING = /\.(tar(\.(gz|bz|bz2|xz|zst))?|tgz|tbz|tbz2|txz)$/;
const FILE_SYSTEMS = ['btrfs', 'ext2', 'ext3', 'ext4', 'reiserfs', 'xfs', 'swap', 'none'];
const DISTRIBUTIONS = ['suse', 'centos', 'ubuntu', 'arch', 'rocky', 'alma', 'rhel'];
const RED_HAT_FAMILY = ['centos', 'rocky', 'alma', 'rhel'];
const MIB_PER_UNIT: Record<string, number> = { M: 1, G: 1024, T: 1024 ** 2 };
const LEAST_MIB = { root: 1500, boot: 200, esp: 256, rest: 1024 };
const SIZE_RULE = 'must be all, or a whole number above 0 with M, G, T or no unit';

/** installimage knows an image by its file's name alone. */
function factsOf(file: string): { name: string; distribution?: string; version: number; architecture?: string } {
  const name = file.replace(/.*\//, '');
  return {
    name,
    distribution: DISTRIBUTIONS.find((word) => name.toLowerCase().includes(word)),
    version: Number(name.split('-')[1]),
    architecture: /.*-(32|64|i386|amd64|arm64)-/.exec(name)?.[1],
  };
}

/** NaN for `all`, and for what is no size. */
function mebibytes(size: string): number {
  const [, number, unit = 'M'] = /^(\d+)(?:([MGT])(?:iB)?)?$/.exec(size) ?? [];
  return Number(number) * (MIB_PER_UNIT[unit] ?? 1);
}

function partitionsOf({ partitions }: ArchiveInstall): Entry[] {
  return partitions.map(({ mount, fileSystem, size }, index) => ({
    field: `partitions[${index}]`,
    mount: mount.trim(),
    fileSystem: fileSystem.trim(),
    size: size.trim(),
  }));
}

function logicalVolumesOf({ logicalVolumeDefinitions = [] }: ArchiveInstall): (Entry & { group: string })[] {
  return logicalVolumeDefinitions.map(({ vg, mount, filesystem, size }, index) => ({
    field: `logicalVolumeDefinitions[${index}]`,
    group: vg.trim(),
    mount: mount.trim(),
    fileSystem: filesystem.trim(),
    size: size.trim(),
  }));
}

function subvolumesOf({ btrfsDefinitions = [] }: ArchiveInstall): { field: string; volume: string; mount: string }[] {
  return btrfsDefinitions.map(({ volume, mount }, index) => ({
    field: `btrfsDefinitions[${index}]`,
    volume: volume.trim(),
    mount: mount.trim(),
  }));
}

/** How many disks' worth of space the array has. */
function stripesOf({ swraid, swraidLevel }: ArchiveInstall, disks: number): number {
  return swraid ? { 0: disks, 1: 1, 5: disks - 1, 6: disks - 2, 10: Math.floor(disks / 2) }[swraidLevel] : 1;
}

function mebibytesPerDisk(spec: ArchiveInstall, { mount, size }: Entry, disks: number): number {
  const isMirrored = ['/boot', '/boot/efi'].includes(mount) || (mount === 'swap' && spec.swraidLevel !== 0);
  return Math.floor(mebibytes(size) / (isMirrored ? 1 : stripesOf(spec, disks)));
}

function* imageProblems(file: string, field: string): Problems {
  const { name, architecture } = factsOf(file);
  if (!ARCHIVE_ENDING.test(name)) yield [field, 'must name a tar archive'];
  if (!architecture) {
    yield [field, 'must have amd64 or arm64 between hyphens, as in Ubuntu-2404-noble-amd64-base'];
  }
}

function* partitionProblems(spec: ArchiveInstall, file: string, disks: number): Problems {
  const partitions = partitionsOf(spec);
  const { distribution = '', version } = factsOf(file);
  const isCentosWithoutBtrfs = distribution === 'centos' && (version < 62 || (version >= 80 && version !== 610));
  const lacks: Record<string, boolean> = {
    btrfs: ['rocky', 'alma'].includes(distribution) || isCentosWithoutBtrfs,
    reiserfs: ['rocky', 'alma', 'centos'].includes(distribution),
  };
  for (const partition of partitions) {
    const { field, mount, fileSystem, size } = partition;
    const perDisk = mebibytesPerDisk(spec, partition, disks);
    if (!/^(\/|none$|swap$|lvm$|btrfs\.\w)/.test(mount)) {
      yield [`${field}.mount`, 'must be an absolute path, swap, lvm, none or btrfs.<id>'];
    }
    if (mount !== 'lvm' && ![...FILE_SYSTEMS, 'esp'].includes(fileSystem) && !fileSystem.startsWith('bios_grub')) {
      yield [`${field}.fileSystem`, `must be one of ${FILE_SYSTEMS.join(', ')}, esp, bios_grub`];
    }
    if (fileSystem === 'none' && mount !== 'none')
      yield [`${field}.mount`, 'must be none, since it has no file system'];
    if (lacks[fileSystem] === true)
      yield [`${field}.fileSystem`, `must not be ${fileSystem} for a ${distribution} image`];
    if (size !== 'all' && !(perDisk > 0)) yield [`${field}.size`, SIZE_RULE];
    if (size === 'all' && partition !== partitions.at(-1))
      yield [`${field}.size`, 'may be all only on the last partition'];
    if (fileSystem === 'esp' && mount !== '/boot/efi') yield [`${field}.mount`, 'must be /boot/efi for an esp'];
    if (fileSystem === 'esp' && !(perDisk >= LEAST_MIB.esp)) {
      yield [`${field}.size`, `must be at least ${LEAST_MIB.esp}M for an esp, and not all`];
    }
    if (mount === '/boot' && perDisk < LEAST_MIB.boot) yield [`${field}.size`, `must be at least ${LEAST_MIB.boot}M`];
    if (mount === '/' && perDisk < LEAST_MIB.root) {
      yield [`${field}.size`, `must be at least ${LEAST_MIB.root * stripesOf(spec, disks)}M`];
    }
  }
}

function* logicalVolumeProblems(spec: ArchiveInstall, file: string): Problems {
  const volumes = logicalVolumesOf(spec);
  const groups = partitionsOf(spec).filter(({ mount }) => mount === 'lvm');
  if (groups.length > 0 && volumes.length === 0)
    yield ['logicalVolumeDefinitions', 'must have a volume for the lvm partition'];
  for (const volume of volumes) {
    const { field, group, mount, fileSystem, size } = volume;
    if (!groups.some((partition) => partition.fileSystem === group)) {
      yield [`${field}.vg`, 'must be the fileSystem of a partition whose mount is lvm'];
    }
    if (!/^(\/|swap$|none$)/.test(mount)) yield [`${field}.mount`, 'must be an absolute path, swap or none'];
    if (!FILE_SYSTEMS.includes(fileSystem)) yield [`${field}.filesystem`, `must be one of ${FILE_SYSTEMS.join(', ')}`];
    if (fileSystem === 'reiserfs' && factsOf(file).distribution === 'centos') {
      yield [`${field}.filesystem`, 'must not be reiserfs for a centos image'];
    }
    if (size !== 'all' && !(mebibytes(size) > 0)) yield [`${field}.size`, SIZE_RULE];
    if (size === 'all' && volume !== volumes.findLast((other) => other.group === group)) {
      yield [`${field}.size`, 'may be all only on the last volume of its group'];
    }
    if (mount === '/' && mebibytes(size) < LEAST_MIB.root)
      yield [`${field}.size`, `must be at least ${LEAST_MIB.root}M`];
  }
}

function* subvolumeProblems(spec: ArchiveInstall): Problems {
  const subvolumes = subvolumesOf(spec);
  const volumes = partitionsOf(spec).filter(({ mount }) => mount.startsWith('btrfs.'));
  for (const { field, volume, mount } of subvolumes) {
    if (!volumes.some((partition) => partition.mount === volume)) {
      yield [`${field}.volume`, 'must be the mount of a partition, btrfs.<id>'];
    }
    if (!mount.startsWith('/')) yield [`${field}.mount`, 'must be an absolute path'];
  }
  for (const { mount } of volumes) {
    if (!subvolumes.some(({ volume }) => volume === mount))
      yield ['btrfsDefinitions', `must have a subvolume for ${mount}`];
  }
}

function* mountProblems(spec: ArchiveInstall): Problems {
  const [partitions, volumes] = [partitionsOf(spec), logicalVolumesOf(spec)];
  const mounted = [
    ...partitions.filter(({ mount }) => !['lvm', 'swap', 'none'].includes(mount)),
    ...volumes.filter(({ mount }) => mount !== 'none'),
    ...subvolumesOf(spec),
  ];
  for (const entry of mounted) {
    const first = mounted.find(({ mount }) => mount === entry.mount);
    if (first !== entry) yield [`${entry.field}.mount`, `must differ from that of ${first?.field}`];
  }
  if (!mounted.some(({ mount }) => mount === '/')) yield ['partitions', 'must have a partition or a volume for /'];

  const boot = partitions.find(({ mount }) => mount === '/boot');
  const bootsFrom = boot ?? partitions.find(({ mount }) => mount === '/');
  if (!boot && spec.swraid && spec.swraidLevel !== 1)
    yield ['partitions', `must have /boot for RAID ${spec.swraidLevel}`];
  if (!bootsFrom && volumes.length > 0) yield ['partitions', 'must have /boot or / outside LVM'];
  if (bootsFrom && partitions.indexOf(bootsFrom) >= 3)
    yield [bootsFrom.field, 'must be among the first three, to boot from'];
}

/** What no server could install, even with the fewest disks that it may have. */
export function* problemsOnAnyServer(spec: ArchiveInstall, file: string, fewestDisks: number): Problems {
  yield* imageProblems(file, imageFieldOf(spec));
  yield* partitionProblems(spec, file, fewestDisks);
  yield* logicalVolumeProblems(spec, file);
  yield* subvolumeProblems(spec);
  yield* mountProblems(spec);
}

function imageFieldOf({ image }: ArchiveInstall): string {
  return image.url && image.name ? 'image.name' : 'image.path';
}

export function* problemsOnServer(spec: ArchiveInstall, file: string, server: ServerFacts): Problems {
  const { distribution = '', version, architecture } = factsOf(file);
  const partitions = partitionsOf(spec);
  const disks = server.sizesInBytes.length;
  const needed = architecture === 'arm64' ? 'aarch64' : 'x86_64';
  if (architecture && server.architecture && server.architecture !== needed) {
    yield [imageFieldOf(spec), `names an image for ${architecture}, and the server is ${server.architecture}`];
  }
  if (server.isUefi && !partitions.some(({ fileSystem }) => fileSystem === 'esp')) {
    yield ['partitions', 'must have an esp at /boot/efi, since the server boots by UEFI (ESP missing)'];
  }
  const isVersion8 = (version >= 80 && version < 90) || (version >= 810 && version < 900);
  if (server.isUefi && RED_HAT_FAMILY.includes(distribution) && isVersion8) {
    yield [imageFieldOf(spec), `names ${distribution} 8, which cannot be installed on a server that boots by UEFI`];
  }
  yield* partitionProblems(spec, file, disks);

  const rest = partitions.find(({ size }) => size === 'all');
  const isOnlyPartitionOf = (group: string): boolean =>
    partitions.every((one) => one === rest || one.mount !== 'lvm' || !one.fileSystem.includes(group));
  const sizes = [
    ...partitions.map((partition) => (partition === rest ? LEAST_MIB.rest : mebibytesPerDisk(spec, partition, disks))),
    ...logicalVolumesOf(spec).map(({ group, size }) => (isOnlyPartitionOf(group) && mebibytes(size)) || 0),
  ];
  const used = sizes.reduce((sum, size) => sum + size, 0);
  const available = Math.floor((Math.min(...server.sizesInBytes) * stripesOf(spec, disks)) / 2 ** 20);
  if (used > available) yield ['partitions', `need ${used} MiB, and the disks have ${available}`];
}

export function invalidField(field: string, problem: string): Stalled {
  return new Stalled('InstallImageInvalid', `spec.installImage.${field} ${problem}: roll out a corrected machine`);
}
