import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { serialOf } from '../../harness/dedicated/hardware.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { wwnOf } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox();
const protecting = (spec = {}) => ({ hostSpec: ({ listing }) => ({ protectedDisks: [wwnOf(listing, 1)], ...spec }) });

test.concurrent('a rule and wipe-disk=all pass over a protected disk, however its name is written', async () => {
  const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 100 } }) });
  const data = addData(fixture.server);
  const before = data();
  writeTree(fixture.server.disk(fixture.disks[0]), { signature: 'zfs_member' });
  await fixture.patchHost({ protectedDisks: [` ${serialOf(fixture.disks[1]).toUpperCase()}\n`] });
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.provision();
  expect((await fixture.kube.untilEvent('WipeDiskDone')).message).toBe(`Wiped ${fixture.disks[0]}`);
  await fixture.deleteMachine();
  await fixture.kube.untilEvent('SuccessfulResetKubeAdm');
  expect(data()).toEqual(before);
});

test.concurrent('a hint or a wipe that names a protected disk, or a slip in the list, stops before any write', async () => {
  const fixture = await HostFixture.set(sandbox, protecting());
  const [root, data] = fixture.disks;
  await fixture.patchHost({ rootDeviceHints: { wwn: data } });
  await fixture.order();
  expect((await fixture.untilHostSays('RootDeviceHintsInvalid')).message).toContain('is in spec.protectedDisks');

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, data);
  await fixture.patchHost({ rootDeviceHints: { wwn: root } });
  expect((await fixture.untilHostSays('WipeDiskFailed')).message).toContain('spec.protectedDisks is never wiped');

  await fixture.patchHost({ protectedDisks: [`${data}f`] });
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  expect((await fixture.untilHostSays('ProtectedDiskMissing')).message).toContain(`${data}f`);
  expect(fixture.diskWrites).toEqual([[], []]);
});

test.concurrent('a running node reports a missing protected disk, and no clean-up touches a protected system disk', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision();
  await fixture.patchHost({ protectedDisks: [fixture.disks[0], '0xdead'] });
  await fixture.kube.untilReason(
    HetznerBareMetalHost,
    fixture.hostName,
    'ProtectedDiskMissing',
    'ProtectedDisksPresent',
  );
  await fixture.untilHostSays('Provisioned');
  await fixture.kube.untilEvent('ProtectedDiskMissing');

  const history = [...fixture.server.history];
  await fixture.deleteMachine();
  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain('is in spec.protectedDisks');
  expect(fixture.server.history).toEqual(history);
});

test.concurrent.each([
  ['/var/lib/etcd/wal', '/dev/sdb', {}],
  ['/var/lib/etcd', 'tank/etcd', protecting()],
])('a node that has %s on %s is cleaned up from rescue, which spares that', async (path, source, options) => {
  const fixture = await HostFixture.set(sandbox, options);
  await fixture.provision();
  // The sandbox mounts no second disk, so findmnt is told of one.
  const { server } = fixture;
  const { root, confinement } = server.system;
  const answers = `*TARGET) echo ${path} ;; *" ${path}") echo xfs ${source} ;; *) echo ext4 /dev/sda ;;`;
  writeTree(root, { [`${path}/db`]: '', 'etc/mounted': `findmnt() { case $* in ${answers} esac; }\n` });
  server.interceptCommand = async (start) =>
    server.system?.kind === 'installed' ? confinement.start('BASH_ENV=/etc/mounted bash -s') : start();
  await fixture.deleteMachine();
  expect((await fixture.kube.untilEvent('FailedResetKubeAdm')).message).toContain(`${path} lies on ${source}`);
  expect(fixture.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);
});
