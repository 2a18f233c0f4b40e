import { appendFileSync, cpSync, mkdirSync, rmSync, utimesSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { swapDisk } from '../../harness/dedicated/technician.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { INSTALL_IMAGE, SSH_SPEC, wwnOf } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();
const NO_SSH = { sshSpec: { ...SSH_SPEC, noSSHAfterInstallImage: true } };

/** A node on a RAID of so many disks, beside a blank disk that is not its own. */
async function nodeOnRaid(swraidLevel, count, spec = {}) {
  const wwnsOf = ({ listing }, length) => Array.from({ length }, (_, index) => wwnOf(listing, index));
  const hostSpec = (server) => ({ rootDeviceHints: { raid: { wwn: wwnsOf(server, count) } } });
  const fixture = await HostFixture.set(sandbox, { hostSpec });
  const { server } = fixture;
  const wwns = wwnsOf(server, count + 1);
  server.hardware.disks = wwns.map((wwn) => ({ ...server.hardware.disks[0], wwn }));
  const [esp, root] = INSTALL_IMAGE.partitions;
  const partitions = [esp, { mount: '/boot', fileSystem: 'ext4', size: '1G' }, root];
  const machine = { installImage: { ...INSTALL_IMAGE, partitions, swraid: 1, swraidLevel }, ...spec };
  await fixture.provision(machine);
  await until('the node', () => server.system?.isKubeletRunning);
  await fixture.handOver();
  return { fixture, server, machine, members: wwns.slice(0, count), spare: wwns[count] };
}

async function takeBack(fixture, reason = 'Provisioned') {
  await fixture.patchHost({ serviceMode: false });
  return (await fixture.untilHostSays(reason)).message;
}

const degraded = async ({ kube, hostName }) =>
  (await kube.untilReason(HetznerBareMetalHost, hostName, 'SystemDiskReplaced', 'SystemDisksPresent')).message;
const untilMetric = ({ hostName }, state) =>
  until(state, () => sandbox.operator.metric('capi_hetzner_host_rebuild', `host="${hostName}"`, `state="${state}"`));
const messagesOf = async ({ kube }, reason) => (await kube.events(reason)).map(({ message }) => message);

test.concurrent('a mirror outlasts the swap of each disk in turn, and the old hints serve the next install', async () => {
  const { fixture, server, machine, members, spare } = await nodeOnRaid(1, 2);
  // The firmware and GRUB read only the first two partitions, so nobody waits for the third.
  for (const wwn of members)
    appendFileSync(`${server.disk(wwn)}/signature`, 'linux_raid_member:two swap\nlinux_raid_member:three swap\n');
  const first = swapDisk(server, members[0], { sizeGB: 960 });
  const finishCopy = server.disturbRecovery('hold');
  await fixture.patchHost({ serviceMode: false });
  await fixture.kube.until(HetznerBareMetalHost, fixture.hostName, (host) =>
    conditionOf(host, 'Ready').message.endsWith('array 1 of 2, 42% copied'),
  );

  // A reset ends the job, and leaves the new disk with partitions and half a member.
  await fixture.handOver();
  finishCopy();
  await takeBack(fixture);
  expect(server.writesTo(first).filter((write) => write === 'partitioned')).toHaveLength(1);
  expect(await messagesOf(fixture, 'RAIDRebuilt')).toEqual([expect.stringMatching(`${first}.*node copies the rest`)]);
  expect(conditionOf(await fixture.readHost(), 'SystemDisksPresent')).toBeUndefined();

  // The other disk goes while the root file system is still being copied.
  await fixture.handOver();
  const second = swapDisk(server, members[1]);
  writeTree(server.disk(first), { 'recovering-1': '' });
  expect(await takeBack(fixture, 'SystemDiskReplaced')).toMatch(`If ${members[1]} still works, have it put back`);
  expect(server.writesTo(second)).toEqual([]);
  await untilMetric(fixture, 'failed');

  // As if the node had finished its copy before that swap.
  await fixture.handOver();
  for (const partition of [1, 3]) rmSync(`${server.disk(first)}/recovering-${partition}`);
  await takeBack(fixture);
  expect(await fixture.hostState()).toMatchObject({ installedDisks: [first, second], isClean: false });
  expect(server.system.hostName).toBe('bm-worker');

  await fixture.deleteMachine();
  await fixture.provision(machine, 'next');
  expect((await fixture.readHost()).spec.rootDeviceHints.raid.wwn).toEqual(members);
  expect([first, second].map((wwn) => server.writesTo(wwn).at(-1))).toEqual(['installed', 'installed']);
  expect([server.writesTo(spare), server.hasBytesOn(spare)]).toEqual([[], false]);
});

test.concurrent('RAID 6 takes two new disks, one only once it is blank, and a clean-up wipes a half-copied one', async () => {
  const { fixture, server, members, spare } = await nodeOnRaid(6, 4, NO_SSH);
  const [blank, used] = [swapDisk(server, members[1]), swapDisk(server, members[3])];
  writeTree(server.disk(used), { signature: 'ceph_bluestore' });
  await takeBack(fixture);
  expect(await degraded(fixture)).toMatch(`not rebuilt: ${used} holds Ceph BlueStore, and only a blank disk is used`);
  expect(await messagesOf(fixture, 'RAIDRebuilt')).toEqual([expect.stringMatching(`${blank}.*All arrays have been`)]);
  expect([server.writesTo(used), server.hasBytesOn(used)]).toEqual([[], false]);
  await untilMetric(fixture, 'failed');

  await fixture.handOver();
  rmSync(`${server.disk(used)}/signature`);
  server.disturbRecovery('hold');
  await takeBack(fixture, 'RebuildingRAID');
  await untilMetric(fixture, 'running');
  await until('the copy', () => server.writesTo(used).includes('added to an array'));
  await fixture.deleteMachine();
  await fixture.untilHostSays('Available');
  const wwns = [members[0], blank, members[2], used, spare];
  expect(wwns.map((wwn) => server.writesTo(wwn).at(-1))).toEqual(['wiped', 'wiped', 'wiped', 'wiped', undefined]);
});

test.concurrent('RAID 10 runs on after the loss of two disks, if its arrays still start', async () => {
  const { fixture, server, members } = await nodeOnRaid(10, 4);
  server.hardware.disks = server.hardware.disks.filter(({ wwn }) => wwn !== members[1] && wwn !== members[3]);
  await takeBack(fixture);
  expect(await degraded(fixture)).toMatch('no disk is known to be the replacement');
  expect(server.system.hostName).toBe('bm-worker');
  // So that it no longer waits for them at boot.
  expect(server.writesTo(members[0]).at(-1)).toBe('its array was started for writing');
});

test.concurrent('a failed copy is taken back and the node runs; a rebuild by hand then counts', async () => {
  const { fixture, server, members } = await nodeOnRaid(1, 2, NO_SSH);
  const faulty = swapDisk(server, members[1]);
  server.disturbRecovery('fail');
  await takeBack(fixture);
  expect(await degraded(fixture)).toMatch(`has lost ${members[1]}, and was not rebuilt: The new disk failed`);
  expect(server.contentsOf(faulty).signature).not.toContain('linux_raid_member');

  await fixture.handOver();
  const small = swapDisk(server, faulty, { sizeGB: 240 });
  await takeBack(fixture);
  expect(await degraded(fixture)).toMatch(`${small} has 240000000000 bytes, and needs 480000000000`);
  expect(server.writesTo(small)).toEqual([]);

  await until('the node', () => server.system?.isKubeletRunning);
  cpSync(`${server.disk(members[0])}/signature`, `${server.disk(small)}/signature`);
  await fixture.patchHost({ rootDeviceHints: { raid: { wwn: [members[0], small] } } });
  await fixture.kube.until(HetznerBareMetalHost, fixture.hostName, (host) => !conditionOf(host, 'SystemDisksPresent'));
  await fixture.deleteMachine();
  await fixture.untilHostSays('Available');
  expect([members[0], small].map((wwn) => server.writesTo(wwn).at(-1))).toEqual(['wiped', 'wiped']);
});

test.concurrent('a disk that is refused after an interrupted copy keeps no half of a member for GRUB to read', async () => {
  const { fixture, server, members } = await nodeOnRaid(1, 2, NO_SSH);
  const dying = swapDisk(server, members[1]);
  server.disturbRecovery('hold');
  await takeBack(fixture, 'RebuildingRAID');
  await until('the copy', () => server.writesTo(dying).includes('added to an array'));
  await fixture.handOver();

  server.hardware.disks.find(({ wwn }) => wwn === dying).isFailing = true;
  await takeBack(fixture);
  expect(await degraded(fixture)).toMatch(`SMART reports a failure for ${dying}`);
  expect(server.contentsOf(dying).signature ?? '').not.toContain('linux_raid_member');
  expect(server.contentsOf(members[0]).signature).toContain('linux_raid_member');
});

test.concurrent('a disk that a rebuild has given up is blank again, and a partition made there since is not ours', async () => {
  const { fixture, server, members } = await nodeOnRaid(1, 2, NO_SSH);
  const added = swapDisk(server, members[1]);
  const mendCopy = server.disturbRecovery('fail');
  await takeBack(fixture);
  expect(server.contentsOf(added).signature).toBe('');

  // Such as plain dm-crypt.
  await fixture.handOver();
  mendCopy();
  writeTree(server.disk(added), { signature: '\n' });
  const writes = server.writesTo(added);
  await takeBack(fixture);
  expect(server.writesTo(added)).toEqual(writes);
  expect(await degraded(fixture)).toMatch(`${added} holds a partition or volume with unknown contents`);
  await fixture.untilBootedFromDisk();
  await fixture.deleteMachine();
  await fixture.untilHostSays('Available');
  expect([server.writesTo(members[0]).at(-1), server.writesTo(added)]).toEqual(['wiped', writes]);
});

test.concurrent('a job that fails three times for another cause than the copy is taken back, and the node runs', async () => {
  const { fixture, server, members } = await nodeOnRaid(1, 2, NO_SSH);
  const added = swapDisk(server, members[1]);
  server.disturbRecovery('hold');
  await takeBack(fixture, 'RebuildingRAID');
  await until('the copy', () => server.writesTo(added).includes('added to an array'));

  // From now on the job cannot write its progress.
  const { root } = server.system;
  await until('the fault', () => mkdirSync(`${root}/root/output.json.new`) ?? true);
  for (const tries of [1, 2]) {
    await fixture.kube.until(HetznerBareMetalHost, fixture.hostName, (host) =>
      conditionOf(host, 'Ready').message.startsWith(`Try ${tries} of 3`),
    );
    utimesSync(`${root}/root/capi-hetzner/rebuild/exit-code`, 0, 0);
    await fixture.patchHost({ description: `after try ${tries}` });
  }
  expect(await degraded(fixture)).toMatch(/not rebuilt: it has failed 3 times.*Is a directory/s);
  expect(server.contentsOf(added).signature).toBe('');
  await until('the node', () => server.system?.isKubeletRunning);
});

test.concurrent('a backup from the middle of a rebuild reboots no running node, but a power cut is outlasted', async () => {
  const { fixture, server, members } = await nodeOnRaid(1, 2, NO_SSH);
  const added = swapDisk(server, members[1]);
  const finishCopy = server.disturbRecovery('hold');
  await takeBack(fixture, 'RebuildingRAID');
  await until('the copy', () => server.writesTo(added).includes('added to an array'));
  const backup = await fixture.readHost();
  await server.powerOff();
  await fixture.untilHostSays('RescueSystemUnreachable');
  finishCopy();
  server.powerCycle();
  await fixture.kube.untilEvent('RAIDRebuilt');
  await fixture.untilHostSays('Provisioned');
  await until('the node', () => server.system?.kind === 'installed' && server.system.daemon);

  const [boots, robotWrites] = [fixture.boots, fixture.tenant.robot.writes.length];
  for (const servicePhase of ['booting', 'rebuilding']) {
    await fixture.restoreHost({ ...backup, spec: { ...backup.spec, status: { ...backup.spec.status, servicePhase } } });
    await fixture.untilHostState((state) => !state.servicePhase);
    expect([fixture.boots, fixture.tenant.robot.writes.length]).toEqual([boots, robotWrites]);
  }
  await fixture.kube.until(HetznerBareMetalHost, fixture.hostName, (host) =>
    conditionOf(host, 'SystemDisksPresent')?.message.includes('the node runs again'),
  );
  await fixture.patchHost({ rootDeviceHints: { raid: { wwn: [members[0], added] } } });
  await fixture.kube.until(HetznerBareMetalHost, fixture.hostName, (host) => !conditionOf(host, 'SystemDisksPresent'));
});
