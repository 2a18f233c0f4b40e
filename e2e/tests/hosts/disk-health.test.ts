import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { PAUSED_ANNOTATION, REMOVED_DISKS_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { runToEnd } from '../../harness/command.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { serialOf } from '../../harness/dedicated/hardware.ts';
import { mirrorStatus, smartReport } from '../../harness/dedicated/health.ts';
import { swapDisk } from '../../harness/dedicated/technician.ts';
import { FLOOD, HostFixture } from '../../harness/fixtures/host.ts';
import { INSTALL_IMAGE } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// The tests restart the operator, and so run one at a time.

const INTERVAL_MS = 200;
const sandbox = useSandbox({ operator: { flags: [`--disk-health-interval=${INTERVAL_MS}ms`] } });

async function untilSays({ kube, hostName }: HostFixture, type: string, status: string, reason: string) {
  const host = await kube.until(HetznerBareMetalHost, hostName, (one) => {
    const condition = conditionOf(one, type);
    return condition?.status === status && condition.reason === reason;
  });
  return conditionOf(host, type).message;
}

function show({ server }: HostFixture, files: Record<string, string>) {
  writeTree(server.system.bootFolder, files);
}

/** Each reading makes a connection, so by the third, one has begun and ended since now. */
async function untilReadAgain({ server }: HostFixture) {
  const before = server.sshConnections;
  await until('further readings', () => server.sshConnections >= before + 3);
}

async function messagesOf({ kube }: HostFixture, reason: string) {
  const events = await until(reason, async () => (await kube.events(reason)).length > 0 && kube.events(reason));
  return events.map(({ message, count }) => `${count}x ${message}`);
}

test('a running node: each fault is reported once, nothing else is written, and the host stays Ready', async () => {
  const fixture = await HostFixture.set(sandbox, {
    hostSpec: ({ hardware }) => ({ rootDeviceHints: { raid: { wwn: hardware.disks.map(({ wwn }) => wwn) } } }),
  });
  const { server, kube } = fixture;
  const [serialNumber, number] = [serialOf(fixture.disks[1]), server.listing.number];
  await untilSays(fixture, 'DisksHealthy', 'Unknown', 'DisksNotMonitored');
  await fixture.provision({ installImage: { ...INSTALL_IMAGE, swraid: 1 } });
  await untilSays(fixture, 'DisksHealthy', 'True', 'Healthy');
  const boots = fixture.boots;

  show(fixture, { mdstat: mirrorStatus('sdb2[1] sda2[0]', 2, 'resync = 12.0%') });
  await untilSays(fixture, 'RAIDHealthy', 'True', 'Healthy');
  const { resourceVersion } = (await fixture.readHost()).metadata;
  show(fixture, { mdstat: mirrorStatus('sdb2[1] sda2[0]', 2, 'check = 55.1%') });
  await untilReadAgain(fixture);
  expect((await fixture.readHost()).metadata.resourceVersion).toBe(resourceVersion);

  show(fixture, {
    mdstat: mirrorStatus('sdb2[1](F) sda2[0]', 1),
    'smart/sdb': smartReport({ serialNumber, model: 'Micron 5300', pendingSectors: 8 }),
  });
  const degraded = `Array md1 is degraded: raid1, 1 of 2 members in sync, lost ${serialNumber} (Micron 5300)`;
  const failing = `Disk ${serialNumber} (Micron 5300): 8 pending sectors`;
  expect(await untilSays(fixture, 'RAIDHealthy', 'False', 'RAIDDegraded')).toBe(degraded);
  expect(await untilSays(fixture, 'DisksHealthy', 'False', 'DiskFailing')).toBe(failing);
  await messagesOf(fixture, 'DiskFailing');

  await sandbox.operator.restart();
  await untilReadAgain(fixture);
  await fixture.restoreHost(await fixture.readHost());
  await untilSays(fixture, 'RAIDHealthy', 'False', 'RAIDDegraded');
  await untilReadAgain(fixture);
  expect(await messagesOf(fixture, 'RAIDDegraded')).toEqual([`1x Server ${number}: ${degraded}`]);
  expect(await messagesOf(fixture, 'DiskFailing')).toEqual([`1x Server ${number}: ${failing}`]);

  const heal = fixture.answerWith('installed', FLOOD);
  expect(await untilSays(fixture, 'RAIDHealthy', 'Unknown', 'DisksUnreadable')).toBe(
    `The server printed more than 1 MiB. The last reading found: ${degraded}`,
  );
  const { exitCode, stdout } = await runToEnd(
    [...BUNDLE, 'doctor', '-o', 'json', '-n', fixture.tenant.namespace],
    sandbox.operatorEnv,
  );
  expect(JSON.parse(stdout).filter(({ check }) => check === 'Disks')).toMatchObject([
    { result: 'problem', message: expect.stringContaining(failing), cure: expect.stringContaining('swap') },
    { result: 'problem', message: expect.stringContaining(degraded) },
    { result: 'warning', message: expect.stringContaining('DisksUnreadable') },
  ]);
  expect(exitCode).toBe(2);
  const metric = (name, ...labels) => sandbox.operator.metric(name, `host="${fixture.hostName}"`, ...labels);
  expect(await metric('capi_hetzner_disk_problem', `number="${serialNumber}"`, 'problem="PendingSectors"')).toBe(1);
  expect(await metric('capi_hetzner_raid_arrays', 'state="Degraded"')).toBe(1);
  await until('the metric', () => metric('capi_hetzner_disk_health_unknown', 'reason="DisksUnreadable"'));
  heal();
  show(fixture, { 'hidden-sdb': '', mdstat: mirrorStatus('sda2[0]', 1) });
  await untilSays(fixture, 'DisksHealthy', 'False', 'DiskMissing');
  expect(await untilSays(fixture, 'RAIDHealthy', 'False', 'RAIDDegraded')).toBe(degraded);
  await fixture.annotateHost(REMOVED_DISKS_ANNOTATION, ` other, ${serialNumber.toLowerCase()}`);
  await untilSays(fixture, 'DisksHealthy', 'True', 'Healthy');

  show(fixture, { 'smart/sda': '#!/bin/bash\nexit 127' });
  chmodSync(join(server.system.bootFolder, 'smart/sda'), 0o755);
  await untilSays(fixture, 'DisksHealthy', 'Unknown', 'SmartctlMissing');
  await untilSays(fixture, 'RAIDHealthy', 'False', 'RAIDDegraded');

  await untilSays(fixture, 'Ready', 'True', 'Provisioned');
  expect(fixture.boots).toEqual(boots);
  await fixture.deleteMachine();
  await kube.until(HetznerBareMetalHost, fixture.hostName, (one) => !conditionOf(one, 'RAIDHealthy'));
});

test('a failing data disk is reported by the install, a paused or hanging node is left alone, and a swap clears it', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  server.hardware.disks[1].isFailing = true;
  const finishInstall = server.holdInstaller();
  await fixture.order();
  await fixture.untilHostSays('Installing');
  expect(await untilSays(fixture, 'DisksHealthy', 'False', 'DiskFailing')).toBe(
    `Disk ${serialOf(fixture.disks[1])} (Micron 5300): SMART's verdict is FAILED (Reallocated_Sector_Ct)`,
  );
  finishInstall();
  await fixture.untilRunning();
  show(fixture, { mdstat: mirrorStatus('sdb2[1] sda2[0]', 2) });
  await untilSays(fixture, 'RAIDHealthy', 'True', 'Healthy');

  await fixture.annotateHost(PAUSED_ANNOTATION, 'true');
  await untilSays(fixture, 'Paused', 'True', 'Paused');
  await sleep(INTERVAL_MS);
  const connections = server.sshConnections;
  await sleep(3 * INTERVAL_MS);
  expect(server.sshConnections).toBe(connections);

  // The reading that hangs is not waited for.
  const heal = fixture.answerWith('installed', 'sleep 600');
  await fixture.annotateHost(PAUSED_ANNOTATION, null);
  await until('a reading', () => server.sshConnections > connections);
  await fixture.patchHost({ serviceMode: true });
  expect(await untilSays(fixture, 'DisksHealthy', 'Unknown', 'DisksNotMonitored')).toContain('FAILED');
  heal();
  await server.powerOff();
  swapDisk(server, fixture.disks[1]);
  let boot;
  server.bootGate = new Promise((resolve) => (boot = resolve));
  await fixture.patchHost({ serviceMode: false });
  await fixture.untilHostSays('BootingRescue');
  expect(await untilSays(fixture, 'RAIDHealthy', 'Unknown', 'DisksNotMonitored')).toContain('since the repair');
  boot();
  await untilSays(fixture, 'DisksHealthy', 'True', 'Healthy');
  await fixture.untilHostSays('Provisioned');
  expect(await messagesOf(fixture, 'DiskFailing')).toHaveLength(1);
  expect(await messagesOf(fixture, 'DiskFindingCleared')).toHaveLength(1);
});
