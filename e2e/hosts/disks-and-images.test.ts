import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import {
  ABANDON_ANNOTATION,
  IGNORE_CHECK_DISK_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../api/names.ts';
import { MARK_PATH } from '../../hetzner/node-mark.ts';
import { readText, writeTree } from '../sandbox/dedicated/files.ts';
import { serialOf } from '../sandbox/dedicated/hardware.ts';
import { stockImage } from '../sandbox/dedicated/images.ts';
import { INSTALL_IMAGE, JOIN_TOKEN } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { Scene } from './scene.ts';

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
const untilMachineSays = ({ kube }: Scene, reason: string) =>
  kube.untilReason(HetznerBareMetalMachine, 'worker', reason);

test.concurrent('an ambiguous rule writes nothing; a narrower one picks the disk', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 400 } }) });
  scene.server.hardware.disks[0].isRotational = true;
  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await scene.order();

  expect((await scene.untilHostSays('RootDeviceHintsInvalid')).message).toContain('and selects 2');
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await scene.annotateHost(WIPE_DISK_ANNOTATION, null);
  await scene.patchHost({ rootDeviceHints: { rotational: false } });
  await scene.untilRunning();
  expect(scene.diskWrites).toEqual([UNTOUCHED, INSTALLED]);
});

test.concurrent('a wipe annotation that names an unknown disk wipes none; "all" wipes each once', async () => {
  const scene = await Scene.set(sandbox);
  await scene.annotateHost(WIPE_DISK_ANNOTATION, `${scene.disks[1]} 0xdeadbeef`);
  await scene.order();
  expect((await scene.untilHostSays('WipeDiskFailed')).message).toContain(scene.disks.join(' '));
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'All\n');
  await scene.untilRunning();
  await scene.untilAnnotationGoes(WIPE_DISK_ANNOTATION);
  expect(scene.diskWrites).toEqual([['wiped', ...INSTALLED], ['wiped']]);
});

test.concurrent.each([
  ['LVMOnTargetDisk', 0, { signature: 'LVM2_member' }],
  ['DataOnTargetDisk', 0, { signature: 'ceph_bluestore' }],
  ['LinuxOnOtherDiskFound', 1, { signature: 'ext4', 'root/etc/os-release': 'ID=debian' }],
])('%s sets the host aside, until that disk may be wiped', async (reason, index, contents) => {
  const scene = await Scene.set(sandbox);
  const wwn = scene.disks[index];
  writeTree(scene.server.disk(wwn), contents);
  await scene.order();
  expect((await scene.untilHostSays(reason)).message).toContain(`${WIPE_DISK_ANNOTATION}="${wwn}"`);
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await scene.annotateHost(WIPE_DISK_ANNOTATION, wwn.toUpperCase());
  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.untilRunning();
  expect(scene.diskWrites.flat().sort()).toEqual(['installed', 'wiped', 'wiped']);
});

test.concurrent("a data disk's volume group with the name of the new one stops the install", async () => {
  const scene = await Scene.set(sandbox);
  writeTree(scene.server.disk(scene.disks[1]), { signature: 'LVM2_member:vg0/data xfs' });
  const partitions = [
    INSTALL_IMAGE.partitions[0],
    { mount: '/', fileSystem: 'ext4', size: '50G' },
    { mount: 'lvm', fileSystem: 'vg0', size: 'all' },
  ];
  const logicalVolumeDefinitions = [{ vg: 'vg0', name: 'data', mount: '/var', filesystem: 'xfs', size: 'all' }];
  await scene.order(withImage(INSTALL_IMAGE.image, { partitions, logicalVolumeDefinitions }));

  expect((await scene.untilHostSays('VolumeGroupNameTaken')).message).toContain(`vg0 on ${scene.disks[1]}`);
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});

test.concurrent.each([
  ['another machine', 'other', {}],
  ["another cluster's machine of the same name", 'worker', {}],
  ['a node with no mark and other host keys', undefined, { hostKeys: ['ours'], installMark: null }],
])('a clean-up spares a disk that has since been installed for %s', async (_title, name, record) => {
  const scene = await Scene.leftByCaph(sandbox);
  const { namespace } = scene.tenant;
  const installMark = { node: 'bm-worker', machine: `${namespace}/worker`, bootstrapDataSha256: 'ours' };
  const mark = { ...installMark, machine: `${namespace}/${name}`, bootstrapDataSha256: 'theirs' };
  if (name) writeTree(scene.server.disk(scene.disks[0]), { [`root${MARK_PATH}`]: JSON.stringify(mark) });
  await scene.patchHost({ status: { installMark, ...record } });

  await scene.deleteMachine();

  expect(await scene.record()).toMatchObject({
    errorReason: 'CleanUpFailed',
    errorMessage: expect.stringContaining('serves another node'),
  });
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
  await until('the node again', () => scene.server.system?.kind === 'installed');
});

const ZERO_WWN = '0x0000000000000000';

test.concurrent('"all" wipes disks with no WWN or the same one, and a shared WWN wipes none', async () => {
  const scene = await Scene.set(sandbox);
  const { server } = scene;
  const odd = [ZERO_WWN, ZERO_WWN, ''].map((reportedWwn, index) => ({
    ...server.hardware.disks[1],
    wwn: `0x500000000000000${index}`,
    reportedWwn,
  }));
  server.hardware.disks.splice(1, 1, ...odd);
  await scene.annotateHost(WIPE_DISK_ANNOTATION, ZERO_WWN);
  await scene.order();
  const serials = odd.map(({ wwn }) => serialOf(wwn).toLowerCase());
  expect((await scene.untilHostSays('WipeDiskFailed')).message).toContain(serials.join(' '));

  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await scene.untilRunning();
  expect(odd.map(({ wwn }) => server.writesTo(wwn))).toEqual([['wiped'], ['wiped'], ['wiped']]);
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

test.concurrent("an old record does not vouch for a stranger's data, with an image command either", async () => {
  const scene = await Scene.set(sandbox);
  writeTree(scene.server.disk(scene.disks[0]), { signature: 'crypto_LUKS' });
  await scene.patchHost({ status: { hetznerClusterRef: '', installedDisks: [scene.disks[0]] } });
  await scene.order(withCommand('write-image.sh', OCI_IMAGE.url));

  expect((await scene.untilHostSays('DataOnTargetDisk')).message).toContain(`${scene.disks[0]} holds a LUKS container`);
  await scene.deleteMachine();
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});

test.concurrent("another cluster's node is booted again unchanged, until its disk may be wiped", async () => {
  const scene = await Scene.set(sandbox);
  const { server, disks } = scene;
  const mark = { node: 'bm-worker', machine: `${scene.tenant.namespace}/worker`, bootstrapDataSha256: 'other' };
  writeTree(server.disk(disks[0]), { [`root${MARK_PATH}`]: JSON.stringify(mark) });
  server.bootForeignSystem('');
  await until('the node', () => server.system?.daemon);
  await scene.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await scene.order();

  const { message } = await scene.untilHostSays('ServesAnotherCluster');
  expect(message).toContain(`the node bm-worker of the machine ${mark.machine}`);
  expect(message).toContain(`${WIPE_DISK_ANNOTATION}="${disks[1]} ${disks[0]}"`);
  await until('the node again', () => server.system?.kind === 'installed');
  await scene.deleteMachine();
  expect(scene.boots).toEqual(['boot installed', 'reset sw', 'boot rescue', 'reboot', 'boot installed']);
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await scene.annotateHost(WIPE_DISK_ANNOTATION, disks[0]);
  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.provision({}, 'next');
  expect(scene.diskWrites).toEqual([['wiped', ...INSTALLED], UNTOUCHED]);
});

test.concurrent('an install that is cut short is done again, and one that has joined meanwhile is kept', async () => {
  const scene = await Scene.set(sandbox);
  const { server } = scene;
  const release = server.holdInstaller('extracted');
  const cutPower = () => {
    server.listing.armedWith = server.listing.lastRescue.keys;
    server.powerCycle();
  };
  await scene.order();
  await until('the installer', () => server.isInstallerHeld);
  cutPower();
  await scene.kube.untilEvent('RescueSystemLost');
  await until('the second installer', () => server.isInstallerHeld);
  await scene.untilHostSays('Installing');

  // The operator misses the end of the install, and the first boot.
  server.system.daemon.close();
  release();
  await until('the install', () => readText(server.system.root, 'root/capi-hetzner/install/exit-code'));
  server.powerCycle();

  await scene.untilRunning();
  expect(scene.diskWrites).toEqual([['wiped', ...INSTALLED], UNTOUCHED]);
});

test.concurrent("the host's own earlier node needs no word once its failed clean-up has been lifted", async () => {
  const scene = await Scene.set(sandbox);
  await scene.provision();
  await scene.kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await scene.deleteMachine();
  await scene.untilHostSays('CleanUpFailed');

  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.provision({}, 'next');
  expect(scene.diskWrites).toEqual([[...INSTALLED, ...INSTALLED], UNTOUCHED]);
});

test.concurrent('a failing disk sets the host aside; ignore-check-disk makes that a warning', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.hardware.disks[0].isFailing = true;
  await scene.order();
  expect((await scene.untilHostSays('CheckDiskFailed')).message).toContain(scene.disks[0]);
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);

  await scene.annotateHost(IGNORE_CHECK_DISK_ANNOTATION);
  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.untilRunning();
  await scene.kube.untilEvent('PermanentErrorWasRemoved');
});

test.concurrent("skipCheckDisk skips SMART, a data disk is left alone, and the layout is the machine's", async () => {
  const scene = await Scene.set(sandbox);
  const { server, disks } = scene;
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

  await scene.provision({ skipCheckDisk: true, installImage });

  const configuration = readText(server.system.root, 'installimage.conf');
  expect(configuration).toContain('PART lvm vg0 all\nLV vg0 root / ext4 10G\nSUBVOL btrfs.1 @home /home\n');
  const mark = JSON.parse(readText(server.system.root, MARK_PATH));
  expect([mark.node, mark]).toEqual(['bm-worker', (await scene.record()).installMark]);
  await scene.deleteMachine();
  expect(readText(server.system.root, MARK_PATH)).toBeUndefined();
  // The LVM volume is ours, so it does not stop the next install.
  await scene.provision({ skipCheckDisk: true }, 'next');
  expect(scene.diskWrites).toEqual([[...INSTALLED, ...INSTALLED], UNTOUCHED]);
});

test.concurrent('a failing pre-provision command sets the host aside with its words, before any write', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.rescueFiles['root/bad-memory'] = '';
  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await scene.order();

  expect((await scene.untilHostSays('PreProvisionCommandFailed')).message).toContain('3: DIMM A2 has errors');
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
});

test.concurrent('an image is downloaded by URL and checked against its sha256', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.publish({ 'images.example.com/node.tar.zst': stockImage() });
  const url = 'https://images.example.com/node.tar.zst?signature=a"b\\c$(reboot)';

  await scene.provision(withImage({ url, name: NAME, sha256: DIGEST.toUpperCase() }));

  expect(readText(scene.server.system.root, 'installimage.conf')).toContain(`IMAGE /root/images/${NAME}.tar.zst\n`);
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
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
  const scene = await Scene.set(sandbox);
  scene.server.publish(registry(stockImage()));

  await scene.provision(withImage({ ...OCI_IMAGE, sha256: DIGEST }));

  expect(readText(scene.server.system.root, 'installimage.conf')).toContain(`IMAGE /root/images/${NAME}.tar.gz\n`);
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
  const scene = await Scene.set(sandbox);
  scene.server.publish(published);
  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await scene.order(withImage(image));

  expect((await untilMachineSays(scene, reason)).message).toContain(cause);
  expect(scene.diskWrites).toEqual([UNTOUCHED, UNTOUCHED]);
  expect((await scene.record()).errorCount).toBe(0);
});

test.concurrent('a wipe that is requested happens with an image command too, which gets its arguments as text', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const { server, disks } = scene;
  const url = "oci://registry.example.com/node:'v1'$(reboot)";
  const release = server.holdInstaller();
  await scene.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await scene.order(withCommand('write-image.sh', url));
  await until('its progress', async () => (await scene.untilHostSays('Installing')).message.endsWith(': half written'));
  release();

  await scene.untilRunning();
  const lines = readText(server.disk(disks[0]), 'arguments').split('\n');
  expect(lines.slice(0, 5)).toEqual([url, '/root/bootstrap.data', 'bm-worker', 'sda', REGISTRY_LOGIN]);
  expect(JSON.parse(lines[5])).toMatchObject({ vlanID: 4010, address: '10.0.16.2/24', mtu: 1400 });
  expect(readText(server.disk(disks[0]), 'bootstrap')).toContain(JOIN_TOKEN);
  expect(scene.diskWrites).toEqual([['installed'], ['wiped']]);
  expect((await scene.record()).hostKeys).toBeUndefined();
  await until('the reboot', () => scene.boots.includes('reboot'));
});

test.concurrent('deviceStringType: wwn hands an image command the WWN', async () => {
  const scene = await Scene.set(sandbox);
  await scene.provision(withCommand('write-image.sh', OCI_IMAGE.url, { deviceStringType: 'wwn' }));

  expect(readText(scene.server.disk(scene.disks[0]), 'arguments').split('\n')[3]).toBe(scene.disks[0]);
});

test.concurrent('a system that an image command wrote, and that cannot be read, is known to its clean-up', async () => {
  const scene = await Scene.set(sandbox);
  await scene.provision(withCommand('write-opaque.sh', OCI_IMAGE.url));
  await scene.deleteMachine();

  expect(scene.diskWrites).toEqual([['wiped'], UNTOUCHED]);
  await scene.untilHostSays('Available');
});

test.concurrent('an image command that does not finish fails the machine, and its output loses its secrets', async () => {
  const scene = await Scene.set(sandbox);
  await scene.order(withCommand('blab.sh', 'https://user:letmein@images.example.com/node.raw'));

  const { message } = await untilMachineSays(scene, 'ImageCommandFailed');
  expect(message).toContain('--token [redacted] no such image: https://user:[redacted]@images.example.com/node.raw');
  expect(message).not.toContain('opensesame');
});

test.concurrent('an image command that is not there is named before any write', async () => {
  const scene = await Scene.set(sandbox);
  await scene.order(withCommand('missing.sh', OCI_IMAGE.url));

  expect((await untilMachineSays(scene, 'CommandNotFound')).message).toContain(join(commands, 'missing.sh'));
  expect((await scene.record()).isClean).toBeUndefined();
});
