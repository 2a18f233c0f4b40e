import { expect, test } from '@jest/globals';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { AS_QCOW2, HAS_DISK_PROGRAMS } from '../../harness/dedicated/disk-images.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { IGNITION, machineOf, orderImage, talosData, untilMachineSays } from '../../harness/fixtures/disk-images.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { cloudMachine, INSTALL_IMAGE, infrastructure, secret } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();
const story = HAS_DISK_PROGRAMS ? test.concurrent : test.skip;
const diskImage = { url: 'https://example.com/node-amd64.raw', sha256: 'a'.repeat(64) };

test.concurrent('admission names the field that does not go with diskImage, in a template too', async () => {
  const { kube } = await sandbox.addTenant();
  const refusals = [
    [{ swraid: 1 }, /swraid.*one disk: set it to 0/],
    [{ partitions: INSTALL_IMAGE.partitions }, /partitions.*its own layout/],
    [{ image: INSTALL_IMAGE.image }, /installImage.image.*takes its place/],
    [{ postInstallScript: 'true' }, /postInstallScript.*into the bootstrap data/],
    [{ imageURLCommand: 'write' }, /imageURLCommand.*remove it/],
    [{ diskImage: { url: diskImage.url } }, /sha256.*is needed/],
    [{ diskImage: { ...diskImage, sha256: `${diskImage.sha256}  node.raw` } }, /sha256.*nothing else/],
    [{ diskImage: { ...diskImage, url: 'ftp://example.com/node.raw' } }, /url.*must be one URL/],
    [{ diskImage: undefined }, /partitions.*is required, unless diskImage is set/],
  ];
  for (const [fields, message] of refusals) {
    const spec = { installImage: Object.assign({ diskImage }, fields) };
    await expect(kube.apply(infrastructure('HetznerBareMetalMachine', 'a', spec))).rejects.toThrow(message);
    const template = infrastructure('HetznerBareMetalMachineTemplate', 'a', { template: { spec } });
    await expect(kube.apply(template)).rejects.toThrow(message);
  }
  await expect(kube.apply(cloudMachine('b', { diskImage }))).rejects.toThrow(/exactly one of imageName, diskImage/);
});

story.each([
  ['an unknown format', { format: 'combustion', value: 'x' }, 'set the Secret\'s key "format" to one of'],
  ['a Talos host name', { value: talosData().value.replace('auto: stable', 'hostname: a') }, 'take hostname out'],
  ['Butane', { format: 'ignition', value: 'variant: flatcar' }, 'have it transpiled'],
  [
    'a host name of its own',
    { ...IGNITION, value: IGNITION.value.replace('kubeadm.yml', 'hostname') },
    '/etc/hostname',
  ],
])('bootstrap data with %s claims no host', async (_fault, bootstrap, remedy) => {
  const fixture = await HostFixture.set(sandbox);
  await orderImage(fixture, { bootstrap });
  expect(await untilMachineSays(fixture, 'BootstrapDataInvalid')).toContain(remedy);
  expect(fixture.server.history).toEqual([]);
});

story('Talos is refused for installimage', async () => {
  const fixture = await HostFixture.set(sandbox);
  const [, ...machine] = fixture.tenant.bareMetalMachine(machineOf(fixture));
  await fixture.kube.apply(secret(`${machineOf(fixture)}-bootstrap`, talosData()), machine);
  expect(await untilMachineSays(fixture, 'BootstrapDataInvalid')).toContain('installImage.diskImage');
});

story('an image for another architecture claims no host, and creates no cloud server', async () => {
  const fixture = await HostFixture.set(sandbox);
  await orderImage(fixture, { diskImage: { url: 'https://example.com/AArch64/node.raw?amd64' } });
  expect(await untilMachineSays(fixture, 'NoAvailableHost')).toContain('1 needing an image for amd64');
  expect(fixture.server.history).toEqual([]);

  fixture.tenant.cloud.sshKeys.add('rescue', fixture.tenant.rescueKey.public);
  await fixture.kube.apply(cloudMachine('a', { imageName: undefined, diskImage, type: 'cax11' }));
  const { message } = await fixture.kube.untilReason(HCloudMachine, 'a', 'DiskImageUnsuitable');
  expect(message).toContain('the type cax11 is arm64');
  expect(fixture.tenant.cloud.servers.list).toEqual([]);
});

const withBacking = 'qemu-img create -q -f qcow2 -b raw -F raw qcow2 && cat qcow2';
story.each([
  ['has the SHA-256 digest', { diskImage: { sha256: 'b'.repeat(64) } }, {}],
  ['cannot be unpacked', { pack: 'gzip <raw | head --bytes=-100' }, {}],
  ['has no partition table', { pack: 'tar --create raw' }, {}],
  ['needs another file', { pack: withBacking }, {}],
  ['and the disk has 19 MiB', { pack: AS_QCOW2 }, { disk: { sizeGB: 0.02 } }],
  ['sectors of 512 bytes', {}, { disk: { sectorBytes: 4096 } }],
  ['has no EFI system partition', { hasEsp: false }, {}],
  ['has no boot code', { hasBootCode: false }, { isBios: true }],
  ['has no partition OEM', { bootstrap: IGNITION }, {}],
])(
  'no disk is touched, not even by a wipe that was asked for, when the message is "%s"',
  async (cause, order, { disk, isBios }) => {
    const fixture = await HostFixture.set(sandbox);
    Object.assign(fixture.server.hardware, { isBios });
    Object.assign(fixture.server.hardware.disks[0], disk);
    writeTree(fixture.server.disk(fixture.disks[0]), { signature: 'zfs_member' });
    await fixture.annotateHost('capi.syself.com/wipe-disk', 'all');
    await orderImage(fixture, order);
    const { message } = await fixture.untilHostSays(order.diskImage ? 'ImageDigestMismatch' : 'DiskImageUnsuitable');
    expect(message).toContain(cause);
    expect(message).toContain("Check the machine's installImage.diskImage");
    expect([fixture.diskWrites, fixture.server.hasBytesOn(fixture.disks[0])]).toEqual([[[], []], false]);
  },
);

story("the download shows its progress, and then a disk with somebody's data needs the user's word", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  writeTree(server.disk(fixture.disks[0]), { signature: 'ceph_bluestore' });
  const slow = `curl() { command curl "$@"; until [[ -e /root/go ]]; do sleep 0.1; done; }; export -f curl; bash`;
  server.interceptCommand = async () => server.system.confinement.start(slow);
  await orderImage(fixture);
  await until('the progress', async () =>
    (await fixture.untilHostSays('DownloadingImage')).message.endsWith('downloading, 6 MiB'),
  );
  writeTree(server.system.root, { 'root/go': '' });
  await fixture.untilHostSays('DataOnTargetDisk');
  expect(readText(server.disk(fixture.disks[0]), 'signature')).toBe('ceph_bluestore');
  expect(server.hasBytesOn(fixture.disks[0])).toBe(false);
});

story('a download that took long to fail is reported before it is tried again', async () => {
  const fixture = await HostFixture.set(sandbox);
  const longAgo = `curl() { echo 1000 >/root/capi-hetzner/image/started; echo stalled >&2; return 28; }; export -f curl; bash`;
  fixture.server.interceptCommand = async () => fixture.server.system.confinement.start(longAgo);
  await orderImage(fixture);
  expect((await fixture.untilHostSays('ImageDownloadFailed')).message).toContain('stalled');
});

test.concurrent('an image with neither TLS nor a checksum claims no host, and creates no cloud server', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { kube, tenant } = fixture;
  const image = { url: 'http://images.example.com/node.tar.gz', name: 'Ubuntu-2404-noble-amd64-custom' };
  await fixture.order({ installImage: { ...INSTALL_IMAGE, image } }, machineOf(fixture));
  expect(await untilMachineSays(fixture, 'InstallImageInvalid')).toContain('image.sha256 is needed');
  expect((await fixture.readHost()).spec.consumerRef).toBeUndefined();

  tenant.cloud.sshKeys.add('rescue', tenant.rescueKey.public);
  await kube.apply(cloudMachine('a', { imageName: undefined, imageURL: image.url, imageURLCommand: 'write' }));
  expect((await kube.untilReason(HCloudMachine, 'a', 'InstallImageInvalid')).message).toContain('spec.imageURL has no');
  expect(tenant.cloud.servers.list).toEqual([]);
});
