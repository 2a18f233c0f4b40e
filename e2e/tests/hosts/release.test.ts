import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import {
  ABANDON_ANNOTATION,
  CLUSTER_NAME_LABEL,
  KEEP_NODE_ANNOTATION,
  PAUSED_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  RELEASE_ANNOTATION,
} from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { lose } from '../../harness/backups.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { FLOOD, HostFixture } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { cluster, host, INSTALL_IMAGE, JOIN_TOKEN } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// A released host keeps no bootstrap secret and no kubelet credential, or else it is quarantined.

const sandbox = useSandbox();

/** The files with a secret in them, on the disks and in the system that runs. */
function filesWithSecrets({ server, disks }: HostFixture): string[] {
  const search = (folder: string) =>
    readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return search(path);
      const text = entry.isFile() ? readFileSync(path, 'utf8') : '';
      return text.includes(JOIN_TOKEN) || text.includes('kubelet credential') ? path : [];
    });
  return [...disks.map((wwn) => server.disk(wwn)), server.system.root].flatMap(search);
}

async function expectCleanAndFree(fixture: HostFixture) {
  await fixture.untilHostSays('Available');
  expect(filesWithSecrets(fixture)).toEqual([]);
  expect(fixture.server.system.isKubeletRunning).toBe(false);
  const { metadata, spec } = await fixture.kube.get(HetznerBareMetalHost, fixture.hostName);
  expect([spec.consumerRef, spec.status.userData, metadata.finalizers?.[0]]).toEqual([undefined, undefined, undefined]);
}

test.concurrent('a released host keeps no bootstrap secret or kubelet credential, even after a reboot', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { server } = fixture;
  server.listing.name = 'rack 4, top';
  await fixture.provision();
  expect(await fixture.hostState()).toMatchObject({ ipv6: `${server.listing.ipv6Net}2` });
  writeTree(server.system.root, { 'root/.kube/config': 'kubelet credential' });
  expect(filesWithSecrets(fixture)).not.toEqual([]);

  await fixture.deleteMachine();

  await expectCleanAndFree(fixture);
  expect([server.listing.name, server.system.links]).toEqual(['rack 4, top', {}]);
  expect(fixture.diskWrites).toEqual([['wiped', 'installed'], []]);
  await server.powerOff();
  server.powerCycle();
  await until('the boot', () => server.system?.daemon);
  await expectCleanAndFree(fixture);
  expect(server.system.links).toEqual({});
});

test.concurrent('a machine that is deleted in mid-install, while SSH refuses, leaves no installer or kubelet', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server } = fixture;
  server.holdInstaller();
  await fixture.order();
  await until('the installer', () => server.isInstallerHeld);
  server.system.daemon.close();

  await fixture.deleteMachine();

  await expectCleanAndFree(fixture);
  expect(server.isInstallerHeld).toBe(false);
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reset sw', 'boot rescue']);
  expect(fixture.diskWrites).toEqual([['wiped', 'wiped'], []]);
});

test.concurrent('a machine that is deleted while cloud-init runs is wiped, so that no kubelet starts later', async () => {
  const fixture = await HostFixture.set(sandbox);
  fixture.server.holdCloudInit();
  await fixture.order();
  await fixture.untilHostSays('WaitingForCloudInit');

  await fixture.deleteMachine();

  await expectCleanAndFree(fixture);
  expect(fixture.diskWrites).toEqual([['wiped', 'installed', 'wiped'], []]);
});

test.concurrent.each([
  ['answers with a flood', FLOOD, 'printed more than 1 MiB'],
  ['cannot reset kubeadm', 'kubeadm() { return 1; }; timeout() { "${@:2}"; }; eval "$(cat)"', 'kubeadm reset exited'],
])('a node that %s is cleaned up from rescue', async (_title, command, cause) => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision();
  fixture.answerWith('installed', command);

  await fixture.deleteMachine();

  await expectCleanAndFree(fixture);
  expect((await fixture.kube.untilEvent('FailedResetKubeAdm')).message).toContain(cause);
});

test.concurrent('a host from CAPH is wiped where CAPH installed, whatever its hints say by then', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.patchHost({ rootDeviceHints: { wwn: fixture.disks[1] } });

  await fixture.deleteMachine();

  await expectCleanAndFree(fixture);
  expect(fixture.diskWrites).toEqual([['wiped'], []]);
  expect(fixture.server.history).not.toContain('run installed');
  expect(fixture.server.listing.name).toBe('worker');
});

test.concurrent('a clean-up after keep-node spares the Ceph disk that the hints name, and says where the node is', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube, server, disks } = fixture;
  const data = addData(server);
  const before = data();
  await lose(kube, HetznerBareMetalHost, fixture.hostName);
  await kube.apply(host(server.listing, { rootDeviceHints: { wwn: disks[1] } }));
  await fixture.annotateHost(KEEP_NODE_ANNOTATION);
  await fixture.untilHostSays('Provisioned');

  await fixture.deleteMachine();

  expect([data(), fixture.diskWrites]).toEqual([before, [[], []]]);
  const { message } = await fixture.untilHostSays('CleanUpFailed');
  expect(message).toMatch(new RegExp(`${disks[1]} holds.*Ceph.*credentials are on ${disks[0]}`));
});

test.concurrent.each([
  ['a blank disk', 1, {}, 'There is no system on'],
  ['a system disk that has gained a Ceph partition', 0, { signature: 'ext4\nceph_bluestore' }, 'Beside the system'],
])('a host from CAPH whose hints named %s stops with nothing wiped', async (_title, index, contents, cause) => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  writeTree(fixture.server.disk(fixture.disks[index]), contents);
  await fixture.patchHost({ status: { installedDisks: [fixture.disks[index]] } });

  await fixture.deleteMachine();

  expect(fixture.diskWrites).toEqual([[], []]);
  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain(cause);
});

test.concurrent('a release that came with a restored host does not clean up a node whose machine is still to come', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const backup = await fixture.readHost();
  backup.metadata.annotations = { [RELEASE_ANNOTATION]: '' };
  await fixture.loseMachine();
  await lose(fixture.kube, HetznerBareMetalHost, fixture.hostName);

  await fixture.restoreHost(backup);

  await fixture.untilAnnotationGoes(RELEASE_ANNOTATION);
  expect(fixture.server.history).toEqual([]);
  await fixture.kube.untilEvent('ReleaseIgnored');
  await fixture.untilHostSays('WaitingForMachine');
});

test.concurrent('with a disk of its array replaced, the other is wiped and the host is quarantined', async () => {
  const fixture = await HostFixture.set(sandbox, { hostSpec: () => ({ rootDeviceHints: { minSizeGB: 400 } }) });
  const { server, disks } = fixture;
  await fixture.provision({ installImage: { ...INSTALL_IMAGE, swraid: 1 } });
  await server.powerOff();
  server.hardware.disks[1].wwn = '0x5000c5ffffffffff';

  await fixture.deleteMachine();

  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain(`${disks[1]}, which it no longer has`);
  expect([fixture.diskWrites[0], server.writesTo('0x5000c5ffffffffff')]).toEqual([['wiped', 'installed', 'wiped'], []]);
  expect(fixture.boots.slice(4)).toEqual(['reset sw', 'boot rescue']);
});

test.concurrent('a dead server lets its machine go after two resets, and is quarantined', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  fixture.server.bootGate = new Promise(() => {});

  const deletion = fixture.deleteMachine();
  for (const method of ['sw', 'hw']) await fixture.timeOutReboot(method);
  await deletion;

  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain("may still hold a node's credentials");
  expect(fixture.boots).toEqual(['reset sw', 'reset hw']);
});

test.concurrent('a host that was quarantined before its clean-up failed tells of both', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const status = { errorType: 'permanent error', errorReason: 'RemediationFailed', errorMessage: 'It keeps failing' };
  const metadata = { annotations: { [PERMANENT_ERROR_ANNOTATION]: '', [ABANDON_ANNOTATION]: '' } };
  await fixture.kube.patch(HetznerBareMetalHost, fixture.hostName, { metadata, spec: { status } });

  await fixture.deleteMachine();

  expect((await fixture.untilHostSays('RemediationFailed')).message).toMatch(/keeps failing.*abandoned.*wipe it/);
});

test.concurrent('a blocked clean-up says why, and the annotation abandons it', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube } = fixture;
  fixture.server.reportedHostKey = 'wrong';
  const deletion = fixture.deleteMachine();
  await fixture.untilHostSays('RescueHostKeyMismatch');
  const says = async (text) =>
    (await kube.untilReason(HetznerBareMetalMachine, 'worker', 'Deprovisioning')).message.includes(text);
  await until('the cause', async () => (await says('but Robot reports')) && says(ABANDON_ANNOTATION));

  await kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await deletion;

  await fixture.untilHostSays('CleanUpFailed');
  expect(fixture.diskWrites).toEqual([[], []]);
});

test.concurrent('a host whose machine has vanished waits, until the annotation releases it', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube } = fixture;
  await fixture.untilRunning();
  // One that comes too early must not lie in wait.
  await fixture.annotateHost(RELEASE_ANNOTATION);
  await kube.untilEvent('ReleaseIgnored');
  await fixture.loseMachine();
  expect((await fixture.untilHostSays('WaitingForMachine')).message).toContain(RELEASE_ANNOTATION);
  expect(fixture.server.history).toEqual([]);

  await fixture.annotateHost(RELEASE_ANNOTATION);
  await expectCleanAndFree(fixture);
});

test.concurrent('a host that is deleted while its machine is missing waits for the annotation too', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.loseMachine();
  await fixture.untilHostSays('WaitingForMachine');

  await fixture.kube.delete(HetznerBareMetalHost, fixture.hostName);
  await fixture.untilHostSays('WaitingForMachine');
  expect([fixture.server.history, fixture.tenant.robot.writes]).toEqual([[], []]);

  await fixture.annotateHost(RELEASE_ANNOTATION);
  await fixture.kube.untilGone(HetznerBareMetalHost, fixture.hostName);
  expect(filesWithSecrets(fixture)).toEqual([]);
});

test.concurrent('a paused machine that is deleted leaves its host untouched until the pause ends', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  const { kube } = fixture;
  await kube.annotate(HetznerBareMetalMachine, 'worker', PAUSED_ANNOTATION);
  await kube.delete(HetznerBareMetalMachine, 'worker');
  await fixture.patchHost({ description: 'to be seen after the deletion' });

  await kube.untilReason(HetznerBareMetalHost, fixture.hostName, 'Paused', 'Paused');
  expect([(await fixture.hostState()).provisioningState, fixture.server.history]).toEqual(['provisioned', []]);

  await kube.annotate(HetznerBareMetalMachine, 'worker', PAUSED_ANNOTATION, null);
  await expectCleanAndFree(fixture);
});

test.concurrent('an address stays taken after an abandoned clean-up, until the user lifts the fault', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { kube } = fixture;
  const taken = async () => (await kube.list(HetznerIPAddress)).map(({ spec }) => spec.address);
  await fixture.provision();
  const { ip } = (await fixture.hostState()).vSwitch;

  await kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);
  await fixture.deleteMachine();
  expect((await fixture.untilHostSays('CleanUpFailed')).message).toContain(ip);
  expect([await taken(), fixture.server.listing.name]).toEqual([[ip], 'bm-worker']);

  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  await fixture.untilHostSays('Available');
  await until('the address to be freed', async () => (await taken()).length === 0);
});

test.concurrent('a claimed host that is deleted serves its machine to the end', async () => {
  const fixture = await HostFixture.leftByCaph(sandbox);
  await fixture.kube.delete(HetznerBareMetalHost, fixture.hostName);
  await fixture.untilHostSays('HostInUse');
  expect(fixture.server.history).toEqual([]);

  await fixture.deleteMachine();
  await fixture.kube.untilGone(HetznerBareMetalHost, fixture.hostName);
  expect(filesWithSecrets(fixture)).toEqual([]);
});

test.concurrent("a held host that arrives before its cluster waits for that, not under another's login, until it is released", async () => {
  const fixture = new HostFixture(await sandbox.addTenant());
  const { kube, server, hostName } = fixture;
  const held = host(server.listing, { status: { hetznerClusterRef: 'later', heldFor: 'MachineDeployment/pool' } });
  await kube.apply(cluster(), { ...held, metadata: { name: hostName, labels: { [CLUSTER_NAME_LABEL]: 'later' } } });
  const { status } = await kube.until(HetznerBareMetalHost, hostName, (it) => conditionOf(it, 'Ready'));
  expect([conditionOf({ status }, 'Ready').reason, status.robot]).toEqual(['WaitingForCluster', undefined]);

  await fixture.annotateHost(RELEASE_ANNOTATION);
  await fixture.untilHostSays('Available');
});
