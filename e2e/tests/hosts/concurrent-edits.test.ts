import { expect, test } from '@jest/globals';
import { REBOOT_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { host } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

// Somebody edits a host between a step on its server and the record of that step.

const sandbox = useSandbox();

test.concurrent('an edit of the host while it is rebooted, wiped or cleaned up repeats none of these', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { tenant, server, disks } = fixture;
  const historyAtEdits = [];
  const edit = () => fixture.annotateHost('example.com/edits', `${historyAtEdits.push([...server.history])}`);
  const effects = () =>
    [fixture.diskWrites.flat().filter((write) => write === 'wiped'), server.system?.isKubeletRunning].join();
  tenant.robot.intercept(async ({ method, path }, proceed) => {
    if (method === 'POST' && path.startsWith('/reset')) await edit();
    return proceed();
  });
  server.interceptCommand = async (start) => {
    const [before, { system }, command] = [effects(), server, start()];
    const exitCode = command.exitCode.then(async (code) => {
      if (server.system === system && effects() !== before) await edit();
      return code;
    });
    return { ...command, exitCode };
  };
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[1]);
  await fixture.provision();
  expect([fixture.boots, fixture.diskWrites[1]]).toEqual([
    ['reset sw', 'boot rescue', 'reboot', 'boot installed'],
    ['wiped'],
  ]);

  await fixture.deleteMachine();
  expect([server.system.isKubeletRunning, server.history]).toEqual([false, historyAtEdits.at(-1)]);

  await fixture.provision({}, 'next');
  const [writes] = fixture.diskWrites;
  await server.powerOff();
  await fixture.deleteMachine('next');
  expect(fixture.diskWrites).toEqual([[...writes, 'wiped'], ['wiped']]);
  expect(historyAtEdits.at(-1)).toEqual(server.history);
});

test.concurrent("an edit of the host during a requested reset does not lose Robot's confirmation", async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  fixture.tenant.robot.interceptOnce(/^POST \/reset/, (_request, proceed) =>
    fixture.annotateHost('example.com/edited').then(proceed),
  );
  await fixture.annotateHost(REBOOT_ANNOTATION);
  await fixture.untilAnnotationGoes(REBOOT_ANNOTATION);
  await fixture.kube.untilEvent('RebootSucceeded');
  expect(fixture.tenant.robot.requests(/^POST \/reset/)).toHaveLength(1);
});

test.concurrent('a wipe-disk from Git that changes during its wipe is remembered, and the new one acts too', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { kube, server, disks } = fixture;
  kube.keepsManagedFields = true;
  const sync = (wwn) =>
    kube.apply({
      ...host(server.listing),
      metadata: { name: fixture.hostName, annotations: { [WIPE_DISK_ANNOTATION]: wwn } },
    });
  let change;
  server.interceptCommand = async (start) => {
    const command = start();
    const exitCode = command.exitCode.then(async (code) => {
      if (fixture.diskWrites[1].length > 0) await (change ??= sync(disks[0]));
      return code;
    });
    return { ...command, exitCode };
  };
  await fixture.untilHostSays('Available');
  await sync(disks[1]);
  await fixture.provision();
  expect((await fixture.hostState()).fulfilledRequests.map(({ value }) => value)).toEqual([disks[1], disks[0]]);
  expect(fixture.diskWrites).toEqual([['wiped', 'wiped', 'installed'], ['wiped']]);
});
