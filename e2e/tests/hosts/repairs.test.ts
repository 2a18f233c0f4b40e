import { expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { PERMANENT_ERROR_ANNOTATION, REBOOT_ANNOTATION, SKIP_REMEDIATION_ANNOTATION } from '../../../api/names.ts';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { swapDisk, swapNic } from '../../harness/dedicated/technician.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { addData, orderForPool, POOL } from '../../harness/fixtures/pool.ts';
import { machineDeployment } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { timestamp } from '../../harness/timestamp.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

const annotationsOn = async ({ kube }, name = 'worker') => (await kube.get(Machine, name)).metadata.annotations ?? {};
const reportNode = ({ kube }, status, since) =>
  kube.patch(
    Machine,
    'worker',
    { status: { conditions: [{ type: 'NodeReady', status, lastTransitionTime: timestamp(since) }] } },
    'status',
  );

test.concurrent('a node outlasts a repair: nothing is sent, then one rescue boot, the Event, and its own system', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { kube, server, tenant } = fixture;
  const { status } = await fixture.provision();
  const [writes, oldMac] = [fixture.diskWrites, server.hardware.nics[0].mac];
  await fixture.handOver();
  await kube.untilReason(HetznerBareMetalMachine, 'worker', 'ServiceMode');
  expect(await annotationsOn(fixture)).toHaveProperty([SKIP_REMEDIATION_ANNOTATION]);
  await reportNode(fixture, 'Unknown');
  const [robotWrites, connections] = [tenant.robot.writes.length, server.sshConnections];
  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.patchHost({ description: 'so that it is known to have seen the annotation' });
  await fixture.untilHostSays('ServiceMode');
  expect([tenant.robot.writes.length, server.sshConnections]).toEqual([robotWrites, connections]);

  const [newMac, newDisk] = [swapNic(server), swapDisk(server, fixture.disks[1])];
  await fixture.patchHost({ serviceMode: false });
  await fixture.untilHostSays('Provisioned');
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
  expect((await kube.events('HardwareDetailsChanged')).map(({ message }) => message)).toEqual([
    `NIC: ${oldMac} -> ${newMac}; disk: ${fixture.disks[1]} (480 GB) -> ${newDisk} (480 GB)`,
  ]);
  expect(fixture.diskWrites).toEqual(writes);
  expect(server.system.links.vlan4010.address).toBe(`${(await fixture.hostState()).vSwitch.ip}/24`);
  expect((await fixture.untilRunning()).status.addresses).toEqual(status.addresses);

  // Its Node has been silent for longer than a health check allows.
  expect(Object.keys(await annotationsOn(fixture))).toEqual([SKIP_REMEDIATION_ANNOTATION]);
  await reportNode(fixture, 'True');
  await until('the health checks to resume', async () => Object.keys(await annotationsOn(fixture)).length === 0);
});

test.concurrent("a node that CAPH installed is booted again too, and a user's skip-remediation stays", async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.kube.annotate(Machine, 'worker', SKIP_REMEDIATION_ANNOTATION);
  await fixture.handOver();
  await fixture.patchHost({ serviceMode: false });
  await fixture.untilHostSays('Provisioned');
  await until('the node', () => fixture.server.system?.kind === 'installed');
  await fixture.untilRunning();
  expect(fixture.diskWrites).toEqual([[], []]);
  expect(await annotationsOn(fixture)).toEqual({ [SKIP_REMEDIATION_ANNOTATION]: '' });
});

test.concurrent('a server that does not come back keeps its Machine, and goes on once its fault is lifted', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.handOver();
  fixture.server.listing.ignoresResets = true;
  await fixture.patchHost({ serviceMode: false });
  for (const method of ['sw', 'hw']) await fixture.timeOutReboot(method);
  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'RebootTimedOut', 'Stalled');
  expect(Object.keys(await annotationsOn(fixture))).toEqual([SKIP_REMEDIATION_ANNOTATION]);

  fixture.server.listing.ignoresResets = false;
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilHostSays('Provisioned');
  expect(fixture.diskWrites).toEqual([[], []]);
});

test.concurrent('with its only system disk replaced, the host says what to do, and that keeps its data and address', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { kube, tenant, server } = fixture;
  const data = addData(server);
  await kube.apply(machineDeployment(POOL, 1));
  await orderForPool(tenant, 'first');
  await fixture.untilRunning('first');
  const [before, { vSwitch }] = [data(), await fixture.hostState()];
  await fixture.handOver();
  const blank = swapDisk(server, fixture.disks[0]);
  await fixture.patchHost({ serviceMode: false });
  expect((await fixture.untilHostSays('SystemDiskReplaced')).message).toMatch(/rootDeviceHints.*delete the Machine/);

  await fixture.patchHost({ rootDeviceHints: { wwn: blank } });
  await fixture.deleteMachine('first');
  await fixture.untilHostSays('HeldForPool');
  await orderForPool(tenant, 'second');
  await fixture.untilRunning('second');
  expect([data(), (await fixture.hostState()).vSwitch.ip]).toEqual([before, vSwitch.ip]);
});

test.concurrent.each([
  [
    'a new host key',
    (fixture) =>
      writeTree(fixture.server.disk(fixture.disks[0]), {
        'root/etc/ssh/ssh_host_ed25519_key': generateKeyPair().private,
      }),
  ],
  ['SSH elsewhere', (fixture) => (fixture.server.installedSshPort = 0)],
])('a node that comes back with %s is not reset for that', async (what, change) => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision();
  await fixture.handOver();
  change(fixture);
  await fixture.patchHost({ serviceMode: false });
  await until('the node', () => fixture.server.system?.isKubeletRunning);
  if (what === 'SSH elsewhere') await reportNode(fixture, 'True', new Date(Date.now() + 1000));
  await fixture.untilHostSays('Provisioned');
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot installed']);
});

test.concurrent('a machine that is deleted during a repair waits for the technician, who may take its system disk', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.handOver();
  swapDisk(fixture.server, fixture.disks[0]);
  await fixture.kube.delete(Machine, 'worker');
  await fixture.untilHostState(({ provisioningState }) => provisioningState === 'deprovisioning');
  await fixture.untilHostSays('ServiceMode');
  expect(fixture.server.history).toEqual([]);
  await fixture.patchHost({ serviceMode: false });
  await fixture.kube.untilGone(Machine, 'worker');
  await fixture.untilHostSays('Available');
});

test.concurrent('a host that was quarantined is read again after its repair, and one step returns it to the pool', async () => {
  const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 900 } }) });
  Object.assign(fixture.server.hardware.disks[0], { isFailing: true, sizeGB: 960 });
  await fixture.order();
  await fixture.untilHostSays('CheckDiskFailed');
  await fixture.deleteMachine();
  await fixture.handOver();
  swapDisk(fixture.server, fixture.disks[0]);
  await fixture.patchHost({ serviceMode: false });
  await fixture.untilHostSays('CheckDiskFailed');

  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.kube.untilEvent('HardwareDetailsChanged');
  await fixture.untilHostSays('Available');
  await fixture.provision({}, 'next');
});
