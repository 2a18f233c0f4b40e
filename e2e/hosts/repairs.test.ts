import { cpSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { PERMANENT_ERROR_ANNOTATION, REBOOT_ANNOTATION, SKIP_REMEDIATION_ANNOTATION } from '../../api/names.ts';
import { conditionOf, timestamp } from '../../operator/conditions.ts';
import { writeTree } from '../sandbox/dedicated/files.ts';
import { swapDisk, swapNic } from '../sandbox/dedicated/technician.ts';
import { INSTALL_IMAGE, machineDeployment, SSH_SPEC, wwnOf } from '../sandbox/manifests.ts';
import { generateSshKey } from '../sandbox/ssh-keys.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { addData, orderForPool, POOL } from './pool.ts';
import { Scene } from './scene.ts';

const sandbox = useSandbox();
const NO_SSH = { sshSpec: { ...SSH_SPEC, noSSHAfterInstallImage: true } };

const onRaid = ({ listing }) => ({ rootDeviceHints: { raid: { wwn: [wwnOf(listing, 0), wwnOf(listing, 1)] } } });
const annotationsOn = async ({ kube }, name = 'worker') => (await kube.get(Machine, name)).metadata.annotations ?? {};
const reportNode = ({ kube }, status, since) =>
  kube.patch(
    Machine,
    'worker',
    { status: { conditions: [{ type: 'NodeReady', status, lastTransitionTime: timestamp(since) }] } },
    'status',
  );

async function handOver(scene) {
  await scene.patchHost({ serviceMode: true });
  await scene.untilHostSays('ServiceMode');
  await scene.server.powerOff();
  scene.server.history.length = 0;
}

test.concurrent('a node outlasts a repair: nothing is sent, then one rescue boot, the Event, and its own system', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const { kube, server, tenant } = scene;
  const { status } = await scene.provision();
  const [writes, oldMac] = [scene.diskWrites, server.hardware.nics[0].mac];
  await handOver(scene);
  await kube.untilReason(HetznerBareMetalMachine, 'worker', 'ServiceMode');
  expect(await annotationsOn(scene)).toHaveProperty([SKIP_REMEDIATION_ANNOTATION]);
  await reportNode(scene, 'Unknown');
  const [robotWrites, connections] = [tenant.robot.writes.length, server.sshConnections];
  await scene.annotateHost(REBOOT_ANNOTATION);
  await scene.patchHost({ description: 'so that it is known to have seen the annotation' });
  await scene.untilHostSays('ServiceMode');
  expect([tenant.robot.writes.length, server.sshConnections]).toEqual([robotWrites, connections]);

  const [newMac, newDisk] = [swapNic(server), swapDisk(server, scene.disks[1])];
  await scene.patchHost({ serviceMode: false });
  await scene.untilHostSays('Provisioned');
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
  expect((await kube.events('HardwareDetailsChanged')).map(({ message }) => message)).toEqual([
    `NIC: ${oldMac} -> ${newMac}; disk: ${scene.disks[1]} (480 GB) -> ${newDisk} (480 GB)`,
  ]);
  expect(scene.diskWrites).toEqual(writes);
  expect(server.system.links.vlan4010.address).toBe(`${(await scene.record()).vSwitch.ip}/24`);
  expect((await scene.untilRunning()).status.addresses).toEqual(status.addresses);

  // Its Node has been silent for longer than a health check allows.
  expect(Object.keys(await annotationsOn(scene))).toEqual([SKIP_REMEDIATION_ANNOTATION]);
  await reportNode(scene, 'True');
  await until('the health checks to resume', async () => Object.keys(await annotationsOn(scene)).length === 0);
});

test.concurrent("a node that CAPH installed is booted again too, and a user's skip-remediation stays", async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await scene.kube.annotate(Machine, 'worker', SKIP_REMEDIATION_ANNOTATION);
  await handOver(scene);
  await scene.patchHost({ serviceMode: false });
  await scene.untilHostSays('Provisioned');
  await until('the node', () => scene.server.system?.kind === 'installed');
  await scene.untilRunning();
  expect(scene.diskWrites).toEqual([[], []]);
  expect(await annotationsOn(scene)).toEqual({ [SKIP_REMEDIATION_ANNOTATION]: '' });
});

test.concurrent('a server that does not come back keeps its Machine, and goes on once its fault is lifted', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await handOver(scene);
  scene.server.listing.ignoresResets = true;
  await scene.patchHost({ serviceMode: false });
  for (const method of ['sw', 'hw']) await scene.ageReboot(method, 1);
  await scene.kube.untilReason(HetznerBareMetalMachine, 'worker', 'RebootTimedOut', 'Stalled');
  expect(Object.keys(await annotationsOn(scene))).toEqual([SKIP_REMEDIATION_ANNOTATION]);

  scene.server.listing.ignoresResets = false;
  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.untilHostSays('Provisioned');
  expect(scene.diskWrites).toEqual([[], []]);
});

test.concurrent('with its only system disk replaced, the host says what to do, and that keeps its data and address', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const { kube, tenant, server } = scene;
  const data = addData(server);
  await kube.apply(machineDeployment(POOL, 1));
  await orderForPool(tenant, 'first');
  await scene.untilRunning('first');
  const [before, { vSwitch }] = [data(), await scene.record()];
  await handOver(scene);
  const blank = swapDisk(server, scene.disks[0]);
  await scene.patchHost({ serviceMode: false });
  expect((await scene.untilHostSays('SystemDiskReplaced')).message).toMatch(/rootDeviceHints.*delete the Machine/);

  await scene.patchHost({ rootDeviceHints: { wwn: blank } });
  await scene.deleteMachine('first');
  await scene.untilHostSays('HeldForPool');
  await orderForPool(tenant, 'second');
  await scene.untilRunning('second');
  expect([data(), (await scene.record()).vSwitch.ip]).toEqual([before, vSwitch.ip]);
});

test.concurrent('a RAID that loses a disk boots, says so until it is rebuilt, and is then cleaned up whole', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: onRaid });
  const { kube, server, disks } = scene;
  await scene.provision({ installImage: { ...INSTALL_IMAGE, swraid: 1 }, ...NO_SSH });
  await until('the node', () => server.system?.isKubeletRunning);
  await handOver(scene);
  const blank = swapDisk(server, disks[1]);
  await scene.patchHost({ serviceMode: false });
  await scene.untilHostSays('Provisioned');
  const degraded = await kube.untilReason(
    HetznerBareMetalHost,
    scene.hostName,
    'SystemDiskReplaced',
    'SystemDisksPresent',
  );
  expect(degraded.message).toContain(`has lost ${disks[1]}`);

  await until('the node', () => server.system?.isKubeletRunning);
  cpSync(`${server.disk(disks[0])}/signature`, `${server.disk(blank)}/signature`);
  await scene.patchHost({ rootDeviceHints: { raid: { wwn: [disks[0], blank] } } });
  await kube.until(HetznerBareMetalHost, scene.hostName, (host) => !conditionOf(host, 'SystemDisksPresent'));
  await scene.deleteMachine();
  await scene.untilHostSays('Available');
  expect([disks[0], blank].map((wwn) => server.writesTo(wwn).at(-1))).toEqual(['wiped', 'wiped']);
});

test.concurrent('a RAID outlasts the swap of each of its disks in turn', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: onRaid });
  const { server, disks } = scene;
  await scene.provision({ installImage: { ...INSTALL_IMAGE, swraid: 1 } });
  await handOver(scene);
  const second = swapDisk(server, disks[1]);
  await scene.patchHost({ serviceMode: false });
  await scene.untilHostSays('Provisioned');
  await scene.patchHost({ rootDeviceHints: { raid: { wwn: [disks[0], second] } } });

  await handOver(scene);
  cpSync(server.disk(disks[0]), server.disk(second), { recursive: true, verbatimSymlinks: true });
  swapDisk(server, disks[0]);
  await scene.patchHost({ serviceMode: false });
  await scene.untilHostSays('Provisioned');
  expect(await scene.record()).toMatchObject({ installedDisks: [second], replacedDisks: [disks[0]], isClean: false });
});

test.concurrent.each([
  [
    'a new host key',
    (scene) =>
      writeTree(scene.server.disk(scene.disks[0]), { 'root/etc/ssh/ssh_host_ed25519_key': generateSshKey().private }),
  ],
  ['SSH elsewhere', (scene) => (scene.server.installedSshPort = 0)],
])('a node that comes back with %s is not reset for that', async (what, change) => {
  const scene = await Scene.set(sandbox);
  await scene.provision();
  await handOver(scene);
  change(scene);
  await scene.patchHost({ serviceMode: false });
  await until('the node', () => scene.server.system?.isKubeletRunning);
  if (what === 'SSH elsewhere') await reportNode(scene, 'True', new Date(Date.now() + 1000));
  await scene.untilHostSays('Provisioned');
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

test.concurrent('a machine that is deleted during a repair waits for the technician, who may take its system disk', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await handOver(scene);
  swapDisk(scene.server, scene.disks[0]);
  await scene.kube.delete(Machine, 'worker');
  await scene.untilRecord(({ provisioningState }) => provisioningState === 'deprovisioning');
  await scene.untilHostSays('ServiceMode');
  expect(scene.server.history).toEqual([]);
  await scene.patchHost({ serviceMode: false });
  await scene.kube.untilGone(Machine, 'worker');
  await scene.untilHostSays('Available');
});

test.concurrent('a host that was quarantined is read again after its repair, and one step returns it to the pool', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 900 } }) });
  Object.assign(scene.server.hardware.disks[0], { isFailing: true, sizeGB: 960 });
  await scene.order();
  await scene.untilHostSays('CheckDiskFailed');
  await scene.deleteMachine();
  await handOver(scene);
  swapDisk(scene.server, scene.disks[0]);
  await scene.patchHost({ serviceMode: false });
  await scene.untilHostSays('CheckDiskFailed');

  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.kube.untilEvent('HardwareDetailsChanged');
  await scene.untilHostSays('Available');
  await scene.provision({}, 'next');
});
