import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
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
import { stockImage } from '../../harness/dedicated/images.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { INSTALL_IMAGE, JOIN_TOKEN } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const REGISTRY_LOGIN = 'builder:opensesame';
const NAME = 'Ubuntu-2404-noble-amd64-custom';
const DIGEST = createHash('sha256').update(stockImage()).digest('hex');
const [INSTALLED, UNTOUCHED] = [['wiped', 'installed'], []];

const commands = mkdtempSync(join(tmpdir(), 'capi-hetzner-commands-'));
writeTree(commands, {
  'check-memory.sh': '#!/bin/bash\nif [[ -e /root/bad-memory ]]; then echo "DIMM A2 has errors"; exit 3; fi\n',
  'write-image.sh': `#!/bin/bash
    disk=/sandbox/disks/sda
    printf '%s\\n' "$@" "$OCI_REGISTRY_AUTH_TOKEN" "$VSWITCH_INTERFACE" >$disk/arguments
    cp "$2" $disk/bootstrap
    echo '{"message": "half written"}' >/root/output.json
    while [[ -e /sandbox/controls/hold-installer ]]; do sleep 0.1; done
    echo installed >>$disk/history
    echo IMAGE_URL_DONE`,
  'write-opaque.sh': '#!/bin/bash\necho crypto_LUKS >/sandbox/disks/sda/signature; echo IMAGE_URL_DONE',
  'blab.sh': '#!/bin/bash\ncat "$2"; echo "no such image: $1 for $OCI_REGISTRY_AUTH_TOKEN"; echo "@@ state"; echo 0',
});
afterAll(() => rmSync(commands, { recursive: true }));

const sandbox = useSandbox({
  operator: {
    flags: [`--command-folder=${commands}`, `--pre-provision-command=${join(commands, 'check-memory.sh')}`],
    env: {
      OCI_REGISTRY_AUTH_TOKEN: `${REGISTRY_LOGIN}\n`,
      OCI_REGISTRY_HOSTS: 'registry.example.com,auth.example.com',
    },
  },
});

const withImage = (image: object, fields: object = {}) => ({ installImage: { ...INSTALL_IMAGE, image, ...fields } });
const withCommand = (imageURLCommand: string, url: string, fields: object = {}) =>
  withImage({ url }, { imageURLCommand, postInstallScript: '', ...fields });
const untilMachineSays = ({ kube }: HostFixture, reason: string) =>
  kube.untilReason(HetznerBareMetalMachine, 'worker', reason);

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
])('%s sets the host aside, until that disk may be wiped', async (reason, index, contents) => {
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
  await fixture.order(withImage(INSTALL_IMAGE.image, { partitions, logicalVolumeDefinitions }));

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

test.concurrent("an old record does not vouch for a stranger's data, with an image command either", async () => {
  const fixture = await HostFixture.set(sandbox);
  writeTree(fixture.server.disk(fixture.disks[0]), { signature: 'crypto_LUKS' });
  await fixture.patchHost({ status: { hetznerClusterRef: '', installedDisks: [fixture.disks[0]] } });
  await fixture.order(withCommand('write-image.sh', OCI_IMAGE.url));

  expect((await fixture.untilHostSays('DataOnTargetDisk')).message).toContain(
    `${fixture.disks[0]} holds a LUKS container`,
  );
  await fixture.deleteMachine();
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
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
  expect(fixture.diskWrites).toEqual([['wiped', ...INSTALLED], UNTOUCHED]);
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

test.concurrent("the host's own earlier node needs no word once its failed clean-up has been lifted", async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision();
  await fixture.kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await fixture.deleteMachine();
  await fixture.untilHostSays('CleanUpFailed');

  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.provision({}, 'next');
  expect(fixture.diskWrites).toEqual([[...INSTALLED, ...INSTALLED], UNTOUCHED]);
});

test.concurrent('a failing disk sets the host aside; ignore-check-disk makes that a warning', async () => {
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

test.concurrent('a failing pre-provision command sets the host aside with its words, before any write', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.rescueFiles['root/bad-memory'] = '';
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.order();

  expect((await fixture.untilHostSays('PreProvisionCommandFailed')).message).toContain('3: DIMM A2 has errors');
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});

test.concurrent('an image is downloaded by URL and checked against its sha256', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish({ 'images.example.com/node.tar.zst': stockImage() });
  const url = 'https://images.example.com/node.tar.zst?signature=a"b\\c$(reboot)';

  await fixture.provision(withImage({ url, name: NAME, sha256: DIGEST.toUpperCase() }));

  expect(readText(fixture.server.system.root, 'installimage.conf')).toContain(`IMAGE /root/images/${NAME}.tar.zst\n`);
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

/** A registry that wants a token, which it gives for the login. */
function registry(blob: Buffer | string, login = REGISTRY_LOGIN) {
  const guard = 'Bearer pull-token\nBearer realm="https://auth.example.com/token",scope="repository:team/node:pull"';
  const repository = 'registry.example.com/v2/team/node';
  return {
    'auth.example.com/token': JSON.stringify({ access_token: 'pull-token' }),
    'auth.example.com/token.guard': `Basic ${Buffer.from(login).toString('base64')}\nBasic`,
    [`${repository}/manifests/v1`]: JSON.stringify({ layers: [{ digest: `sha256:${DIGEST}` }] }),
    [`${repository}/manifests/v1.guard`]: guard,
    [`${repository}/blobs/sha256:${DIGEST}`]: blob,
    [`${repository}/blobs/sha256:${DIGEST}.guard`]: guard,
  };
}
const OCI_IMAGE = { url: 'oci://registry.example.com/team/node:v1', name: NAME };

test.concurrent('an oci:// image is pulled with the registry login, and checked against its sha256', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish(registry(stockImage()));

  await fixture.provision(withImage({ ...OCI_IMAGE, sha256: DIGEST }));

  expect(readText(fixture.server.system.root, 'installimage.conf')).toContain(`IMAGE /root/images/${NAME}.tar.gz\n`);
});

const WEB_IMAGE = { url: 'https://images.example.com/node.tar.gz', name: NAME };
const OTHER_DIGEST = '0'.repeat(64);

test.concurrent.each([
  ['a missing download', WEB_IMAGE, {}, 'ImageDownloadFailed', '404'],
  [
    'a download with another digest',
    { ...WEB_IMAGE, sha256: DIGEST },
    { 'images.example.com/node.tar.gz': 'other' },
    'ImageDigestMismatch',
    `not ${DIGEST}`,
  ],
  ['a path with another digest', { ...INSTALL_IMAGE.image, sha256: OTHER_DIGEST }, {}, 'ImageDigestMismatch', DIGEST],
  ['a layer that is not what its manifest says', OCI_IMAGE, registry('other'), 'ImageDigestMismatch', `not ${DIGEST}`],
  [
    'a refused registry login',
    OCI_IMAGE,
    registry('', 'other:login'),
    'ImageDownloadFailed',
    'OCI_REGISTRY_AUTH_TOKEN',
  ],
])('%s touches no disk, and does not blame the host', async (_title, image, published, reason, cause) => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.publish(published);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.order(withImage(image));

  expect((await untilMachineSays(fixture, reason)).message).toContain(cause);
  expect(fixture.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
  expect((await fixture.hostState()).errorCount).toBe(0);
});

test.concurrent('a wipe that is requested happens with an image command too, which gets its arguments as text', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { server, disks } = fixture;
  const url = "oci://registry.example.com/node:'v1'$(reboot)";
  const release = server.holdInstaller();
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await fixture.order(withCommand('write-image.sh', url));
  await until('its progress', async () =>
    (await fixture.untilHostSays('Installing')).message.endsWith(': half written'),
  );
  release();

  await fixture.untilRunning();
  const lines = readText(server.disk(disks[0]), 'arguments').split('\n');
  expect(lines.slice(0, 5)).toEqual([url, '/root/bootstrap.data', 'bm-worker', 'sda', REGISTRY_LOGIN]);
  expect(JSON.parse(lines[5])).toMatchObject({ vlanID: 4010, address: '10.0.16.2/24', mtu: 1400 });
  expect(readText(server.disk(disks[0]), 'bootstrap')).toContain(JOIN_TOKEN);
  expect(fixture.diskWrites).toEqual([['installed'], ['wiped']]);
  expect((await fixture.hostState()).hostKeys).toBeUndefined();
  await until('the reboot', () => fixture.boots.includes('reboot'));
});

test.concurrent('deviceStringType: wwn hands an image command the WWN', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision(withCommand('write-image.sh', OCI_IMAGE.url, { deviceStringType: 'wwn' }));

  expect(readText(fixture.server.disk(fixture.disks[0]), 'arguments').split('\n')[3]).toBe(fixture.disks[0]);
});

test.concurrent('a system that an image command wrote, and that cannot be read, is known to its clean-up', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision(withCommand('write-opaque.sh', OCI_IMAGE.url));
  await fixture.deleteMachine();

  expect(fixture.diskWrites).toEqual([['wiped'], UNTOUCHED]);
  await fixture.untilHostSays('Available');
});

test.concurrent('an image command that does not finish fails the machine, and its output loses its secrets', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order(withCommand('blab.sh', 'https://user:letmein@images.example.com/node.raw'));

  const { message } = await untilMachineSays(fixture, 'ImageCommandFailed');
  expect(message).toContain('--token [redacted] no such image: https://user:[redacted]@images.example.com/node.raw');
  expect(message).not.toContain('opensesame');
});

test.concurrent('an image command that is not there is named before any write', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order(withCommand('missing.sh', OCI_IMAGE.url));

  expect((await untilMachineSays(fixture, 'CommandNotFound')).message).toContain(join(commands, 'missing.sh'));
  expect((await fixture.hostState()).isClean).toBeUndefined();
});
