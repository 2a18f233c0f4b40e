import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { obstacleOn } from '../../../domain/install/disk-contents.ts';
import { configurationFor } from '../../../domain/install/installimage.ts';
import { examineDisks, wipeDisks } from '../../../hetzner/disks.ts';
import { readHardware } from '../../../hetzner/hardware.ts';
import { commandJob, imageCommandJob } from '../../../hetzner/host-commands.ts';
import { readJob, startJob } from '../../../hetzner/host-jobs.ts';
import { installJob } from '../../../hetzner/installed-system.ts';
import { MARKER_PATH } from '../../../hetzner/node-marker.ts';
import { renderScript, type Script } from '../../../hetzner/ssh.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { DedicatedServer } from '../../harness/dedicated/server.ts';
import { INSTALL_IMAGE } from '../../harness/manifests.ts';
import { until } from '../../harness/until.ts';

// The scripts by themselves, in a confined rescue system. Users' text passes through up to three, one inside the other.

const RUNS = { seed: 1697, numRuns: 8, endOnFailure: true };
const anyText = fc.string({
  unit: fc.constantFrom(
    ...' \t\n\'"`\\;%*!ü\u0001\u007f'.split(''),
    "'\\''",
    '$(reboot)',
    '$HOME',
    '\nEOF\n',
    '\n}\n',
    '%s',
    '-n',
  ),
  minLength: 20,
  maxLength: 60,
});

const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-quoting-'));
const server = new DedicatedServer(
  { number: 1001, ipv4: '127.0.0.1', ipv6Net: '2001:db8::', armedWith: [] },
  folder,
  0,
);
const { wwn } = server.hardware.disks[0];
const DATA_DISKS = {
  [server.hardware.disks[1].wwn]: { signature: 'LVM2_member:vg0/data xfs', 'root/PG_VERSION': '17' },
  '0x5000c5000000000a': { signature: 'LVM2_member' },
  '0x5000c5000000000b': { signature: 'linux_raid_member:data ext4', 'root/backup': 'all of it' },
};
for (const [index, [dataWwn, contents]] of Object.entries(DATA_DISKS).entries()) {
  server.hardware.disks[index + 1] = { wwn: dataWwn, model: 'Exos', sizeGB: 16_000 };
  writeTree(server.disk(dataWwn), contents);
}

beforeAll(() => {
  server.powerCycle();
  return until('the rescue system', () => server.system?.daemon);
});
afterAll(async () => {
  await server.powerOff();
  rmSync(folder, { recursive: true, maxRetries: 5 });
});

async function shell(script: Script, { system } = server) {
  const { stdin, stdout, stderr, exitCode } = system.confinement.start('bash -s');
  stdin.end(renderScript(script));
  const [output, errors, code] = await Promise.all([readAll(stdout), readAll(stderr), exitCode]);
  return { stdout: output, stderr: errors, exitCode: code };
}

const configuration = configurationFor({ ...INSTALL_IMAGE, swraid: 0, swraidLevel: 1 }, 'bm-worker');

async function failureOf(script: Script) {
  await startJob(shell, 'job', script);
  await until('the job', async () => !(await readJob(shell, 'job')).isRunning);
  return (await readJob(shell, 'job')).failure;
}

async function runJob(script: Script) {
  expect(await failureOf(script)).toBeUndefined();
  expect(server.history).toEqual(['boot rescue']);
}

const marker = { node: 'bm-worker', machine: 'default/worker', bootstrapDataSha256: '' };
const NO_TEXTS = {
  marker,
  authorizedKeys: [],
  postInstallScript: 'apt-get install cloud-init',
  userData: '',
  metaData: {},
};
const NO_ARGUMENTS = { imageURL: '', bootstrapData: '', hostName: '', environment: {} };
const ON_LVM = `PART /boot/efi esp 256M\nPART /boot ext4 1G\nPART lvm vg0 all\nLV vg0 root / ext4 all\nHOSTNAME a\nSWRAID 0\nIMAGE ${INSTALL_IMAGE.image.path}\n`;
const WIPE_EVERYTHING = 'for disk in $(lsblk -dnpo NAME); do wipefs --all $disk; done; echo IMAGE_URL_DONE';
const commandOnRootDisk = (text: string) =>
  imageCommandJob({
    ...NO_ARGUMENTS,
    program: Buffer.from(`#!/bin/bash\n${text}`),
    disks: { wwns: [wwn], passAs: 'short' },
  });
const dataDisks = () => Object.keys(DATA_DISKS).map((disk) => [server.contentsOf(disk), server.writesTo(disk)]);

test.each([
  ['installimage', () => installJob({ wwns: [wwn], configuration: ON_LVM, ...NO_TEXTS })],
  ['an image command', () => commandOnRootDisk(WIPE_EVERYTHING)],
])('%s cannot reach a disk that is not selected, and the next inspection sees it again', async (_title, job) => {
  const before = dataDisks();

  await runJob(job());
  await runJob(job());

  expect(dataDisks()).toEqual(before);
  expect((await readHardware(shell)).storage).toHaveLength(4);
});

test('disks that a killed install has hidden are there for the next script', async () => {
  expect(await failureOf(commandOnRootDisk('kill -9 $(cut -d" " -f4 /proc/$PPID/stat) $PPID'))).toBeDefined();

  expect((await readHardware(shell)).storage).toHaveLength(4);
});

test("a failed step is explained by installimage's debug log", async () => {
  writeTree(server.system.root, { 'root/Debian-12-amd64-cut.tar': 'not an archive' });
  const broken = configuration.replace(INSTALL_IMAGE.image.path, '/root/Debian-12-amd64-cut.tar');

  const { message } = await failureOf(installJob({ wwns: [wwn], configuration: broken, ...NO_TEXTS }));

  expect(message).toMatch(/^# Extracting image \(local\)\ntar: This does not look like a tar archive\n.*errors$/);
});

test('bootstrap data, meta-data, the key and postInstallScript reach the disk byte for byte', () => {
  const property = fc.asyncProperty(anyText, async (text) => {
    const postInstallScript = `apt-get install cloud-init; cp "$0" /etc/script; exit\n${text}`;
    const texts = { marker, authorizedKeys: [text], postInstallScript, userData: text, metaData: { text } };

    await runJob(installJob({ wwns: [wwn], configuration, ...texts }));

    const written = (path: string) => readText(server.disk(wwn), 'root', path);
    expect(written('var/lib/cloud/seed/nocloud-net/user-data')).toBe(text);
    expect(JSON.parse(written('var/lib/cloud/seed/nocloud-net/meta-data'))).toEqual({ text });
    expect(written('root/.ssh/authorized_keys')).toBe(`${text}\n`);
    expect(written('etc/script')).toBe(`${postInstallScript}\n`);
  });
  return fc.assert(property, RUNS);
});

test("an image command's arguments and environment arrive byte for byte", () => {
  const program = Buffer.from('#!/bin/bash\nprintf "%s\\0" "$1" "$TOKEN" >got; cat "$2" >>got; echo IMAGE_URL_DONE');
  const property = fc.asyncProperty(anyText, async (text) => {
    const texts = { imageURL: text, bootstrapData: text, environment: { TOKEN: text } };

    await runJob(
      imageCommandJob({ program, hostName: 'bm-worker', disks: { wwns: [wwn], passAs: 'short' }, ...texts }),
    );

    expect(readText(server.system.root, 'root/got').split('\0')).toEqual([text, text, text]);
  });
  return fc.assert(property, RUNS);
});

test('if one of its disks has gone since the inspection, no script writes to any', async () => {
  const [wwns, before] = [[wwn, '0xdeadbeef'], server.writesTo(wwn)];
  const program = Buffer.from('#!/bin/bash\nwipefs --all /dev/sda');
  const notFound = { reason: 'DiskNotFound', message: expect.stringContaining('0xdeadbeef') };

  expect(await failureOf(installJob({ wwns, configuration, ...NO_TEXTS }))).toMatchObject(notFound);
  expect(await failureOf(imageCommandJob({ ...NO_ARGUMENTS, program, disks: { wwns, passAs: 'wwn' } }))).toMatchObject(
    notFound,
  );
  await expect(wipeDisks(shell, wwns)).rejects.toMatchObject(notFound);
  expect(server.writesTo(wwn)).toEqual(before);
});

test("a program's output, however long or like our own, does not hide its failure", async () => {
  const program = (text: string) => Buffer.from(`#!/bin/bash\n${text}; exit 3`);
  const command = { ...NO_ARGUMENTS, disks: { names: [] } };

  expect(await failureOf(commandJob(program('echo @@ state; echo 0')))).toMatchObject({ reason: 'ScriptFailed' });
  const verbose = imageCommandJob({ ...command, program: program('printf %02000000d 0') });
  expect(await failureOf(verbose)).toMatchObject({ reason: 'ImageCommandFailed' });
});

const DELIVERED = {
  signature: 'linux_raid_member:2 ext4\nlinux_raid_member:1 ext3\nlinux_raid_member:0 swap\nvfat\n\n',
  'root/etc/os-release': 'ID=debian',
  'root/installimage.conf': 'PART /boot/efi esp 256M\nPART swap swap 4G\nPART /boot ext3 1024M\nPART / ext4 all\n',
};
const OURS = { ...DELIVERED, signature: 'LVM2_member:vg0/root ext4', 'root/installimage.conf': ON_LVM };
const HALF_WRITTEN = { signature: 'LVM2_member:vg0/root ext4', 'root/etc/os-release': 'ID=debian' };
const BEGUN = { layout: ON_LVM.split('\n').slice(0, 4), hasOurMarker: (system) => system.marker?.node === marker.node };
const plus = (disk, partition: string) => ({ ...disk, signature: `${disk.signature.trimEnd()}\n${partition}` });

test.concurrent.each(
  [
    ['the system that Hetzner delivers', [DELIVERED, DELIVERED], undefined, undefined],
    [
      'an install on LVM, beside a data disk whose group has its name',
      [OURS, { signature: 'LVM2_member:vg0/root/2 xfs' }],
    ],
    ['an install that has an extended and a BIOS boot partition', [plus(DELIVERED, 'extended\nbios-boot')]],
    ['a Ceph OSD', [{ signature: 'LVM2_member:ceph/osd ceph_bluestore' }], 'the LVM volume group ceph, Ceph BlueStore'],
    ['ZFS', [{ signature: 'zfs_member\n\n' }], 'a ZFS pool'],
    ["a stranger's array", [{ signature: 'linux_raid_member:a xfs' }], 'a RAID array, data of type xfs'],
    ['an unknown partition', [{ signature: '\n' }], 'a partition or volume with unknown contents'],
    [
      'a system that installimage did not write',
      [{ signature: 'ext4', 'root/etc/os-release': '' }],
      'data of type ext4',
    ],
    ['an install with a file system added', [plus(DELIVERED, 'ext4')], 'data of type ext4'],
    ['an install with a volume added', [plus(OURS, 'LVM2_member:vg0/pvc')], 'the LVM volume group vg0'],
    [
      'an install whose group has grown on to a data disk',
      [OURS, { signature: 'LVM2_member:vg0' }],
      `the LVM volume group vg0, shared with ${server.hardware.disks[1].wwn}`,
    ],
    ['our install, cut short while it was empty', [{ signature: 'LVM2_member:vg0/root ext4' }], undefined, BEGUN],
    [
      'our install, cut short with its marker',
      [{ ...HALF_WRITTEN, [`root${MARKER_PATH}`]: JSON.stringify(marker) }],
      undefined,
      BEGUN,
    ],
    ["CAPH's install, cut short", [{ ...HALF_WRITTEN, 'last-mount': '/installimage.a/hdd' }], undefined, BEGUN],
    ['files where the record has our install', [HALF_WRITTEN], 'the LVM volume group vg0, data of type ext4', BEGUN],
  ].map(([title, contents, obstacle, begun]) => ({ title, contents, obstacle, begun })),
)('a chosen disk with $title is read without a write, and holds: $obstacle', async ({ contents, obstacle, begun }) => {
  const other = new DedicatedServer({ ...server.listing, armedWith: [] }, mkdtempSync(join(folder, 'other-')), 0);
  const wwns = other.hardware.disks.map((disk) => disk.wwn);
  for (const [index, tree] of contents.entries()) writeTree(other.disk(wwns[index]), tree);
  other.powerCycle();
  await until('the rescue system', () => other.system?.daemon);

  const { disks, volumes } = await examineDisks((script) => shell(script, other)).finally(() => other.powerOff());

  expect(obstacleOn(disks[0], volumes, [disks[0]], begun)?.description).toBe(
    obstacle && `${wwn} holds ${obstacle as string}`,
  );
  expect(wwns.flatMap((disk) => other.writesTo(disk))).toEqual([]);
});
