import { expect, test } from '@jest/globals';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import {
  ABANDON_ANNOTATION,
  IGNORE_CHECK_DISK_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../../api/names.ts';
import { MARKER_PATH } from '../../../hetzner/node-marker.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { serialOf } from '../../harness/dedicated/hardware.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { INSTALL_IMAGE } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const [INSTALLED, UNTOUCHED] = [['wiped', 'installed'], []];

const sandbox = useSandbox();

test.concurrent('an ambiguous rule writes nothing; a narrower one picks the disk', async () => {
  const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 400 } }) });
  fixture.server.hardware.disks[0].isRotational = true;
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.order();

  expect((await fixture.untilHostSays('RootDeviceHintsInvalid')).message).toContain('and selects 2');
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, null);
  await fixture.patchHost({ rootDeviceHints: { rotational: false } });
  await fixture.untilRunning();
  expect(fixture.diskWrites).toEqual([UNTOUCHED, INSTALLED]);
});

test.concurrent('a wipe annotation that names an unknown disk wipes none; "all" wipes each once', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, `${fixture.disks[1]} 0xdeadbeef`);
  await fixture.order();
  expect((await fixture.untilHostSays('WipeDiskFailed')).message).toContain(fixture.disks.join(' '));
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'All\n');
  await fixture.untilRunning();
  await fixture.untilAnnotationGoes(WIPE_DISK_ANNOTATION);
  expect(fixture.diskWrites).toEqual([['wiped', ...INSTALLED], ['wiped']]);
});

test.concurrent.each([
  ['LVMOnTargetDisk', 0, { signature: 'LVM2_member' }],
  ['DataOnTargetDisk', 0, { signature: 'ceph_bluestore' }],
  ['LinuxOnOtherDiskFound', 1, { signature: 'ext4', 'root/etc/os-release': 'ID=debian' }],
])('%s quarantines the host, until that disk may be wiped', async (reason, index, contents) => {
  const fixture = await HostFixture.set(sandbox);
  const wwn = fixture.disks[index];
  writeTree(fixture.server.disk(wwn), contents);
  await fixture.order();
  expect((await fixture.untilHostSays(reason)).message).toContain(`${WIPE_DISK_ANNOTATION}="${wwn}"`);
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, wwn.toUpperCase());
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilRunning();
  expect(fixture.diskWrites.flat().sort()).toEqual(['installed', 'wiped', 'wiped']);
});

test.concurrent("a data disk's volume group with the name of the new one stops the install", async () => {
  const fixture = await HostFixture.set(sandbox);
  writeTree(fixture.server.disk(fixture.disks[1]), { signature: 'LVM2_member:vg0/data xfs' });
  const partitions = [
    INSTALL_IMAGE.partitions[0],
    { mount: '/', fileSystem: 'ext4', size: '50G' },
    { mount: 'lvm', fileSystem: 'vg0', size: 'all' },
  ];
  const logicalVolumeDefinitions = [{ vg: 'vg0', name: 'data', mount: '/var', filesystem: 'xfs', size: 'all' }];
  await fixture.order({ installImage: { ...INSTALL_IMAGE, partitions, logicalVolumeDefinitions } });

  expect((await fixture.untilHostSays('VolumeGroupNameTaken')).message).toContain(`vg0 on ${fixture.disks[1]}`);
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});

test.concurrent.each([
  ['another machine', 'other', {}],
  ["another cluster's machine of the same name", 'worker', {}],
  ['a node with no marker and other host keys', undefined, { hostKeys: ['ours'], installMark: null }],
])('a clean-up spares a disk that has since been installed for %s', async (_title, name, record) => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { namespace } = fixture.tenant;
  const installMark = { node: 'bm-worker', machine: `${namespace}/worker`, bootstrapDataSha256: 'ours' };
  const marker = { ...installMark, machine: `${namespace}/${name}`, bootstrapDataSha256: 'theirs' };
  if (name) writeTree(fixture.server.disk(fixture.disks[0]), { [`root${MARKER_PATH}`]: JSON.stringify(marker) });
  await fixture.patchHost({ status: { installMark, ...record } });

  await fixture.deleteMachine();

  expect(await fixture.hostState()).toMatchObject({
    errorReason: 'CleanUpFailed',
    errorMessage: expect.stringContaining('serves another node'),
  });
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
  await until('the node again', () => fixture.server.system?.kind === 'installed');
});

const ZERO_WWN = '0x0000000000000000';

test.concurrent('"all" wipes disks with no WWN or the same one, and a shared WWN wipes none', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  const odd = [ZERO_WWN, ZERO_WWN, ''].map((reportedWwn, index) => ({
    ...server.hardware.disks[1],
    wwn: `0x500000000000000${index}`,
    reportedWwn,
  }));
  server.hardware.disks.splice(1, 1, ...odd);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, ZERO_WWN);
  await fixture.order();
  const serials = odd.map(({ wwn }) => serialOf(wwn).toLowerCase());
  expect((await fixture.untilHostSays('WipeDiskFailed')).message).toContain(serials.join(' '));

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.untilRunning();
  expect(odd.map(({ wwn }) => server.writesTo(wwn))).toEqual([['wiped'], ['wiped'], ['wiped']]);
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

test.concurrent("another cluster's node is booted again unchanged, until its disk may be wiped", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server, disks } = fixture;
  const marker = { node: 'bm-worker', machine: `${fixture.tenant.namespace}/worker`, bootstrapDataSha256: 'other' };
  writeTree(server.disk(disks[0]), { [`root${MARKER_PATH}`]: JSON.stringify(marker) });
  server.bootForeignSystem('');
  await until('the node', () => server.system?.daemon);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await fixture.order();

  const { message } = await fixture.untilHostSays('ServesAnotherCluster');
  expect(message).toContain(`the node bm-worker of the machine ${marker.machine}`);
  expect(message).toContain(`${WIPE_DISK_ANNOTATION}="${disks[1]} ${disks[0]}"`);
  await until('the node again', () => server.system?.kind === 'installed');
  await fixture.deleteMachine();
  expect(fixture.boots).toEqual(['boot installed', 'reset sw', 'boot rescue', 'reboot', 'boot installed']);
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[0]);
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.provision({}, 'next');
  // The second wipe begins the clearing of that node's remains.
  expect(fixture.diskWrites).toEqual([['wiped', 'wiped', ...INSTALLED], UNTOUCHED]);
});

test.concurrent('an install that is cut short is done again, and one that has joined meanwhile is kept', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  const release = server.holdInstaller('extracted');
  const cutPower = () => {
    server.listing.armedWith = server.listing.lastRescue.keys;
    server.powerCycle();
  };
  await fixture.order();
  await until('the installer', () => server.isInstallerHeld);
  cutPower();
  await fixture.kube.untilEvent('RescueSystemLost');
  await until('the second installer', () => server.isInstallerHeld);
  await fixture.untilHostSays('Installing');

  // The operator misses the end of the install, and the first boot.
  server.system.daemon.close();
  release();
  await until('the install', () => readText(server.system.root, 'root/capi-hetzner/install/exit-code'));
  server.powerCycle();

  await fixture.untilRunning();
  expect(fixture.diskWrites).toEqual([['wiped', ...INSTALLED], UNTOUCHED]);
});

test.concurrent("the host's own earlier node needs no confirmation once the error of its failed clean-up is cleared", async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision();
  await fixture.kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await fixture.deleteMachine();
  await fixture.untilHostSays('CleanUpFailed');

  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.provision({}, 'next');
  expect(fixture.diskWrites).toEqual([[...INSTALLED, ...INSTALLED], UNTOUCHED]);
});

test.concurrent('a failing disk quarantines the host; ignore-check-disk makes that a warning', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.hardware.disks[0].isFailing = true;
  await fixture.order();
  expect((await fixture.untilHostSays('CheckDiskFailed')).message).toContain(fixture.disks[0]);
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await fixture.annotateHost(IGNORE_CHECK_DISK_ANNOTATION);
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilRunning();
  await fixture.kube.untilEvent('PermanentErrorWasRemoved');
});

test.concurrent("skipCheckDisk skips SMART, a data disk is left alone, and the layout is the machine's", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server, disks } = fixture;
  server.hardware.disks[0].isFailing = true;
  writeTree(server.disk(disks[1]), { signature: 'LVM2_member:data/postgres xfs', 'root/postgres/PG_VERSION': '17' });
  const partitions = [
    INSTALL_IMAGE.partitions[0],
    { mount: '/boot', fileSystem: 'ext4', size: '1G' },
    { mount: 'btrfs.1', fileSystem: 'btrfs', size: '50G' },
    { mount: 'lvm', fileSystem: 'vg0', size: 'all' },
  ];
  const logicalVolumeDefinitions = [{ vg: 'vg0', name: 'root', mount: '/', filesystem: 'ext4', size: '10G' }];
  const btrfsDefinitions = [{ volume: 'btrfs.1', subvolume: '@home', mount: '/home' }];
  const installImage = { ...INSTALL_IMAGE, partitions, logicalVolumeDefinitions, btrfsDefinitions };

  await fixture.provision({ skipCheckDisk: true, installImage });

  const configuration = readText(server.system.root, 'installimage.conf');
  expect(configuration).toContain('PART lvm vg0 all\nLV vg0 root / ext4 10G\nSUBVOL btrfs.1 @home /home\n');
  const marker = JSON.parse(readText(server.system.root, MARKER_PATH));
  expect([marker.node, marker]).toEqual(['bm-worker', (await fixture.hostState()).installMark]);
  await fixture.deleteMachine();
  expect(readText(server.system.root, MARKER_PATH)).toBeUndefined();
  // The LVM volume is ours, so it does not stop the next install.
  await fixture.provision({ skipCheckDisk: true }, 'next');
  expect(fixture.diskWrites).toEqual([[...INSTALLED, ...INSTALLED], UNTOUCHED]);
});
