import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:tls';
import { expect, test } from '@jest/globals';
import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { REBOOT_ANNOTATION, REMEDIATE_MACHINE_ANNOTATION } from '../../api/names.ts';
import { addData } from '../hosts/pool.ts';
import { hoursAgo, Scene } from '../hosts/scene.ts';
import { filesLabelled, filesOfIgnition } from '../sandbox/dedicated/disk-image-boot.ts';
import { AS_QCOW2, HAS_DISK_PROGRAMS, makeDiskImage, sha256Of } from '../sandbox/dedicated/disk-images.ts';
import { readText, writeTree } from '../sandbox/dedicated/files.ts';
import { Authority } from '../sandbox/kubernetes/authority.ts';
import { SigningRequest } from '../sandbox/kubernetes/kubelet.ts';
import { cloudMachine, cluster, JOIN_TOKEN, secret, wwnOf } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { configDriveOf, IGNITION, machineOf, offerToCloud, orderImage, talosData } from './scene.ts';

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
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const { server, disks } = scene;
  const name = machineOf(scene);
  const data = addData(server);
  const before = data();
  await orderImage(scene, { pack: 'xz <raw' });
  await scene.untilRunning(name);
  await untilApproved(`bm-${name}`);

  const { vSwitch, installMark } = await scene.record();
  const drive = configDriveOf(scene);
  expect(drive['user-data']).toContain(JOIN_TOKEN);
  expect(JSON.parse(drive['capi-hetzner.json'])).toEqual(installMark);
  expect(JSON.parse(drive['meta-data'])).toMatchObject({
    'local-hostname': `bm-${name}`,
    vswitch_ip: vSwitch.ip,
    'public-keys': [expect.stringContaining(scene.tenant.osKey.public.split(' ')[1])],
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

  await scene.annotateHost(REBOOT_ANNOTATION);
  await scene.untilAnnotationGoes(REBOOT_ANNOTATION);
  expect(scene.boots).toContain('reset hw');
  await scene.deleteMachine(name);
  expect(scene.diskWrites[0]).toEqual(['wiped', 'installed', 'wiped']);
  expect(configDriveOf(scene)).toEqual({});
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
  const scene = await Scene.set(sandbox);
  await orderImage(scene, recipe);
  await scene.untilRunning(machineOf(scene));
  const raw = scene.server.device(scene.disks[0]);
  const written = execFileSync('head', ['--bytes=5M', raw], { maxBuffer: 2 ** 23 });
  const wanted = makeDiskImage({ table: recipe.table });
  const partsOf = (disk) => [disk.subarray(0, 447), disk.subarray(2 ** 20, 5 * 2 ** 20)].map(sha256Of);
  expect(partsOf(written)).toEqual(partsOf(wanted));
});

story('Flatcar comes from a registry, and gets its network and name in the OEM partition', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const image = makeDiskImage({ label: 'OEM', pack: 'bzip2 <raw' });
  const digest = `sha256:${sha256Of(image)}`;
  scene.server.publish({
    'registry.example.com/v2/flatcar/manifests/v1': JSON.stringify({ layers: [{ digest }] }),
    [`registry.example.com/v2/flatcar/blobs/${digest}`]: image,
  });
  const diskImage = { url: ' oci://registry.example.com/flatcar:v1\n', sha256: undefined };
  await orderImage(scene, { diskImage, bootstrap: IGNITION });
  await scene.untilRunning(machineOf(scene));
  await untilApproved(`bm-${machineOf(scene)}`);
  const config = filesLabelled(scene.server.disk(scene.disks[0]), 'OEM')['config.ign'];
  expect(config).toContain(JOIN_TOKEN);
  expect(filesOfIgnition(config)['/etc/capi-hetzner/addresses.env']).toBe(
    `PUBLIC_IPV4=${scene.server.listing.ipv4}\nPRIVATE_IPV4=${(await scene.record()).vSwitch.ip}\n`,
  );
  expect(configDriveOf(scene)).toEqual({});
});

story(
  "Talos is provisioned with no Node, once its API has a certificate from its configuration's authority",
  async () => {
    const scene = await Scene.set(sandbox);
    const { ipv4 } = scene.server.listing;
    const [authority, stranger] = await Promise.all([Authority.create(), Authority.create()]);
    const api = createServer({ ...(await stranger.issue('CN=maintenance', [ipv4])), requestCert: true });
    await once(api.listen(50_000, ipv4), 'listening');
    sandbox.onStop(() => api.close());
    scene.server.cloudInitFailure = 'etcd is not bootstrapped';
    const bootstrap = talosData(authority.identity.cert);
    await orderImage(scene, { bootstrap });
    await scene.untilHostSays('WaitingForFirstBoot');
    await once(api, 'tlsClientError');
    expect((await scene.record()).provisioningState).toBe('ensure-provisioned');
    api.setSecureContext(await authority.issue('CN=talos', [ipv4]));
    await scene.untilRunning(machineOf(scene));
    expect(configDriveOf(scene)['user-data']).toBe(bootstrap.value);
    const table = execFileSync('/usr/sbin/sfdisk', ['--json', scene.server.device(scene.disks[0])]);
    expect(JSON.parse(table).partitiontable.partitions[2]).toMatchObject({ name: 'cidata', start: 5 * 2048 });
  },
);

story(
  'a system that gives no sign is not reset, and fails its machine unless the cluster cannot be asked',
  async () => {
    const scene = await Scene.set(sandbox);
    const { kube } = scene;
    const name = machineOf(scene);
    scene.server.cloudInitFailure = 'kubeadm join failed';
    await orderImage(scene);
    await scene.untilHostSays('WaitingForFirstBoot');
    await kube.apply(secret('demo-kubeconfig', { value: 'broken' }));
    await scene.ageReboot('ssh', 3);
    expect((await scene.untilHostSays('FirstBootTimedOut')).message).toContain('cannot be asked');
    expect((await scene.record()).errorCount).toBe(0);
    await kube.apply(scene.tenant.secrets());
    await scene.untilHostSays('WaitingForFirstBoot');
    await scene.patchHost({ status: { lastUpdated: hoursAgo(1) } });
    await kube.until(
      Machine,
      name,
      ({ metadata }) => metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined,
    );
    expect((await scene.record()).errorMessage).toContain(`The Node bm-${name} has not registered`);
    expect(scene.boots.slice(-2)).toEqual(['reboot', 'boot installed']);
  },
);

story('a Node that an earlier machine has left counts only once its kubelet reports', async () => {
  const scene = await Scene.set(sandbox);
  const name = `bm-${machineOf(scene)}`;
  const { admin } = sandbox.workload;
  await admin.kubectl(
    ['create', '--filename=-'],
    JSON.stringify({ apiVersion: 'v1', kind: 'Node', metadata: { name } }),
  );
  scene.server.cloudInitFailure = 'not yet';
  await orderImage(scene);
  await until('the verdict', async () =>
    (await scene.untilHostSays('WaitingForFirstBoot')).message.includes('has not'),
  );
  const conditions = [{ type: 'Ready', status: 'False', lastHeartbeatTime: new Date().toISOString() }];
  await admin.kubectl([
    'patch',
    'node',
    name,
    '--subresource=status',
    `--patch=${JSON.stringify({ status: { conditions } })}`,
  ]);
  await scene.untilRunning(machineOf(scene));
});

story('a rescue system that ignores the reboot is reset', async () => {
  const scene = await Scene.set(sandbox);
  await orderImage(scene);
  await scene.untilRecord(({ hardwareDetails }) => hardwareDetails);
  scene.server.ignoresSoftResets = true;
  await scene.untilHostSays('BootingInstalledSystem');
  await scene.patchHost({ status: { rebootMethod: 'sw', rebootTriggeredAt: hoursAgo(1) } });
  await scene.untilRunning(machineOf(scene));
  expect(scene.boots.slice(-2)).toEqual(['reset hw', 'boot installed']);
});

story('a write that is cut short leaves a blank disk, and is done again with no word from the user', async () => {
  const scene = await Scene.set(sandbox);
  const { server } = scene;
  // The first write hangs before it copies the config drive.
  const hang = `dd() { [[ $1 != if=config-drive ]] || { touch /root/held; sleep 1d; }; command dd "$@"; }; export -f dd; bash`;
  server.interceptCommand = async () => server.system.confinement.start(hang);
  await orderImage(scene);
  await until('the write', () => readText(server.system?.root ?? '', 'root/held') !== undefined);
  expect(server.hasBytesOn(scene.disks[0])).toBe(true);
  expect(String(execFileSync('/usr/sbin/wipefs', [server.device(scene.disks[0])]))).toBe('');
  server.interceptCommand = async (start) => start();
  server.listing.armedWith = server.listing.lastRescue.keys;
  server.powerCycle();
  await scene.untilRunning(machineOf(scene));
  expect(scene.diskWrites[0]).toEqual(['wiped', 'wiped', 'installed']);
});

story("a finished install is not written again, and another machine's is left running", async () => {
  const scene = await Scene.set(sandbox);
  scene.server.cloudInitFailure = 'not yet';
  await orderImage(scene);
  await scene.untilHostSays('WaitingForFirstBoot');
  await until('the first boot', () => scene.boots.includes('boot installed'));
  scene.server.cloudInitFailure = undefined;
  await scene.patchHost({ status: { provisioningState: 'preparing' } });
  await scene.untilRunning(machineOf(scene));
  expect(scene.diskWrites[0]).toEqual(['wiped', 'installed']);

  const other = await Scene.set(sandbox);
  writeTree(other.server.disk(other.disks[0]), {
    signature: 'xfs\nvfat:CIDATA\n',
    ...Object.fromEntries(Object.entries(configDriveOf(scene)).map(([file, text]) => [`partition-2/${file}`, text])),
  });
  await other.order();
  expect((await other.untilHostSays('ServesAnotherCluster')).message).toContain(`bm-${machineOf(scene)}`);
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
