import { expect, test } from '@jest/globals';
import { installerFor } from './installers.ts';
import { problemsOnServer } from './installimage-rules.ts';

const UBUNTU = '/root/Ubuntu-2404-noble-amd64-base.tar.zst';
const BOOT = 'PART /boot ext4 1G';
const ROOT = 'PART / ext4 all';
const LVM = `${BOOT}, PART lvm vg0 all`;

/** Takes installimage's own lines, with commas between them. */
function specOf(text: string) {
  const linesOf = (keyword: string) =>
    text.split(', ').flatMap((line) => (line.startsWith(`${keyword} `) ? [line.split(' ').slice(1)] : []));
  const [level] = linesOf('RAID').flat();
  return {
    image: { path: linesOf('IMAGE').flat()[0] ?? UBUNTU },
    swraid: level ? 1 : 0,
    swraidLevel: Number(level ?? 1),
    partitions: linesOf('PART').map(([mount, fileSystem, size]) => ({ mount, fileSystem, size })),
    logicalVolumeDefinitions: linesOf('LV').map(([vg, name, mount, filesystem, size]) => ({
      vg,
      name,
      mount,
      filesystem,
      size,
    })),
    btrfsDefinitions: linesOf('SUBVOL').map(([volume, subvolume, mount]) => ({ volume, subvolume, mount })),
  };
}

test.each([
  ROOT,
  'PART /boot/efi esp 256, PART /boot ext3 200MiB, PART / xfs 1500M, PART swap swap 1GiB, PART swap swap 1T',
  'PART none bios_grub 1M, PART none none 1G, PART / reiserfs 2G, PART none none all',
  `${BOOT}, PART swap swap 1G, PART /a ext2 1G, ${ROOT}`,
  `${BOOT}, PART lvm a 9G, PART lvm b all, LV a root / ext4 all, LV b raw none none 1G, LV b swap swap swap all`,
  'PART btrfs.1 btrfs all, SUBVOL btrfs.1 @ /, SUBVOL btrfs.1 @home /home',
  `RAID 1, ${ROOT}`,
  `RAID 5, ${BOOT}, PART / ext4 3000M`,
  `${ROOT}, IMAGE /root/archlinux-latest-64-minimal.tar.gz`,
])('%s is accepted', (text) => {
  expect(() => installerFor(specOf(text)).validate()).not.toThrow();
});

test.each([
  ['', 'partitions must have a partition or a volume for /'],
  [BOOT, 'partitions must have a partition or a volume for /'],
  [`${ROOT}, PART /home ext4 1G`, 'partitions[0].size may be all only on the last'],
  ['PART / zfs all', 'partitions[0].fileSystem must be one of'],
  ['PART / EXT4 all', 'partitions[0].fileSystem must be one of'],
  ['PART / none all', 'partitions[0].mount must be none'],
  [`PART home ext4 1G, ${ROOT}`, 'partitions[0].mount must be an absolute path'],
  ...['10GB', '10g', '1.5T', '10Gi', '0G', 'All'].map((size) => [
    `PART / ext4 ${size}`,
    'partitions[0].size must be all, or',
  ]),
  ['PART / ext4 1G', 'partitions[0].size must be at least 1500M'],
  [`RAID 0, ${BOOT}, PART / ext4 2G`, 'partitions[1].size must be at least 3000M'],
  [`PART /boot ext4 199M, ${ROOT}`, 'partitions[0].size must be at least 200M'],
  [`PART /boot/efi esp 255M, ${ROOT}`, 'partitions[0].size must be at least 256M'],
  ['PART / ext4 2G, PART /boot/efi esp all', 'partitions[1].size must be at least 256M for an esp, and not all'],
  [`PART /efi esp 256M, ${ROOT}`, 'partitions[0].mount must be /boot/efi'],
  [`PART / ext4 2G, ${ROOT}`, 'partitions[1].mount must differ from that of partitions[0]'],
  [`RAID 10, ${ROOT}`, 'partitions must have /boot for RAID 10'],
  [`PART /a ext4 1G, PART /b ext4 1G, PART /c ext4 1G, ${ROOT}`, 'partitions[3] must be among the first three'],
  ['PART lvm vg0 all, LV vg0 root / ext4 all', 'partitions must have /boot or / outside LVM'],
  ['PART / ext4 2G, PART lvm vg0 all', 'logicalVolumeDefinitions must have a volume'],
  [`${LVM}, LV vg1 root / ext4 all`, '[0].vg must be the fileSystem of a partition'],
  [`${LVM}, LV vg0 root / ext4 all, LV vg0 a /a ext4 1G`, '[0].size may be all only on the last volume'],
  [`${LVM}, LV vg0 root / ext4 1G`, '[0].size must be at least 1500M'],
  [`${LVM}, LV vg0 root / esp all`, '[0].filesystem must be one of'],
  [`${LVM}, LV vg0 a swap swap 1G, LV vg0 b swap swap 1G, LV vg0 root / ext4 all`, '[1].mount must differ'],
  ['PART / ext4 2G, PART btrfs.1 btrfs all', 'btrfsDefinitions must have a subvolume for btrfs.1'],
  [`${ROOT}, SUBVOL btrfs.1 @ /a`, 'btrfsDefinitions[0].volume must be the mount of a partition'],
  ['PART / btrfs all, IMAGE /root/Rocky-94-amd64-base.tar.gz', 'must not be btrfs for a rocky image'],
  [`${ROOT}, IMAGE /root/Ubuntu-2404-amd64-base.qcow2`, 'image.path must name a tar archive'],
  [`${ROOT}, IMAGE /root/x-amd64-y/Ubuntu-2404-amd64.tar.gz`, 'image.path must have amd64 or arm64 between hyphens'],
])('%s is refused', (text, cause) => {
  expect(() => installerFor(specOf(text)).validate()).toThrow(cause);
});

test.each([
  [ROOT, {}, undefined],
  [ROOT, { isUefi: true }, 'must have an esp'],
  [ROOT, { architecture: 'aarch64' }, 'an image for amd64, and the server is aarch64'],
  [`${ROOT}, IMAGE /Debian-12-arm64-base.tgz`, { architecture: 'aarch64' }, undefined],
  [`PART /boot/efi esp 1G, ${ROOT}, IMAGE /Alma-810-amd64-base.tgz`, { isUefi: true }, 'names alma 8'],
  ['PART / ext4 8G', {}, undefined],
  ['PART / ext4 8G, PART /a ext4 all', {}, 'need 9216 MiB, and the disks have 8192'],
  [`${LVM}, LV vg0 root / ext4 7G`, {}, 'need 9216 MiB'],
])('%s, on a server with %j', (text, changes, cause) => {
  const spec = specOf(text);
  const server = { isUefi: false, architecture: 'x86_64', sizesInBytes: [2 ** 33], ...changes };

  const problems = [...problemsOnServer(spec, spec.image.path, server)].map(([, problem]) => problem);

  expect(problems.join()).toMatch(cause ?? /^$/);
});
