import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import * as names from '../../../api/names.ts';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import { readText } from '../../harness/dedicated/files.ts';
import { metaDataOf } from '../../harness/dedicated/first-boot.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { CLUSTER, IMAGE_PATH, INSTALL_IMAGE, JOIN_TOKEN } from '../../harness/manifests.ts';
import { storedKey } from '../../harness/robot/servers.ts';
import { sshSecret } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

test.concurrent('one recorded address feeds the VLAN, cloud-init, the NICs and the machine', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { server } = fixture;
  const { number, ipv4, ipv6Net } = server.listing;

  const finishInstall = server.holdInstaller();
  await fixture.order();
  await fixture.untilHostSays('Installing');
  // Hetzner's cloud controller needs time to learn the name.
  expect(server.listing.name).toBe('bm-worker');
  finishInstall();
  const machine = await fixture.untilRunning();

  expect(machine.spec.providerID).toBe(`hcloud://bm-${number}`);
  expect(machine.status).toMatchObject({ phase: 'Running', ready: true, initialization: { provisioned: true } });
  expect(machine.status.addresses).toEqual([
    { type: 'InternalIP', address: '10.0.16.2' },
    { type: 'ExternalIP', address: ipv4 },
    { type: 'ExternalIP', address: `${ipv6Net}2` },
    { type: 'Hostname', address: 'bm-worker' },
    { type: 'InternalDNS', address: 'bm-worker' },
  ]);
  expect(server.system.links.vlan4010).toMatchObject({ vlan: 4010, mtu: 1400, address: '10.0.16.2/24' });
  expect(metaDataOf(server.system.root)).toMatchObject({ 'local-hostname': 'bm-worker', vswitch_ip: '10.0.16.2' });
  expect((await fixture.hostState()).hardwareDetails.nics.at(-1)).toMatchObject({
    name: 'vlan4010',
    ip: '10.0.16.2/24',
  });
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
  expect(fixture.diskWrites).toEqual([['wiped', 'installed'], []]);
  expect(readText(server.system.root, 'post-install')).toBeUndefined();
  expect(await fixture.kube.events('HardwareDetailsChanged')).toEqual([]);
  expect(await sandbox.operator.metric('capi_hetzner_hosts', `"${fixture.tenant.namespace}"`, 'provisioned')).toBe(1);
});

test.concurrent("with no default route yet, the VLAN's parent comes from the inspected MAC address", async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { hardware } = fixture.server;
  const release = fixture.server.holdInstaller();
  await fixture.order();
  await until('the installer', () => fixture.server.isInstallerHeld);
  // The installed system finds another card first.
  hardware.nics.unshift({ mac: '02:00:00:00:ff:ff', models: ['X550'] });
  release();

  await fixture.untilRunning();
  expect(fixture.server.system.links.vlan4010.parent).toBe('enp6s0');
});

test.concurrent('a cloud-init failure shows its cause, without the secret that it quotes', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.cloudInitFailure = `error execution phase preflight: token ${JOIN_TOKEN} has expired`;
  await fixture.order();

  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'CloudInitFailed');
  expect(message).toContain('error execution phase preflight: token [redacted] has expired');
  await fixture.kube.untilEvent('HetznerBareMetalMachineWillBeRemediated');
  expect((await fixture.kube.get(HetznerBareMetalMachine, 'worker')).spec.providerID).toBeUndefined();
});

const SENTINEL = '/run/cluster-api/bootstrap-success.complete';
const WITH_SENTINEL = `#cloud-config\nruncmd:\n  - kubeadm join --token ${JOIN_TOKEN} && echo success >${SENTINEL}\n`;
const orderWith = ({ kube, tenant }: HostFixture, bootstrapData: string) =>
  kube.apply(tenant.bareMetalMachine('worker', {}, { bootstrapData }));

test.concurrent('a join that fails is a failure, though a later command succeeds', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.cloudInitFailure = `error execution phase preflight: token ${JOIN_TOKEN} has expired`;
  fixture.server.outputAfterJoin = 'Setting up a package\n'.repeat(20);
  await orderWith(fixture, WITH_SENTINEL);

  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'CloudInitFailed');
  expect(message).toContain(`${SENTINEL}: error execution phase preflight: token [redacted] has expired`);
});

test.concurrent('a node that reboots after its join is provisioned, though /run is emptied', async () => {
  const fixture = await HostFixture.set(sandbox);
  const release = fixture.server.holdCloudInit();
  await orderWith(fixture, WITH_SENTINEL);
  await fixture.untilHostSays('WaitingForCloudInit');
  await fixture.server.powerOff();
  release();
  fixture.server.powerCycle();

  await fixture.untilRunning();
  expect(fixture.boots.slice(-2)).toEqual(['boot installed', 'boot installed']);
});

test.concurrent('Ignition is refused before a reboot, and gzipped cloud-config arrives whole', async () => {
  const fixture = await HostFixture.set(sandbox);
  const objects = fixture.tenant.bareMetalMachine('worker');
  const secret = objects.find(({ kind }) => kind === 'Secret');
  secret.data = { value: btoa('{"ignition": {"version": "3.4.0"}}'), format: btoa('ignition') };
  await fixture.kube.apply(objects);
  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'BootstrapDataInvalid');
  expect([message, fixture.boots]).toEqual([expect.stringContaining('is for Ignition'), []]);

  secret.data = { value: gzipSync(`${WITH_SENTINEL}# ü\n`).toString('base64'), format: btoa('cloud-config') };
  await fixture.kube.apply(secret);
  await fixture.untilRunning();
  expect(readText(fixture.server.system.root, 'var/lib/cloud/instance/user-data.txt')).toBe(`${WITH_SENTINEL}# ü\n`);
});

test.concurrent('a disk that is sda at inspection and sdb at install is resolved in the boot that writes', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.reinspect();
  fixture.server.hardware.disks.reverse();

  await fixture.provision();

  expect(readText(fixture.server.system.root, 'installimage.conf')).toContain('DRIVE1 /dev/sdb\n');
  expect(fixture.diskWrites).toEqual([['wiped', 'installed'], []]);
});

test.concurrent('if the chosen disk is missing, nothing is written until the hints are corrected', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.hardware.disks.shift();
  await fixture.order();

  const { message } = await fixture.untilHostSays('RootDeviceHintsInvalid');
  expect(message).toContain(
    `names ${fixture.disks[0]}, which the server does not have. The disks are: ${fixture.disks[1]}`,
  );
  expect(fixture.diskWrites).toEqual([[], []]);

  await fixture.patchHost({ rootDeviceHints: { wwn: ` ${fixture.disks[1].toUpperCase()}\n` } });
  await fixture.untilRunning();
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

test.concurrent('an image that rescue lacks is named before any disk is touched, and the host is not blamed', async () => {
  const fixture = await HostFixture.set(sandbox);
  const path = IMAGE_PATH.replace('.zst', '.gz');
  await fixture.order({ installImage: { ...INSTALL_IMAGE, image: { path } } });

  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'ImageNotFound');
  expect(message).toContain(`has no file ${path}, but has ${IMAGE_PATH}`);
  await fixture.deleteMachine();
  await fixture.untilHostSays('Available');
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue']);
  expect(fixture.diskWrites).toEqual([[], []]);
  expect(await fixture.hostState()).toMatchObject({ errorCount: 0, hetznerClusterRef: '' });
});

test.concurrent('a rescue boot of five and a half minutes is waited for by default, with no reset in mid-boot', async () => {
  const fixture = await HostFixture.set(sandbox);
  const hasBooted = deferred();
  fixture.server.bootGate = hasBooted.promise;
  await fixture.order();
  await fixture.untilHostSays('BootingRescue');
  await until('the activation to be consumed', () => !fixture.server.listing.armedWith);
  // An edit makes the operator look again, though Robot now shows neither an activation nor a boot.
  await fixture.ageReboot('sw', 5.5 / 60);
  await fixture.untilHostSays('BootingRescue');
  hasBooted.resolve();

  await fixture.untilRunning();
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

test.concurrent('a rescue host key that Robot does not report is sent nothing', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.reportedHostKey = 'wrong';
  await fixture.annotateHost(names.ACCEPT_HOST_KEY_ANNOTATION);
  await fixture.order();

  await fixture.untilHostSays('RescueHostKeyMismatch');
  expect(fixture.server.history).toEqual(['reset sw', 'boot rescue']);
});

test.concurrent('where Robot reports no host key, the annotation accepts it on first use', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.reportedHostKey = 'none';
  await fixture.order();
  expect((await fixture.untilHostSays('RescueHostKeyUnknown')).message).toContain(names.ACCEPT_HOST_KEY_ANNOTATION);
  expect(fixture.server.history).toEqual(['reset sw', 'boot rescue']);

  await fixture.annotateHost(names.ACCEPT_HOST_KEY_ANNOTATION, 'true');
  await fixture.untilRunning();
  expect(await fixture.kube.events('HostKeyAcceptedOnFirstUse')).toHaveLength(1);
});

test.concurrent("a rescue key that differs from Robot's key of the same name goes by its fingerprint", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { robot, rescueKey } = fixture.tenant;
  const other = storedKey('rescue-ssh', generateKeyPair().public);
  robot.keys.set(other.fingerprint, other);
  fixture.server.listing.armedWith = [other];

  await fixture.provision();

  expect(fixture.server.listing.lastRescue.keys.map(({ data }) => data)).toEqual([rescueKey.public.trim()]);
  expect(robot.keys.get(other.fingerprint)).toEqual(other);
  expect(robot.requests(/^POST \/key/)).toHaveLength(1);
});

test.concurrent('a rescue key that is rotated in mid-install starts the host over with the new key', async () => {
  const fixture = await HostFixture.set(sandbox);
  const release = fixture.server.holdInstaller();
  await fixture.order();
  await until('the installer', () => fixture.server.isInstallerHeld);
  const newKey = generateKeyPair();
  await fixture.kube.apply(sshSecret('rescue-ssh', newKey));
  await until('the new key', () => fixture.server.listing.lastRescue.keys[0].data === newKey.public.trim());
  release();

  expect((await fixture.untilRunning()).status.phase).toBe('Running');
});

test.concurrent('a cluster that is paused in mid-install gets no writes, and continues from that step', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { kube, server, tenant } = fixture;
  const release = server.holdInstaller();
  await fixture.order();
  await until('the installer', () => server.isInstallerHeld);
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'Paused', 'Paused');
  const before = [tenant.robot.writes.length, server.history.length];

  release();
  await until('the install to end', () => readText(server.system.root, 'root/capi-hetzner/install/exit-code'));
  await fixture.patchHost({ description: 'looked at while paused' });
  await kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'Paused', 'Paused');
  expect([tenant.robot.writes.length, server.history.length]).toEqual(before);

  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });
  await fixture.untilRunning();
  expect(fixture.diskWrites).toEqual([['wiped', 'installed'], []]);
});

test.concurrent("users' text reaches the server as text, and the naming annotations work", async () => {
  const fixture = await HostFixture.set(sandbox, {
    hostSpec: () => ({ rootDeviceHints: { model: 'micron', rotational: false, minSizeGB: 400 } }),
  });
  const { kube, server } = fixture;
  const bootstrapData = '#cloud-config\n# \'; reboot; $(reboot) `reboot` \\ "\nEOF\n} ü\r\n';
  await kube.annotate(Cluster, CLUSTER, names.CONSTANT_HOSTNAME_ANNOTATION, 'true');
  await kube.annotate(HetznerCluster, CLUSTER, names.HROBOT_PROVIDER_ID_ANNOTATION, 'True');
  const postInstallScript = "#!/bin/bash\r\napt-get install cloud-init\r\necho 'it'\\''s' >/etc/motd\r\n";
  const installImage = { ...INSTALL_IMAGE, swraid: 1, postInstallScript };
  await kube.apply(fixture.tenant.bareMetalMachine('worker', { installImage }, { bootstrapData }));

  const { spec } = await fixture.untilRunning();
  expect(spec.providerID).toBe(`hrobot://${server.listing.number}`);
  expect(server.system.hostName).toBe(`bm-demo-${server.listing.number}`);
  expect(readText(server.system.root, 'var/lib/cloud/instance/user-data.txt')).toBe(bootstrapData);
  expect(readText(server.system.root, 'etc/motd')).toBe("it's\n");
  expect(fixture.diskWrites).toEqual([
    ['wiped', 'installed'],
    ['wiped', 'installed'],
  ]);
});

test.concurrent.each([
  [
    'an image with no cloud-init',
    { postInstallScript: '' },
    'PostInstallScriptFailed',
    'install it in postInstallScript',
  ],
  [
    'a failing script',
    { postInstallScript: 'echo no mirror; exit 7' },
    'PostInstallScriptFailed',
    'no mirror capi-hetzner failed: postInstallScript exited with 7',
  ],
])('%s fails the machine with the cause', async (_title, changes, reason, cause) => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order({ installImage: { ...INSTALL_IMAGE, ...changes } });

  expect((await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', reason)).message).toContain(cause);
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue']);
});

const ARM_IMAGE = IMAGE_PATH.replace('amd64', 'arm64');

test.concurrent.each([
  ['no EFI partition', { partitions: INSTALL_IMAGE.partitions.slice(1) }, 'partitions must have an esp'],
  ['another architecture', { image: { path: ARM_IMAGE } }, 'image for arm64, and the server is x86_64'],
])('a machine with %s fails before a disk is touched, even by a requested wipe', async (_title, changes, cause) => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.rescueFiles[ARM_IMAGE] = '';
  await fixture.annotateHost(names.WIPE_DISK_ANNOTATION, 'all');
  await fixture.order({ installImage: { ...INSTALL_IMAGE, ...changes } });

  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'InstallImageNotSuccessful');
  await fixture.deleteMachine();
  expect([message, fixture.diskWrites]).toEqual([expect.stringContaining(cause), [[], []]]);
});

test.concurrent('a layout with a space in it is refused before any host is claimed', async () => {
  const fixture = await HostFixture.set(sandbox);
  const partitions = [{ mount: '/', fileSystem: 'ext4', size: 'all\nDRIVE2 /dev/sdb' }];
  await fixture.order({ installImage: { ...INSTALL_IMAGE, partitions } });

  const { message } = await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'InstallImageInvalid');
  expect(message).toContain('spec.installImage.partitions[0].size must be one word');
  expect(fixture.server.history).toEqual([]);
});

test.concurrent('with noSSHAfterInstallImage, the installed system is never connected to', async () => {
  const fixture = await HostFixture.set(sandbox);
  const [, machine] = fixture.tenant.bareMetalMachine('worker');
  await fixture.provision({ sshSpec: { ...machine.spec.sshSpec, noSSHAfterInstallImage: true } });
  await until('the node', () => fixture.server.system?.isKubeletRunning && fixture.server.system.daemon);

  await fixture.annotateHost(names.REBOOT_ANNOTATION);
  await fixture.untilAnnotationGoes(names.REBOOT_ANNOTATION);
  expect(fixture.boots).toContain('reset hw');
  await fixture.untilBootedFromDisk();
  await fixture.deleteMachine();
  expect(fixture.server.history).not.toContain('run installed');
  expect(fixture.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);
});

function deferred() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
