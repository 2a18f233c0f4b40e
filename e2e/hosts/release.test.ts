import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import {
  ABANDON_ANNOTATION,
  KEEP_NODE_ANNOTATION,
  PAUSED_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  RELEASE_ANNOTATION,
} from '../../api/names.ts';
import { lose } from '../sandbox/backups.ts';
import { writeTree } from '../sandbox/dedicated/files.ts';
import { host, INSTALL_IMAGE, JOIN_TOKEN } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { addData } from './pool.ts';
import { FLOOD, Scene } from './scene.ts';

// A released host keeps no bootstrap secret and no kubelet credential, or else it is quarantined.

const sandbox = useSandbox();

/** The files with a secret in them, on the disks and in the system that runs. */
function filesWithSecrets({ server, disks }: Scene): string[] {
  const search = (folder: string) =>
    readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return search(path);
      const text = entry.isFile() ? readFileSync(path, 'utf8') : '';
      return text.includes(JOIN_TOKEN) || text.includes('kubelet credential') ? path : [];
    });
  return [...disks.map((wwn) => server.disk(wwn)), server.system.root].flatMap(search);
}

async function expectCleanAndFree(scene: Scene) {
  await scene.untilHostSays('Available');
  expect(filesWithSecrets(scene)).toEqual([]);
  expect(scene.server.system.isKubeletRunning).toBe(false);
  const { metadata, spec } = await scene.kube.get(HetznerBareMetalHost, scene.hostName);
  expect([spec.consumerRef, spec.status.userData, metadata.finalizers?.[0]]).toEqual([undefined, undefined, undefined]);
}

test.concurrent('a released host keeps no bootstrap secret or kubelet credential, even after a reboot', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const { server } = scene;
  server.listing.name = 'rack 4, top';
  await scene.provision();
  expect(await scene.record()).toMatchObject({ ipv6: `${server.listing.ipv6Net}2` });
  writeTree(server.system.root, { 'root/.kube/config': 'kubelet credential' });
  expect(filesWithSecrets(scene)).not.toEqual([]);

  await scene.deleteMachine();

  await expectCleanAndFree(scene);
  expect([server.listing.name, server.system.links]).toEqual(['rack 4, top', {}]);
  expect(scene.diskWrites).toEqual([['wiped', 'installed'], []]);
  await server.powerOff();
  server.powerCycle();
  await until('the boot', () => server.system?.daemon);
  await expectCleanAndFree(scene);
  expect(server.system.links).toEqual({});
});

test.concurrent('a machine that is deleted in mid-install, while SSH refuses, leaves no installer or kubelet', async () => {
  const scene = await Scene.set(sandbox);
  const { server } = scene;
  server.holdInstaller();
  await scene.order();
  await until('the installer', () => server.isInstallerHeld);
  server.system.daemon.close();

  await scene.deleteMachine();

  await expectCleanAndFree(scene);
  expect(server.isInstallerHeld).toBe(false);
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reset sw', 'boot rescue']);
  expect(scene.diskWrites).toEqual([['wiped', 'wiped'], []]);
});

test.concurrent('a machine that is deleted while cloud-init runs is wiped, so that no kubelet starts later', async () => {
  const scene = await Scene.set(sandbox);
  scene.server.holdCloudInit();
  await scene.order();
  await scene.untilHostSays('WaitingForCloudInit');

  await scene.deleteMachine();

  await expectCleanAndFree(scene);
  expect(scene.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);
});

test.concurrent.each([
  ['answers with a flood', FLOOD, 'printed more than 1 MiB'],
  ['cannot reset kubeadm', 'kubeadm() { return 1; }; timeout() { "${@:2}"; }; eval "$(cat)"', 'kubeadm reset exited'],
])('a node that %s is cleaned up from rescue', async (_title, command, cause) => {
  const scene = await Scene.set(sandbox);
  await scene.provision();
  scene.answerWith('installed', command);

  await scene.deleteMachine();

  await expectCleanAndFree(scene);
  expect((await scene.kube.untilEvent('FailedResetKubeAdm')).message).toContain(cause);
});

test.concurrent('a host from CAPH is wiped where CAPH installed, whatever its hints say by then', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await scene.patchHost({ rootDeviceHints: { wwn: scene.disks[1] } });

  await scene.deleteMachine();

  await expectCleanAndFree(scene);
  expect(scene.diskWrites).toEqual([['wiped'], []]);
  expect(scene.server.history).not.toContain('run installed');
  expect(scene.server.listing.name).toBe('worker');
});

test.concurrent('a clean-up after keep-node spares the Ceph disk that the hints name, and says where the node is', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const { kube, server, disks } = scene;
  const data = addData(server);
  const before = data();
  await lose(kube, HetznerBareMetalHost, scene.hostName);
  await kube.apply(host(server.listing, { rootDeviceHints: { wwn: disks[1] } }));
  await scene.annotateHost(KEEP_NODE_ANNOTATION);
  await scene.untilHostSays('Provisioned');

  await scene.deleteMachine();

  expect([data(), scene.diskWrites]).toEqual([before, [[], []]]);
  const { message } = await scene.untilHostSays('CleanUpFailed');
  expect(message).toMatch(new RegExp(`${disks[1]} holds.*Ceph.*credentials are on ${disks[0]}`));
});

test.concurrent.each([
  ['a blank disk', 1, {}, 'There is no system on'],
  ['a system disk that has gained a Ceph partition', 0, { signature: 'ext4\nceph_bluestore' }, 'Beside the system'],
])('a host from CAPH whose hints named %s stops with nothing wiped', async (_title, index, contents, cause) => {
  const scene = await Scene.leftByCaph(sandbox);
  writeTree(scene.server.disk(scene.disks[index]), contents);
  await scene.patchHost({ status: { installedDisks: [scene.disks[index]] } });

  await scene.deleteMachine();

  expect(scene.diskWrites).toEqual([[], []]);
  expect((await scene.untilHostSays('CleanUpFailed')).message).toContain(cause);
});

test.concurrent('a release that came with a restored host does not clean up a node whose machine is still to come', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const backup = await scene.readHost();
  backup.metadata.annotations = { [RELEASE_ANNOTATION]: '' };
  await scene.loseMachine();
  await lose(scene.kube, HetznerBareMetalHost, scene.hostName);

  await scene.restoreHost(backup);

  await scene.untilAnnotationGoes(RELEASE_ANNOTATION);
  expect(scene.server.history).toEqual([]);
  await scene.kube.untilEvent('ReleaseIgnored');
  await scene.untilHostSays('WaitingForMachine');
});

test.concurrent('with a disk of its array replaced, the other is wiped and the host is quarantined', async () => {
  const scene = await Scene.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 400 } }) });
  const { server, disks } = scene;
  await scene.provision({ installImage: { ...INSTALL_IMAGE, swraid: 1 } });
  await server.powerOff();
  server.hardware.disks[1].wwn = '0x5000c5ffffffffff';

  await scene.deleteMachine();

  expect((await scene.untilHostSays('CleanUpFailed')).message).toContain(`${disks[1]}, which it no longer has`);
  expect([scene.diskWrites[0], server.writesTo('0x5000c5ffffffffff')]).toEqual([['wiped', 'installed', 'wiped'], []]);
  expect(scene.boots.slice(4)).toEqual(['reset sw', 'boot rescue']);
});

test.concurrent('a dead server lets its machine go after two resets, and is quarantined', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  scene.server.bootGate = new Promise(() => {});

  const deletion = scene.deleteMachine();
  for (const method of ['sw', 'hw']) await scene.ageReboot(method, 1);
  await deletion;

  expect((await scene.untilHostSays('CleanUpFailed')).message).toContain("may still hold a node's credentials");
  expect(scene.boots).toEqual(['reset sw', 'reset hw']);
});

test.concurrent('a host that was quarantined before its clean-up failed tells of both', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const status = { errorType: 'permanent error', errorReason: 'RemediationFailed', errorMessage: 'It keeps failing' };
  const metadata = { annotations: { [PERMANENT_ERROR_ANNOTATION]: '', [ABANDON_ANNOTATION]: '' } };
  await scene.kube.patch(HetznerBareMetalHost, scene.hostName, { metadata, spec: { status } });

  await scene.deleteMachine();

  expect((await scene.untilHostSays('RemediationFailed')).message).toMatch(/keeps failing.*abandoned.*wipe it/);
});

test.concurrent('a blocked clean-up says why, and the annotation abandons it', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const { kube } = scene;
  scene.server.reportedHostKey = 'wrong';
  const deletion = scene.deleteMachine();
  await scene.untilHostSays('RescueHostKeyMismatch');
  const says = async (text) =>
    (await kube.untilReason(HetznerBareMetalMachine, 'worker', 'Deprovisioning')).message.includes(text);
  await until('the cause', async () => (await says('but Robot reports')) && says(ABANDON_ANNOTATION));

  await kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await deletion;

  await scene.untilHostSays('CleanUpFailed');
  expect(scene.diskWrites).toEqual([[], []]);
});

test.concurrent('a host whose machine has vanished waits, until the annotation releases it', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const { kube } = scene;
  await scene.untilRunning();
  // One that comes too early must not lie in wait.
  await scene.annotateHost(RELEASE_ANNOTATION);
  await kube.untilEvent('ReleaseIgnored');
  await scene.loseMachine();
  expect((await scene.untilHostSays('WaitingForMachine')).message).toContain(RELEASE_ANNOTATION);
  expect(scene.server.history).toEqual([]);

  await scene.annotateHost(RELEASE_ANNOTATION);
  await expectCleanAndFree(scene);
});

test.concurrent('a host that is deleted while its machine is missing waits for the annotation too', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await scene.loseMachine();
  await scene.untilHostSays('WaitingForMachine');

  await scene.kube.delete(HetznerBareMetalHost, scene.hostName);
  await scene.untilHostSays('WaitingForMachine');
  expect([scene.server.history, scene.tenant.robot.writes]).toEqual([[], []]);

  await scene.annotateHost(RELEASE_ANNOTATION);
  await scene.kube.untilGone(HetznerBareMetalHost, scene.hostName);
  expect(filesWithSecrets(scene)).toEqual([]);
});

test.concurrent('a paused machine that is deleted leaves its host untouched until the pause ends', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  const { kube } = scene;
  await kube.annotate(HetznerBareMetalMachine, 'worker', PAUSED_ANNOTATION);
  await kube.delete(HetznerBareMetalMachine, 'worker');
  await scene.patchHost({ description: 'to be seen after the deletion' });

  await kube.untilReason(HetznerBareMetalHost, scene.hostName, 'Paused', 'Paused');
  expect([(await scene.record()).provisioningState, scene.server.history]).toEqual(['provisioned', []]);

  await kube.annotate(HetznerBareMetalMachine, 'worker', PAUSED_ANNOTATION, null);
  await expectCleanAndFree(scene);
});

test.concurrent('an address stays taken after an abandoned clean-up, until the user lifts the fault', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const { kube } = scene;
  const taken = async () => (await kube.list(HetznerIPAddress)).map(({ spec }) => spec.address);
  await scene.provision();
  const { ip } = (await scene.record()).vSwitch;

  await kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await scene.deleteMachine();
  expect((await scene.untilHostSays('CleanUpFailed')).message).toContain(ip);
  expect([await taken(), scene.server.listing.name]).toEqual([[ip], 'bm-worker']);

  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await scene.untilHostSays('Available');
  await until('the address to be freed', async () => (await taken()).length === 0);
});

test.concurrent('a claimed host that is deleted serves its machine to the end', async () => {
  const scene = await Scene.leftByCaph(sandbox);
  await scene.kube.delete(HetznerBareMetalHost, scene.hostName);
  await scene.untilHostSays('HostInUse');
  expect(scene.server.history).toEqual([]);

  await scene.deleteMachine();
  await scene.kube.untilGone(HetznerBareMetalHost, scene.hostName);
  expect(filesWithSecrets(scene)).toEqual([]);
});
