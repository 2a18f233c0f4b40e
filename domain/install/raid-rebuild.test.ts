import { expect, test } from '@jest/globals';
import { planRebuild } from './raid-rebuild.ts';

const GIB = 2 ** 30;
const [ESP, RAID] = ['C12A7328-F81F-11D2-BA4B-00A0C93EC93B', 'A19D880F-05FC-4D3B-A006-743F0F84911E'];
const [kept, added, other] = ['a', 'n', 'd'].map((wwn) => ({ device: `/dev/sd${wwn}`, names: [wwn] }));
const on = (disk, type?, uuid?, reach = [disk]) => ({ type, uuid, disks: [disk], reach });
const MEMBER = 'linux_raid_member';
const LAYOUT = ['PART /boot/efi esp 512M', 'PART /boot ext4 1G', 'PART / ext4 all'];
const gptUpTo = (bytes) => ({
  label: 'gpt',
  partitions: [
    { node: '/dev/nvme0n1p1', start: 4096, size: 4096, type: ESP },
    { node: '/dev/nvme0n1p2', start: 8192, size: 4096, type: RAID },
    { node: '/dev/nvme0n1p3', start: 12_288, size: bytes / 512 - 33 - 12_288, type: RAID },
  ],
});
const MBR = {
  label: 'dos',
  partitions: [1, 2, 3, 4, 5].map((n) => ({
    node: `/dev/sda${n}`,
    start: n * 2048,
    size: 2048,
    type: n === 4 ? 'f' : 'fd',
  })),
};

function decide({ disk = {}, table = gptUpTo(8 * GIB), old = {}, volumes = [], health = {}, ...facts } = {}) {
  const target = Object.assign(added, { isHealthy: undefined }, health);
  return planRebuild({
    examination: {
      isUefi: true,
      disks: [kept, target, other],
      volumes: [on(kept, 'vfat', 'esp'), on(kept, MEMBER, 'root'), ...volumes],
    },
    geometry: { a: { sizeBytes: 0, sectorBytes: 512, table }, n: { sizeBytes: 8 * GIB, sectorBytes: 512, ...disk } },
    kept: ['a'],
    lost: [{ wwn: 'b', sizeBytes: 8 * GIB, ...old }],
    replacements: ['n'],
    layout: LAYOUT,
    canWatchNode: true,
    ...facts,
  });
}

test.each([
  [{ disk: { sizeBytes: 8 * GIB - 512 } }, `n has ${8 * GIB - 512} bytes, and needs ${8 * GIB}`],
  [{ table: gptUpTo(16 * GIB), old: { sizeBytes: undefined } }, `needs ${16 * GIB}`],
  [{ disk: { sectorBytes: 4096 } }, 'n has sectors of 4096 bytes, and the others of 512'],
  [{ health: { isHealthy: false } }, 'SMART reports a failure for n'],
  [{ volumes: [on(added)] }, 'n holds a partition or volume with unknown contents'],
  [{ volumes: [on(added)], old: { replacedBy: 'n', isGivenUp: true } }, 'n holds a partition or volume with unknown'],
  [{ volumes: [on(added, 'ext4', 'x')], old: { replacedBy: 'n' } }, 'n holds data of type ext4'],
  [{ volumes: [on(added, MEMBER, 'x')], old: { replacedBy: 'n' } }, 'n holds a RAID array'],
  [{ volumes: [on(kept, MEMBER, 'x', [kept, other])] }, 'its arrays extend to d already'],
  [{ replacements: ['d', 'n'] }, 'any of d, n may be meant'],
  [{ table: { label: 'gpt' } }, 'no array in a partition'],
])('case %# is refused', (facts, problem) => {
  expect(decide(facts)).toEqual({ problems: [expect.stringContaining(problem)] });
});

test('what an interrupted rebuild has left is ours only by its stored intent', () => {
  const volumes = [on(added), on(added, 'vfat', 'esp'), on(added, MEMBER, 'root')];
  expect(decide({ volumes, old: { replacedBy: 'n' } }).plan?.added).toMatchObject([{ wwn: 'n', replaces: 'b' }]);
  expect(decide({ volumes }).plan).toBeUndefined();
});

test('a larger disk gets the same table, and one as small as the lost member gets a shorter last partition', () => {
  const { table } = decide().plan.added[0];
  expect(table).toContain(`part3 : start=12288, size=${(8 * GIB) / 512 - 33 - 12_288}, type=${RAID}`);
  expect(decide({ disk: { sizeBytes: 16 * GIB } }).plan.added[0].table).toBe(table);
  expect(decide({ table: gptUpTo(16 * GIB) }).plan.added[0].table).toBe(table);
});

test.each([
  ['/boot and the ESP', {}, [1, 2]],
  [
    'swap, and the root that holds /boot',
    { layout: ['PART swap swap 1G', 'PART / ext4 9G', 'PART /srv xfs all'] },
    [1, 2],
  ],
  [
    'a volume group with nothing mounted',
    { layout: ['PART / ext4 9G', 'PART /boot ext4 1G', 'PART lvm vg0 all'] },
    [2, 3],
  ],
  [
    'no logical partition that is mounted',
    { table: MBR, layout: ['PART swap swap 1G', ...LAYOUT.slice(1), 'PART lvm vg0 all', 'LV vg0 var /var xfs 1G'] },
    [1, 2, 4],
  ],
  ['all, if /boot is not found', { layout: ['PART btrfs.1 btrfs all', 'SUBVOL btrfs.1 @ /'] }, [1, 2, 3]],
  ['all, if the node cannot be watched', { canWatchNode: false }, [1, 2, 3]],
])('rescue waits for %s', (_what, facts, partitions) => {
  expect(decide(facts).plan.awaitedPartitions).toEqual(partitions);
});

test("the boot code is copied, and never a partition table's bytes", () => {
  expect(decide().plan).toMatchObject({
    loaderPartitions: [1],
    loaderRanges: [
      [446, 1],
      [0, 440],
    ],
  });
  expect(decide({ table: MBR }).plan).toMatchObject({
    loaderPartitions: [],
    loaderRanges: [
      [512, 2047 * 512],
      [0, 440],
    ],
  });
});
