import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:tls';
import { expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { REBOOT_ANNOTATION, REMEDIATE_MACHINE_ANNOTATION } from '../../../api/names.ts';
import { filesLabelled, filesOfIgnition } from '../../harness/dedicated/disk-image-boot.ts';
import { AS_QCOW2, HAS_DISK_PROGRAMS, makeDiskImage, sha256Of } from '../../harness/dedicated/disk-images.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import {
  configDriveOf,
  IGNITION,
  machineOf,
  offerToCloud,
  orderImage,
  talosData,
} from '../../harness/fixtures/disk-images.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { Authority } from '../../harness/kubernetes/authority.ts';
import { SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { cloudMachine, cluster, JOIN_TOKEN, secret, wwnOf } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true });
const story = HAS_DISK_PROGRAMS ? test.concurrent : test.skip;

function untilApproved(nodeName: string) {
  return until(`a certificate for ${nodeName}`, async () =>
    (await sandbox.workload.admin.client.list(SigningRequest)).find(
      ({ spec, status }) => spec.username === `system:node:${nodeName}` && status?.conditions?.[0]?.type === 'Approved',
    ),
  );
}

story('a cloud-init image joins over the VLAN, is reset through Robot, and is wiped from rescue', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { server, disks } = fixture;
  const name = machineOf(fixture);
  const data = addData(server);
  const before = data();
  await orderImage(fixture, { pack: 'xz <raw' });
  await fixture.untilRunning(name);
  await untilApproved(`bm-${name}`);

  const { vSwitch, installMark } = await fixture.hostState();
  const drive = configDriveOf(fixture);
  expect(drive['user-data']).toContain(JOIN_TOKEN);
  expect(JSON.parse(drive['capi-hetzner.json'])).toEqual(installMark);
  expect(JSON.parse(drive['meta-data'])).toMatchObject({
    'local-hostname': `bm-${name}`,
    vswitch_ip: vSwitch.ip,
    'public-keys': [expect.stringContaining(fixture.tenant.osKey.public.split(' ')[1])],
  });
  expect(JSON.parse(drive['network-config'])).toMatchObject({
    ethernets: {
      eth0: {
        addresses: [`${server.listing.ipv4}/32`, `${server.listing.ipv6Net}2/64`],
        routes: [{ to: '0.0.0.0/0', via: '127.0.0.1', 'on-link': true }, { via: 'fe80::1' }],
      },
    },
    vlans: { vlan4010: { id: 4010, link: 'eth0', mtu: 1400, addresses: [`${vSwitch.ip}/24`] } },
  });
  const verdict = execFileSync('/usr/sbin/sfdisk', ['--verify', server.device(disks[0])], { stdio: 'pipe' });
  expect(String(verdict)).toContain('No errors detected');

  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.untilAnnotationGoes(REBOOT_ANNOTATION);
  expect(fixture.boots).toContain('reset hw');
  await fixture.untilBootedFromDisk();
  await fixture.deleteMachine(name);
  expect(fixture.diskWrites[0]).toEqual(['wiped', 'installed', 'wiped']);
  expect(configDriveOf(fixture)).toEqual({});
  expect([data(), server.hasBytesOn(disks[1])]).toEqual([before, false]);
  expect(server.history).not.toContain('run installed');
});

story.each([
  ['plain, with an MBR', { table: 'dos' }],
  ['gzip', { pack: 'gzip <raw' }],
  ['bzip2', { pack: 'bzip2 <raw' }],
  ['qcow2', { pack: AS_QCOW2 }],
  ['qcow2 in zstd', { pack: `${AS_QCOW2} | zstd` }],
])('an image arrives whole: %s', async (_form, recipe) => {
  const fixture = await HostFixture.set(sandbox);
  await orderImage(fixture, recipe);
  await fixture.untilRunning(machineOf(fixture));
  const raw = fixture.server.device(fixture.disks[0]);
  const written = execFileSync('head', ['--bytes=5M', raw], { maxBuffer: 2 ** 23 });
  const wanted = makeDiskImage({ table: recipe.table });
  const partsOf = (disk) => [disk.subarray(0, 447), disk.subarray(2 ** 20, 5 * 2 ** 20)].map(sha256Of);
  expect(partsOf(written)).toEqual(partsOf(wanted));
});

story('Flatcar comes from a registry, and gets its network and name in the OEM partition', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const image = makeDiskImage({ label: 'OEM', pack: 'bzip2 <raw' });
  const digest = `sha256:${sha256Of(image)}`;
  fixture.server.publish({
    'registry.example.com/v2/flatcar/manifests/v1': JSON.stringify({ layers: [{ digest }] }),
    [`registry.example.com/v2/flatcar/blobs/${digest}`]: image,
  });
  const diskImage = { url: ' oci://registry.example.com/flatcar:v1\n', sha256: undefined };
  await orderImage(fixture, { diskImage, bootstrap: IGNITION });
  await fixture.untilRunning(machineOf(fixture));
  await untilApproved(`bm-${machineOf(fixture)}`);
  const config = filesLabelled(fixture.server.disk(fixture.disks[0]), 'OEM')['config.ign'];
  expect(config).toContain(JOIN_TOKEN);
  expect(filesOfIgnition(config)['/etc/capi-hetzner/addresses.env']).toBe(
    `PUBLIC_IPV4=${fixture.server.listing.ipv4}\nPRIVATE_IPV4=${(await fixture.hostState()).vSwitch.ip}\n`,
  );
  expect(configDriveOf(fixture)).toEqual({});
});

story(
  "Talos is provisioned with no Node, once its API has a certificate from its configuration's authority",
  async () => {
    const fixture = await HostFixture.set(sandbox);
    const { ipv4 } = fixture.server.listing;
    const [authority, stranger] = await Promise.all([Authority.create(), Authority.create()]);
    const api = createServer({ ...(await stranger.issue('CN=maintenance', [ipv4])), requestCert: true });
    await once(api.listen(50_000, ipv4), 'listening');
    sandbox.onStop(() => api.close());
    fixture.server.cloudInitFailure = 'etcd is not bootstrapped';
    const bootstrap = talosData(authority.identity.cert);
    await orderImage(fixture, { bootstrap });
    await fixture.untilHostSays('WaitingForFirstBoot');
    await once(api, 'tlsClientError');
    expect((await fixture.hostState()).provisioningState).toBe('ensure-provisioned');
    api.setSecureContext(await authority.issue('CN=talos', [ipv4]));
    await fixture.untilRunning(machineOf(fixture));
    expect(configDriveOf(fixture)['user-data']).toBe(bootstrap.value);
    const table = execFileSync('/usr/sbin/sfdisk', ['--json', fixture.server.device(fixture.disks[0])]);
    expect(JSON.parse(table).partitiontable.partitions[2]).toMatchObject({ name: 'cidata', start: 5 * 2048 });
  },
);

story(
  'a system that gives no sign is not reset, and fails its machine unless the cluster cannot be asked',
  async () => {
    const fixture = await HostFixture.set(sandbox);
    const { kube } = fixture;
    const name = machineOf(fixture);
    fixture.server.cloudInitFailure = 'kubeadm join failed';
    await orderImage(fixture);
    await fixture.untilHostSays('WaitingForFirstBoot');
    await kube.apply(secret('demo-kubeconfig', { value: 'broken' }));
    await fixture.ageReboot('ssh', 3);
    expect((await fixture.untilHostSays('FirstBootTimedOut')).message).toContain('cannot be asked');
    expect((await fixture.hostState()).errorCount).toBe(0);
    await kube.apply(fixture.tenant.secrets());
    await fixture.untilHostSays('WaitingForFirstBoot');
    await fixture.passDeadline('deadlineStartedAt');
    await kube.until(
      Machine,
      name,
      ({ metadata }) => metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined,
    );
    expect((await fixture.hostState()).errorMessage).toContain(`The Node bm-${name} has not registered`);
    expect(fixture.boots.slice(-2)).toEqual(['reboot', 'boot installed']);
  },
);

story('a Node that an earlier machine has left counts only once its kubelet reports', async () => {
  const fixture = await HostFixture.set(sandbox);
  const name = `bm-${machineOf(fixture)}`;
  const { admin } = sandbox.workload;
  await admin.kubectl(
    ['create', '--filename=-'],
    JSON.stringify({ apiVersion: 'v1', kind: 'Node', metadata: { name } }),
  );
  fixture.server.cloudInitFailure = 'not yet';
  await orderImage(fixture);
  await until('the verdict', async () =>
    (await fixture.untilHostSays('WaitingForFirstBoot')).message.includes('has not'),
  );
  const conditions = [{ type: 'Ready', status: 'False', lastHeartbeatTime: new Date().toISOString() }];
  await admin.kubectl([
    'patch',
    'node',
    name,
    '--subresource=status',
    `--patch=${JSON.stringify({ status: { conditions } })}`,
  ]);
  await fixture.untilRunning(machineOf(fixture));
});

story('a rescue system that ignores the reboot is reset', async () => {
  const fixture = await HostFixture.set(sandbox);
  await orderImage(fixture);
  await fixture.untilHostState(({ hardwareDetails }) => hardwareDetails);
  fixture.server.ignoresSoftResets = true;
  await fixture.untilHostSays('BootingInstalledSystem');
  await fixture.patchHost({ status: { rebootMethod: 'sw' } });
  await fixture.passDeadline('rebootTriggeredAt');
  await fixture.untilRunning(machineOf(fixture));
  expect(fixture.boots.slice(-2)).toEqual(['reset hw', 'boot installed']);
});

story('a write that is cut short leaves a blank disk, and is done again with no word from the user', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  // The first write hangs before it copies the config drive.
  const hang = `dd() { [[ $1 != if=config-drive ]] || { touch /root/held; sleep 1d; }; command dd "$@"; }; export -f dd; bash`;
  server.interceptCommand = async () => server.system.confinement.start(hang);
  await orderImage(fixture);
  await until('the write', () => readText(server.system?.root ?? '', 'root/held') !== undefined);
  expect(server.hasBytesOn(fixture.disks[0])).toBe(true);
  expect(String(execFileSync('/usr/sbin/wipefs', [server.device(fixture.disks[0])]))).toBe('');
  server.interceptCommand = async (start) => start();
  server.listing.armedWith = server.listing.lastRescue.keys;
  server.powerCycle();
  await fixture.untilRunning(machineOf(fixture));
  expect(fixture.diskWrites[0]).toEqual(['wiped', 'wiped', 'installed']);
});

story("a finished install is not written again, and another machine's is left running", async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.cloudInitFailure = 'not yet';
  await orderImage(fixture);
  await fixture.untilHostSays('WaitingForFirstBoot');
  await until('the first boot', () => fixture.boots.includes('boot installed'));
  fixture.server.cloudInitFailure = undefined;
  await fixture.patchHost({ status: { provisioningState: 'preparing' } });
  await fixture.untilRunning(machineOf(fixture));
  expect(fixture.diskWrites[0]).toEqual(['wiped', 'installed']);

  const other = await HostFixture.set(sandbox);
  writeTree(other.server.disk(other.disks[0]), {
    signature: 'xfs\nvfat:CIDATA\n',
    ...Object.fromEntries(Object.entries(configDriveOf(fixture)).map(([file, text]) => [`partition-2/${file}`, text])),
  });
  await other.order();
  expect((await other.untilHostSays('ServesAnotherCluster')).message).toContain(`bm-${machineOf(fixture)}`);
  expect(other.diskWrites).toEqual([[], []]);
  await other.kube.until(HetznerBareMetalHost, other.hostName, ({ spec }) => spec.status.isClean);
});

story('a cloud server gets the image from rescue, with DHCP and its SSH keys', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  cloud.sshKeys.add('admin', tenant.osKey.public);
  const { url, sha256 } = offerToCloud(tenant);
  const diskImage = { url, sha256: `${sha256.toUpperCase()}\n` };
  const [, ...machine] = cloudMachine('talos', { imageName: undefined, diskImage, sshKeys: [{ name: 'admin' }] });
  await kube.apply(cluster(), secret('talos-bootstrap', talosData()), machine);
  await kube.untilReady(HCloudMachine, 'talos');
  const [server] = tenant.servers;
  await until('the first boot', () => server.history.filter((entry) => entry.startsWith('boot')).length > 1);
  expect([server.history.at(-1), server.system.hostName]).toEqual(['boot installed', 'talos']);
  const drive = filesLabelled(server.disk(wwnOf(server.listing)), 'CIDATA');
  expect(drive['user-data']).toBe(talosData().value);
  expect(JSON.parse(drive['network-config']).ethernets.eth0).toMatchObject({
    dhcp4: true,
    routes: [{ via: 'fe80::1' }],
  });
  expect(JSON.parse(drive['meta-data'])['public-keys']).toEqual([tenant.osKey.public]);
  expect(cloud.servers.named('talos').userData).toBeUndefined();
});
