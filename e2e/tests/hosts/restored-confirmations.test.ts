import { expect, test } from '@jest/globals';
import { ERASE_ANNOTATION, HAND_OVER_ANNOTATION, PAUSED_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { CLUSTER, host } from '../../harness/manifests.ts';
import { robotTime } from '../../harness/robot/replies.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// A restore of etcd brings back the same object, with a confirmation that has acted since. The data on the disks is a
// later node's, whose clean-up from rescue has left no system that shows a date.

const sandbox = useSandbox();

async function freeHost() {
  const fixture = await HostFixture.set(sandbox);
  for (const disk of fixture.server.hardware.disks) disk.sizeGB = 40;
  await fixture.untilHostSays('Available');
  return fixture;
}

/** Robot remembers a boot of the rescue system that the backup knows nothing of. */
function bootRescueUnseen({ server }, inMs = 60_000) {
  server.listing.lastRescue = { keys: [], hostKeys: [], bootTime: robotTime(Date.now() + inMs) };
}

/** Gives the message, once the host has stalled for this reason with no more than these writes to its data disk. */
async function untilRefused(fixture, reason, writes = []) {
  const ready = await until('the decision', async () => {
    const condition = conditionOf(await fixture.readHost(), 'Ready');
    return (condition?.reason === reason || fixture.diskWrites[1].length > writes.length) && condition;
  });
  expect(fixture.diskWrites[1]).toEqual(writes);
  return ready.message;
}

test.concurrent('an erase that had not begun, or whose server was booting, spares later data until it is renewed', async () => {
  const fixture = await freeHost();
  const { server, disks } = fixture;
  await fixture.patchHost({ maintenanceMode: true });
  await fixture.annotateHost(ERASE_ANNOTATION, disks[1]);
  await fixture.untilHostState(({ confirmations }) => confirmations);
  const notBegun = await fixture.readHost();
  notBegun.spec.maintenanceMode = false;
  let boot: () => void;
  server.bootGate = new Promise((resolve) => (boot = resolve));
  await fixture.patchHost({ maintenanceMode: false });
  await fixture.untilHostState(({ rebootTriggeredAt }) => rebootTriggeredAt);
  const booting = await fixture.readHost();
  boot();
  await fixture.untilAnnotationGoes(ERASE_ANNOTATION);
  await fixture.reinspect();
  addData(server);

  const boots = fixture.boots;
  await fixture.restoreHost(notBegun);
  expect(await untilRefused(fixture, 'EraseOutdated', ['overwritten'])).toContain(
    'older than a boot of the rescue system',
  );
  await fixture.annotateHost(ERASE_ANNOTATION, null);
  await fixture.untilHostSays('Available');
  await fixture.restoreHost(booting);
  const message = await untilRefused(fixture, 'EraseOutdated', ['overwritten']);
  expect(fixture.boots).toEqual(boots);

  await fixture.annotateHost(ERASE_ANNOTATION, /erase="(.*?)"/.exec(message)[1]);
  await fixture.untilAnnotationGoes(ERASE_ANNOTATION);
  expect(fixture.diskWrites).toEqual([[], ['overwritten', 'overwritten']]);
});

test.concurrent('so does one whose reboot has timed out, and one that the operator had not yet seen', async () => {
  const fixture = await freeHost();
  const { server, disks } = fixture;
  addData(server);
  server.bootGate = new Promise(() => {});
  await fixture.annotateHost(ERASE_ANNOTATION, disks[1]);
  await fixture.untilRebootSent('sw');
  bootRescueUnseen(fixture);
  await fixture.passDeadline('rebootTriggeredAt');
  await untilRefused(fixture, 'EraseOutdated');

  await fixture.annotateHost(ERASE_ANNOTATION, null);
  await fixture.untilHostSays('Available');
  // Only its field manager shows when the annotation was set.
  fixture.kube.keepsManagedFields = true;
  await fixture.kube.apply(host(server.listing));
  await fixture.annotateHost(PAUSED_ANNOTATION);
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  bootRescueUnseen(fixture, 1000);
  await until('that time to pass', () => robotTime() >= server.listing.lastRescue.bootTime);
  await fixture.annotateHost(PAUSED_ANNOTATION, null);
  await untilRefused(fixture, 'EraseOutdated');
});

test.concurrent('wipe-disk and hand-over-to lapse too, but not for a boot from before they were set', async () => {
  const fixture = await freeHost();
  const { server, kube, disks } = fixture;
  addData(server);
  await fixture.patchHost({ status: { hetznerClusterRef: '', servedCluster: 'old' } });
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await fixture.annotateHost(HAND_OVER_ANNOTATION, CLUSTER);
  await fixture.untilHostState(({ confirmations }) => confirmations?.length === 2);
  bootRescueUnseen(fixture);
  await fixture.order();
  expect(await untilRefused(fixture, 'WipeDiskOutdated')).toContain('older than a boot of the rescue system');
  expect((await kube.untilEvent('RequestIgnored')).message).toContain(HAND_OVER_ANNOTATION);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, null);
  await untilRefused(fixture, 'DataOfAnotherCluster');

  await fixture.deleteMachine();
  bootRescueUnseen(fixture, -60_000);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, `${disks[1]} # 2`);
  await fixture.order({}, 'next');
  await kube.untilEvent('WipeDiskDone');
});
