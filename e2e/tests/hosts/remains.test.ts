import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ERASE_ANNOTATION, PERMANENT_ERROR_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { readText, readTree, writeTree } from '../../harness/dedicated/files.ts';
import { holdErase, writeSecret } from '../../harness/dedicated/secrets-on-disks.ts';
import { HostFixture, hoursAgo } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox();

/** A free host whose first disk was the system disk of the cluster `old`. */
async function hostOfOldCluster(state = {}) {
  const fixture = await HostFixture.set(sandbox);
  for (const disk of fixture.server.hardware.disks) disk.sizeGB = 40;
  const status = { hetznerClusterRef: '', servedCluster: 'old', installedDisks: [fixture.disks[0]], ...state };
  await fixture.patchHost({ status });
  return fixture;
}

test.concurrent("a server with a node's old system is discarded, and its clean-up removes the pods' logs and images", async () => {
  const fixture = await hostOfOldCluster({ servedCluster: null, installedDisks: null });
  const { server, kube, disks } = fixture;
  const system = {
    'root/etc/os-release': '',
    'root/etc/hostname': 'bm-old',
    'root/installimage.conf': 'PART / ext4 all',
  };
  writeTree(server.disk(disks[0]), { signature: 'ext4', ...system });
  const [secrets, data] = [disks.map((wwn) => writeSecret(server, wwn)), addData(server)];
  const before = data();
  await fixture.provision();
  expect((await kube.untilEvent('SystemDisksCleared')).message).toContain(`${disks[0]} by discard`);
  expect([secrets.map((count) => count()), data()]).toEqual([[0, 3], before]);

  // The folder of this boot is mounted from elsewhere, and stands for a data disk.
  const { root, bootFolder, confinement } = server.system;
  writeTree(bootFolder, { 'logs/kept.log': 'on a data disk' });
  writeTree(root, {
    'var/log/pods/shop_web_1/web/0.log': 'an order',
    'var/log/containers': { linkTo: '/sandbox/boot/logs' },
    'var/lib/containerd/snapshots/1/fs/.env': 'a password',
    'etc/mounted': `findmnt() { case $* in *TARGET) echo / ;; *containers) echo xfs /dev/sdb ;; *) echo ext4 /dev/sda ;; esac; }`,
  });
  server.interceptCommand = async () => confinement.start('BASH_ENV=/etc/mounted bash -s');
  await fixture.deleteMachine();
  await kube.untilEvent('SuccessfulResetKubeAdm');
  expect(['var/log/pods', 'var/lib/containerd'].map((path) => readTree(join(root, path)))).toEqual([{}, {}]);
  expect(readText(bootFolder, 'logs/kept.log')).toBe('on a data disk');
});

test.concurrent('a disk whose discard leaves data is overwritten, and the next machine goes on where the last one was', async () => {
  const fixture = await hostOfOldCluster();
  const { server, kube, disks } = fixture;
  writeTree(server.disk(disks[0]), { 'ignores-discard': '' });
  const [secret, goOn] = [writeSecret(server, disks[0]), holdErase(server, disks[0])];
  await fixture.order();
  await fixture.untilHostState(({ disksToClear }) => disksToClear?.[0].bytesLeft === 2 ** 34);
  await fixture.deleteMachine();
  goOn();
  expect(secret()).toBe(1);

  // An overwrite that started over would fail here.
  writeTree(server.disk(disks[0]), { 'bad-sector': String(39e9) });
  await fixture.order({}, 'second');
  expect((await kube.untilEvent('SystemDisksCleared')).message).toContain(`${disks[0]} by overwrite`);
  expect([secret(), server.writesTo(disks[1])]).toEqual([0, []]);
});

test.concurrent('an old system disk that is not chosen needs a confirmation, and one that cannot be cleared stops the install', async () => {
  const fixture = await hostOfOldCluster();
  const { server, disks } = fixture;
  server.hardware.disks[1].isRotational = true;
  writeTree(server.disk(disks[1]), { 'ignores-writes': '' });
  const secrets = disks.map((wwn) => writeSecret(server, wwn));
  await fixture.patchHost({ rootDeviceHints: { wwn: disks[1] } });
  await fixture.order();
  expect((await fixture.untilHostSays('DataOfAnotherCluster')).message).toContain(`${disks[0]} served the cluster old`);
  expect(fixture.diskWrites).toEqual([[], []]);

  // After a kill, the wiped disks would no longer show whose they were.
  let storedBeforeWipe;
  server.interceptCommand = async (start) => {
    if (server.writesTo(disks[0]).length === 0) storedBeforeWipe = (await fixture.hostState()).disksToClear;
    return start();
  };
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[0]);
  expect((await fixture.untilHostSays('DiskNotCleared')).message).toContain(
    `${disks[1]}: it does not read back as zeros`,
  );
  expect(storedBeforeWipe).toEqual([{ name: disks[1] }, { name: disks[0] }]);
  expect(server.writesTo(disks[1])).not.toContain('installed');
  rmSync(join(server.disk(disks[1]), 'ignores-writes'));
  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.kube.untilEvent('SystemDisksCleared');
  expect(secrets.map((count) => count())).toEqual([0, 0]);
});

test.concurrent('after an erase another cluster claims the host, and nothing is cleared again', async () => {
  const fixture = await hostOfOldCluster();
  const { server, kube, disks } = fixture;
  addData(server);
  await fixture.patchHost({ status: { dataDisks: [disks[1]] } });
  await fixture.order();
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  const { erase, disksToClear } = await fixture.untilHostState(({ servedCluster }) => servedCluster !== 'old');
  expect([erase, disksToClear, await kube.events('SystemDisksCleared')]).toEqual([undefined, undefined, []]);
  expect(server.writesTo(disks[1])).toEqual(['overwritten']);
});

test.concurrent('an erase that came with a backup spares no clearing, since a node may have run there since', async () => {
  const fixture = await hostOfOldCluster();
  const { server, disks } = fixture;
  const [then, secret] = [hoursAgo(48), writeSecret(server, disks[0])];
  const erased = { name: disks[0], method: 'overwrite', erasedAt: then };
  await fixture.patchHost({ status: { erase: { startedAt: then, finishedAt: then, disks: [erased] } } });
  await fixture.provision();
  expect(secret()).toBe(0);
});
