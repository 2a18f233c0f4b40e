import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { writeTree } from '../sandbox/dedicated/files.ts';
import { serialOf } from '../sandbox/dedicated/hardware.ts';
import { wwnOf } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { addData } from './pool.ts';
import { Scene } from './scene.ts';

const sandbox = useSandbox();
const protecting = (spec = {}) => ({ hostSpec: ({ listing }) => ({ protectedDisks: [wwnOf(listing, 1)], ...spec }) });

test.concurrent('a rule and wipe-disk=all pass over a protected disk, however its name is written', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 100 } }) });
  const data = addData(scene.server);
  const before = data();
  writeTree(scene.server.disk(scene.disks[0]), { signature: 'zfs_member' });
  await scene.patchHost({ protectedDisks: [` ${serialOf(scene.disks[1]).toUpperCase()}\n`] });
  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await scene.provision();
  expect((await scene.kube.untilEvent('WipeDiskDone')).message).toBe(`Wiped ${scene.disks[0]}`);
  await scene.deleteMachine();
  await scene.kube.untilEvent('SuccessfulResetKubeAdm');
  expect(data()).toEqual(before);
});

test.concurrent('a hint or a wipe that names a protected disk, or a slip in the list, stops before any write', async () => {
  const scene = await Scene.set(sandbox, protecting());
  const [root, data] = scene.disks;
  await scene.patchHost({ rootDeviceHints: { wwn: data } });
  await scene.order();
  expect((await scene.untilHostSays('RootDeviceHintsInvalid')).message).toContain('is in spec.protectedDisks');

  await scene.annotateHost(WIPE_DISK_ANNOTATION, data);
  await scene.patchHost({ rootDeviceHints: { wwn: root } });
  expect((await scene.untilHostSays('WipeDiskFailed')).message).toContain('spec.protectedDisks is never wiped');

  await scene.patchHost({ protectedDisks: [`${data}f`] });
  await scene.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  expect((await scene.untilHostSays('ProtectedDiskMissing')).message).toContain(`${data}f`);
  expect(scene.diskWrites).toEqual([[], []]);
});

test.concurrent('a running node reports a missing protected disk, and no clean-up touches a protected system disk', async () => {
  const scene = await Scene.set(sandbox);
  await scene.provision();
  await scene.patchHost({ protectedDisks: [scene.disks[0], '0xdead'] });
  await scene.kube.untilReason(HetznerBareMetalHost, scene.hostName, 'ProtectedDiskMissing', 'ProtectedDisksPresent');
  await scene.untilHostSays('Provisioned');
  await scene.kube.untilEvent('ProtectedDiskMissing');

  const history = [...scene.server.history];
  await scene.deleteMachine();
  expect((await scene.untilHostSays('CleanUpFailed')).message).toContain('is in spec.protectedDisks');
  expect(scene.server.history).toEqual(history);
});

test.concurrent.each([
  ['/var/lib/etcd/wal', '/dev/sdb', 'the protected disk'],
  ['/var/lib/etcd', 'tank/etcd', 'tank/etcd, which may be'],
])('a node that has %s on %s is cleaned up from rescue, which spares that', async (path, source, cause) => {
  const scene = await Scene.set(sandbox, protecting());
  await scene.provision();
  // The sandbox mounts no second disk, so findmnt is told of one.
  const { server } = scene;
  const { root, confinement } = server.system;
  const answers = `*TARGET) echo ${path} ;; *" ${path}") echo xfs ${source} ;; *) echo ext4 /dev/sda ;;`;
  writeTree(root, { 'etc/mounted': `findmnt() { case $* in ${answers} esac; }\n` });
  server.interceptCommand = async (start) =>
    server.system?.kind === 'installed' ? confinement.start('BASH_ENV=/etc/mounted bash -s') : start();
  await scene.deleteMachine();
  expect((await scene.kube.untilEvent('FailedResetKubeAdm')).message).toContain(`${path} lies on ${cause}`);
  expect(scene.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);
});
