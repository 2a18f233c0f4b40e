import { expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { lose } from '../../harness/backups.ts';
import { HostFixture, hoursAgo, OTHER_HOST_NAME, OTHER_SYSTEM } from '../../harness/fixtures/host.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();
const INSTALL = ['reset sw', 'boot rescue', 'reboot', 'boot installed'];

async function installing() {
  const fixture = await HostFixture.set(sandbox);
  const release = fixture.server.holdInstaller();
  await fixture.order();
  await until('the installer', () => fixture.server.isInstallerHeld);
  await fixture.untilHostSays('Installing');
  return { fixture, release };
}

function untilNoConnection({ server }: HostFixture) {
  return until('the connection to close', () => server.system.daemon.openConnections === 0, 30_000);
}

async function pause({ kube, hostName }: HostFixture) {
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerBareMetalHost, hostName, 'Paused', 'Paused');
}

const resume = ({ kube }: HostFixture) => kube.patch(Cluster, CLUSTER, { spec: { paused: false } });

test.concurrent('an install takes at most four SSH connections, and none stays open to the node', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  await fixture.provisionSlowly();

  expect(fixture.server.sshConnections).toBeLessThanOrEqual(4);
  await untilNoConnection(fixture);
});

test.concurrent.each([
  ['paused', pause],
  ['deleted', ({ kube, hostName }: HostFixture) => lose(kube, HetznerBareMetalHost, hostName)],
])('the connection is closed when its host is %s', async (_title, action) => {
  const { fixture } = await installing();
  expect(fixture.server.system.daemon.openConnections).toBe(1);
  await action(fixture);
  await untilNoConnection(fixture);
});

test.concurrent('a loss of power in mid-install is noticed, and does not count as a failed install', async () => {
  const { fixture, release } = await installing();
  const { server } = fixture;
  await server.losePower();
  release();
  server.listing.armedWith = server.listing.lastRescue.keys;
  server.powerCycle();

  await fixture.kube.untilEvent('RescueSystemLost');
  await fixture.untilRunning();
  expect(fixture.boots.slice(-4)).toEqual(INSTALL);
});

test.concurrent('a pause does not use up the time that a silent rescue system is given', async () => {
  const { fixture } = await installing();
  const { kube, hostName } = fixture;
  await fixture.server.powerOff();
  await fixture.untilHostSays('RescueSystemUnreachable');
  await pause(fixture);
  const { status } = await fixture.readHost();
  // The default --reboot-timeout ends a moment from now, and so has passed when the pause ends.
  const lastTransitionTime = hoursAgo(598 / 3600);
  const conditions = status.conditions.map((condition) => ({ ...condition, lastTransitionTime }));
  await kube.patch(HetznerBareMetalHost, hostName, { status: { conditions } }, 'status');
  await resume(fixture);

  await until('the deadline to pass', () => Date.now() - Date.parse(lastTransitionTime) > 603_000);
  await fixture.untilHostSays('RescueSystemUnreachable');
  expect(conditionOf(await fixture.readHost(), 'SSHReachable').status).toBe('False');
  expect(await kube.events('RescueSystemLost')).toEqual([]);
});

test.concurrent('a rescue system that a command has renamed still installs the host', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.answerWith('rescue', OTHER_HOST_NAME);
  await fixture.provision();
  expect(fixture.boots).toEqual(INSTALL);
});

test.concurrent('a system that is not the rescue system is sent no job, whichever host key it has', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.answerWith('rescue', OTHER_SYSTEM);
  await fixture.order();

  expect((await fixture.kube.untilEvent('RescueSystemLost')).message).toContain('has not booted into rescue');
  expect(fixture.diskWrites).toEqual([[], []]);
});

test.concurrent('a reboot out of rescue that was sent but not stored is not followed by a reset', async () => {
  const { fixture, release } = await installing();
  const { server } = fixture;
  let finishBoot: () => void;
  server.bootGate = new Promise<void>((resolve) => (finishBoot = resolve));
  release();
  await until('the reboot', () => fixture.boots.includes('reboot'));
  await fixture.untilHostSays('BootingInstalledSystem');
  await pause(fixture);
  finishBoot();
  await until('the node', () => server.system?.daemon);
  await fixture.patchHost({ status: { rebootTriggeredAt: null, sshSpec: { noSSHAfterInstallImage: true } } });
  await resume(fixture);

  await fixture.untilRunning();
  expect(fixture.boots).toEqual(INSTALL);
});
