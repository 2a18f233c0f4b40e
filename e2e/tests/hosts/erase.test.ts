import { utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { ABANDON_ANNOTATION, ERASE_ANNOTATION, PAUSED_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { lose } from '../../harness/backups.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { serialOf } from '../../harness/dedicated/hardware.ts';
import { holdErase, isEraseHeld, writeSecret } from '../../harness/dedicated/secrets-on-disks.ts';
import { HostFixture, hoursAgo } from '../../harness/fixtures/host.ts';
import { addData } from '../../harness/fixtures/pool.ts';
import { host } from '../../harness/manifests.ts';
import { sshSecret } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

async function freeHost(options?) {
  const fixture = await HostFixture.set(sandbox, options);
  for (const disk of fixture.server.hardware.disks) disk.sizeGB = 40;
  await fixture.untilHostSays('Available');
  return fixture;
}

const untilErased = ({ kube, hostName }) => kube.untilReason(HetznerBareMetalHost, hostName, 'Ready', 'DisksErased');
const applyFromGit = ({ kube, server }, annotations) => {
  const manifest = host(server.listing);
  const applied = { ...manifest, metadata: { ...manifest.metadata, annotations } };
  return kube.kubectl(['apply', '--server-side', '--force-conflicts', '--filename=-'], JSON.stringify(applied));
};
const untilMessage = ({ kube, hostName }, text) =>
  kube.until(HetznerBareMetalHost, hostName, ({ status }) =>
    status.conditions.some(({ type, message }) => type === 'Ready' && message.includes(text)),
  );

const DRIVES = [
  { files: { nvme: '2 4' }, method: 'nvme-crypto-erase', writes: ['formatted with ses=2'] },
  { files: { nvme: '10 1' }, method: 'nvme-user-data-erase', writes: ['formatted with ses=1'] },
  { files: { nvme: '2 4', 'fails-erase': '' }, note: 'nvme-crypto-erase failed: NVMe status: Invalid Format' },
  { files: { nvme: '2 0', 'fakes-erase': '' }, note: 'nvme-user-data-erase has left data' },
  { files: { nvme: '10 6' }, controller: 'shared', note: "the drive's other namespaces" },
  { files: { ata: 'enhanced' }, method: 'ata-enhanced-secure-erase', writes: ['security-erase-enhanced'] },
  { files: { ata: '', 'fails-erase': '' }, note: 'ata-secure-erase failed' },
  { files: {}, reportedWwn: '', note: 'the drive is frozen' },
];

test.concurrent("each disk gets the drive's own erase or an overwrite, and a protected one is spared and named", async () => {
  const fixture = await freeHost();
  const { server, kube } = fixture;
  const wwns = [...DRIVES.keys(), 9].map((index) => `0x5000c500000000a${index}`);
  const spared = wwns.at(-1);
  server.hardware.disks = [...DRIVES, { files: { nvme: '10 6' }, controller: 'shared' }].map((drive, index) => {
    writeTree(server.disk(wwns[index]), { signature: 'xfs', ...drive.files });
    return {
      wwn: wwns[index],
      model: 'PM9A3',
      sizeGB: 40,
      controller: drive.controller,
      reportedWwn: drive.reportedWwn,
    };
  });
  const secrets = wwns.map((wwn) => writeSecret(server, wwn));
  await fixture.patchHost({ protectedDisks: [spared] });

  await fixture.annotateHost(ERASE_ANNOTATION, ' ALL ');
  await untilErased(fixture);

  expect(secrets.map((count) => count())).toEqual([...DRIVES.map(() => 0), 3]);
  expect(wwns.map((wwn) => server.writesTo(wwn))).toEqual([
    ...DRIVES.map(({ writes }) => writes ?? ['overwritten']),
    [],
  ]);
  expect(wwns.filter((wwn) => readText(server.disk(wwn), 'ata-password'))).toEqual([]);
  const { erase, hetznerClusterRef } = await fixture.hostState();
  expect(erase.disks.map((disk) => ({ note: '', ...disk }))).toMatchObject(
    DRIVES.map(({ method = 'overwrite', note = '' }, index) => ({
      serialNumber: serialOf(wwns[index]),
      method,
      erasedAt: expect.stringMatching(/^20/),
      note: expect.stringContaining(note),
    })),
  );
  const { message } = await kube.untilEvent('EraseDone');
  expect(message).toContain(`Server ${server.listing.number}. Spared, as protected: ${spared}.`);
  expect(message).toContain(`${wwns[0]} (serial number ${serialOf(wwns[0])}, PM9A3, 40 GB) by nvme-crypto-erase at 20`);
  expect(await kube.events('DiskErased')).toHaveLength(DRIVES.length);
  expect([hetznerClusterRef, (await fixture.readHost()).metadata.annotations?.[ERASE_ANNOTATION]]).toEqual([
    '',
    undefined,
  ]);
});

test.concurrent('an erase holds up a claim and a deletion, and outlives a power cut that leaves a drive locked', async () => {
  const fixture = await freeHost();
  const { server, kube, disks, hostName } = fixture;
  writeTree(server.disk(disks[1]), { ata: '' });
  const secrets = disks.map((wwn) => writeSecret(server, wwn));
  const goOn = holdErase(server, disks[1]);
  await fixture.annotateHost(ERASE_ANNOTATION, disks.join(', '));
  await untilMessage(fixture, `Erasing ${disks[0]} (done), ${disks[1]} (ata-secure-erase)`);
  await until('the erase', () => isEraseHeld(server));
  await fixture.order();
  expect((await kube.untilReason(HetznerBareMetalMachine, 'worker', 'NoAvailableHost')).message).toContain(
    'erase pending',
  );
  await kube.delete(HetznerBareMetalHost, hostName);

  await server.powerOff();
  goOn();
  expect(readText(server.disk(disks[1]), 'ata-password')).toBeDefined();
  server.bootUnknownSystem();
  await kube.untilGone(HetznerBareMetalHost, hostName);

  expect(fixture.diskWrites).toEqual([['overwritten'], ['security-erase']]);
  expect(secrets.map((count) => count())).toEqual([0, 0]);
  expect((await kube.untilEvent('EraseDone')).message).toMatch(/overwrite.*ata-secure-erase/);
});

test.concurrent('an erase that comes back with a restore of etcd spares what has been written since', async () => {
  const fixture = await freeHost();
  const { server, disks } = fixture;
  const goOn = holdErase(server, disks[1]);
  await fixture.annotateHost(ERASE_ANNOTATION, disks[1]);
  await untilMessage(fixture, `${disks[1]} (overwrite 57%)`);
  const backup = await fixture.readHost();
  goOn();
  await untilErased(fixture);

  // A node has come and gone. Its clean-up from rescue has left no system that shows a date, and Robot
  // does not show that boot.
  const data = addData(server);
  const before = data();
  await server.powerOff();
  server.bootUnknownSystem();
  const outcome = () => fixture.untilHostState((state) => state.erase.failureReason ?? state.erase.finishedAt);
  await fixture.restoreHost(backup);
  expect((await outcome()).erase.failureMessage).toContain(`${disks[1]} has been written to since the erase began`);

  // This backup is from before the erase had read the disks.
  backup.spec.status.erase = { ...backup.spec.status.erase, volumes: undefined, startedAt: hoursAgo(3) };
  backup.spec.status.knownRescueBoot = server.listing.lastRescue.bootTime;
  await fixture.restoreHost(backup);
  expect((await outcome()).erase.failureMessage).toContain('hours before it could read the disks');
  expect(data()).toEqual(before);
});

test.concurrent('a disk that cannot be erased fails the erase, until the user asks again or gives up', async () => {
  const fixture = await freeHost();
  const { server, kube, disks, hostName, tenant } = fixture;
  const [gone, locked] = ['0x5000c500000000b0', '0x5000c500000000b1'];
  server.hardware.disks.push({ wwn: locked, model: 'Exos', sizeGB: 40 });
  writeTree(server.disk(disks[0]), { 'ignores-writes': '' });
  writeTree(server.disk(disks[1]), { 'bad-sector': String(39e9) });
  writeTree(server.disk(locked), { ata: '', 'ata-password': 'theirs' });
  const secret = writeSecret(server, disks[1]);
  await fixture.patchHost({ status: { hetznerClusterRef: '', hardwareDetails: { storage: [{ wwn: gone }] } } });
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');

  await untilMessage(fixture, 'To try again');
  const { message } = await fixture.untilHostSays('EraseFailed');
  expect(message).toContain(`${disks[0]} is not erased: it does not read back as zeros`);
  expect(message).toMatch(new RegExp(`${disks[1]} is not erased: [^;]*Input/output error`));
  expect(message).toContain(`${locked} is not erased: it is locked with somebody else's ATA password`);
  expect(message).toContain(`${gone} is not erased: the server no longer has it`);
  expect(secret()).toBe(0);
  expect(await sandbox.operator.metric('capi_hetzner_host_erase', `"${tenant.namespace}"`, 'state="failed"')).toBe(1);

  await fixture.patchHost({ protectedDisks: [disks[0]] });
  await fixture.annotateHost(ERASE_ANNOTATION, disks.join(' '));
  await untilMessage(
    fixture,
    `Nothing is erased. The annotation ${ERASE_ANNOTATION} must be "all", or some of: ${disks[1]}`,
  );
  await kube.delete(HetznerBareMetalHost, hostName);
  await fixture.annotateHost(ABANDON_ANNOTATION, 'true');
  await kube.untilGone(HetznerBareMetalHost, hostName);
  expect((await kube.untilEvent('EraseCalledOff')).message).toContain('may still hold data');
  expect(await kube.events('EraseDone')).toEqual([]);
});

test.concurrent('removing the annotation stops an overwrite, and frees a host whose server is dead', async () => {
  const fixture = await freeHost();
  const { server, kube, disks, tenant } = fixture;
  writeTree(server.disk(disks[1]), { signature: 'xfs', nvme: '2 0', 'fails-erase': '' });
  const goOn = holdErase(server, disks[1]);
  await fixture.annotateHost(ERASE_ANNOTATION, serialOf(disks[1]));
  await until('the erase', () => isEraseHeld(server));
  server.interceptCommand = async () => undefined;
  await fixture.annotateHost(ERASE_ANNOTATION, null);
  await untilMessage(fixture, 'is called off, but the rescue system does not answer');
  await kube.apply(sshSecret('rescue-ssh', { ...tenant.rescueKey, private: '' }));
  await untilMessage(fixture, 'is called off, but cannot be stopped');
  await kube.apply(sshSecret('rescue-ssh', tenant.rescueKey));
  server.interceptCommand = async (start) => start();
  await untilMessage(fixture, 'Waiting for the step that is under way');
  goOn();
  await fixture.untilHostSays('Available');
  expect((await kube.untilEvent('EraseCalledOff')).message).toContain(`${disks[1]} may still hold data`);
  expect(fixture.diskWrites).toEqual([[], []]);

  server.bootGate = new Promise(() => {});
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  await fixture.untilHostSays('BootingRescue');
  await fixture.annotateHost(ERASE_ANNOTATION, null);
  await fixture.untilHostSays('Available');
});

test.concurrent("protecting a disk stops its erase, and the host waits for another drive's own", async () => {
  const fixture = await freeHost();
  const { server, disks } = fixture;
  writeTree(server.disk(disks[0]), { ata: '' });
  writeTree(server.disk(disks[1]), { signature: 'xfs', nvme: '2 0', 'fails-erase': '' });
  const holds = disks.map((wwn) => holdErase(server, wwn));
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  await untilMessage(fixture, `${disks[0]} (ata-secure-erase), ${disks[1]} (nvme-user-data-erase)`);
  await fixture.patchHost({ protectedDisks: [serialOf(disks[1])] });
  await untilMessage(fixture, 'is now in spec.protectedDisks');
  expect((await fixture.hostState()).provisioningState).toBe('erasing');

  for (const goOn of holds) goOn();
  expect((await fixture.untilHostSays('EraseFailed')).message).toContain(`${disks[1]} is now in spec.protectedDisks`);
  expect(fixture.diskWrites).toEqual([['security-erase'], []]);
  expect((await fixture.hostState()).erase.disks.map(({ method }) => method)).toEqual(['ata-secure-erase', undefined]);
});

test.concurrent('an erase that is stopped before its first write makes none, and one that hangs has a deadline', async () => {
  const fixture = await freeHost();
  const { server, disks } = fixture;
  writeTree(server.disk(disks[1]), { signature: 'xfs', nvme: '2 0' });
  server.rescueFiles = { 'root/capi-hetzner/erase/stop': '' };
  await fixture.annotateHost(ERASE_ANNOTATION, disks[1]);
  await untilMessage(fixture, `${disks[1]} is not erased: it was stopped`);
  expect([fixture.diskWrites, server.hasBytesOn(disks[1])]).toEqual([[[], []], false]);

  server.rescueFiles = {};
  const goOn = holdErase(server, disks[1]);
  await fixture.annotateHost(ERASE_ANNOTATION, `${disks[1]} # 2`);
  await until('the erase', () => isEraseHeld(server));
  const started = String(Math.floor(Date.now() / 1000) - 13 * 3600);
  writeTree(server.system.root, { 'root/capi-hetzner/erase/started': started });
  await untilMessage(fixture, `The erase of ${disks[1]} has not ended in 13 hours`);
  goOn();
});

test.concurrent('an erase spares a system that is newer than its annotation, and claims no disk that it has spared', async () => {
  const fixture = await freeHost();
  const { server, disks } = fixture;
  const layout = 'root/installimage.conf';
  writeTree(server.disk(disks[0]), { signature: 'ext4', 'root/etc/os-release': '', [layout]: 'PART / ext4 all' });
  const installAt = (time) => utimesSync(join(server.disk(disks[0]), layout), new Date(time), new Date(time));
  installAt(Date.now() + 3_600_000);
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  await untilMessage(fixture, 'the server has been installed since');
  expect(fixture.diskWrites).toEqual([[], []]);

  installAt(Date.now() - 3_600_000);
  const goOn = holdErase(server, disks[1]);
  await fixture.patchHost({ protectedDisks: [disks[0]] });
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, disks[0]);
  await fixture.annotateHost(ERASE_ANNOTATION, 'all # 2');
  await until('the erase', () => isEraseHeld(server));
  await fixture.patchHost({ protectedDisks: null });
  goOn();
  await untilErased(fixture);
  expect(fixture.diskWrites).toEqual([[], ['overwritten']]);
  expect((await fixture.readHost()).metadata.annotations?.[WIPE_DISK_ANNOTATION]).toBe(disks[0]);
});

test.concurrent('an erase from Git acts once, and not at all on a host that is restored or created with it', async () => {
  const fixture = await freeHost();
  const { server, kube, disks, hostName } = fixture;
  const goOn = holdErase(server, disks[1]);
  await applyFromGit(fixture, { [ERASE_ANNOTATION]: disks[1] });
  await untilMessage(fixture, `${disks[1]} (overwrite 57%)`);
  const backup = await fixture.readHost();
  goOn();
  await untilErased(fixture);
  const data = addData(server);
  const [before, boots] = [data(), fixture.boots];
  await applyFromGit(fixture, {});
  await fixture.untilHostState(({ fulfilledRequests }) => fulfilledRequests[0].isRemoved);
  await applyFromGit(fixture, { [ERASE_ANNOTATION]: disks[1] });
  await kube.untilEvent('RequestIgnored');

  await lose(kube, HetznerBareMetalHost, hostName);
  await fixture.restoreHost(backup);
  await fixture.untilHostSays('EraseOutdated');
  await lose(kube, HetznerBareMetalHost, hostName);
  await applyFromGit(fixture, { [ERASE_ANNOTATION]: disks[1] });
  const { message } = await fixture.untilHostSays('EraseOutdated');
  expect([data(), fixture.boots]).toEqual([before, boots]);

  await applyFromGit(fixture, { [ERASE_ANNOTATION]: /erase="(.*?)"/.exec(message)[1] });
  await untilErased(fixture);
  expect(fixture.diskWrites).toEqual([[], ['overwritten', 'overwritten']]);
});

test.concurrent("another cluster's node is spared, by its name in Robot and by its disks", async () => {
  const fixture = await freeHost();
  const { server, tenant, disks } = fixture;
  server.listing.name = 'bm-theirs';
  server.bootForeignSystem(tenant.osKey.public);
  await until('the node', () => server.system?.daemon);
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  await untilMessage(fixture, 'is called bm-theirs in Robot');
  expect(fixture.boots).toEqual(['boot installed']);

  server.listing.name = 'theirs';
  await fixture.annotateHost(ERASE_ANNOTATION, 'all # 2');
  await untilMessage(fixture, `the system on ${disks[0]} serves a node that this host does not know`);
  await until('the node', () => server.system?.kind === 'installed' && server.system.daemon);
  expect(fixture.diskWrites).toEqual([[], []]);

  await fixture.annotateHost(ERASE_ANNOTATION, disks[0]);
  await untilErased(fixture);
  expect(fixture.diskWrites).toEqual([['overwritten'], []]);
});

test.concurrent('an erase leaves a claimed host alone, and once that is cordoned does what a failed clean-up left', async () => {
  const fixture = await freeHost({ hasVSwitch: true });
  const { server, kube, disks, hostName } = fixture;
  const { name } = server.listing;
  await fixture.provision();
  addData(server);
  const boots = fixture.boots;
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  await kube.untilReason(HetznerBareMetalHost, hostName, 'EraseNeedsFreeHost', 'DisksErased');
  await kube.untilEvent('EraseNeedsFreeHost');
  await fixture.untilHostSays('Provisioned');

  await fixture.patchHost({ protectedDisks: [disks[0]] });
  await fixture.deleteMachine();
  expect((await fixture.untilHostSays('EraseOutdated')).message).toContain('was set while a machine had the host');
  expect([fixture.boots, (await fixture.hostState()).errorReason]).toEqual([boots, 'CleanUpFailed']);

  await fixture.patchHost({ protectedDisks: null, cordoned: true });
  await fixture.untilHostSays('Cordoned');
  expect(fixture.diskWrites.map((writes) => writes.at(-1))).toEqual(['overwritten', 'overwritten']);
  expect([server.listing.name, (await fixture.hostState()).vSwitch]).toEqual([name, undefined]);
});

test.concurrent('a host with wipe-disk does not go with its data, even if the operator has not seen that yet', async () => {
  const fixture = await freeHost();
  const { kube, hostName } = fixture;
  const deletion = (...flags) => kube.kubectl(['delete', 'hetznerbaremetalhost', hostName, '--wait=false', ...flags]);
  await sandbox.management.admin.kubectl(['apply', '--filename=config/policies/pending-erase.yaml']);
  await fixture.annotateHost(PAUSED_ANNOTATION);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  const refusal = await until('the policy', () => deletion('--dry-run=server').then(() => '', String));
  expect(refusal).toContain(`the operator has not yet seen ${WIPE_DISK_ANNOTATION}`);
  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'False');
  await deletion('--dry-run=server');

  await fixture.annotateHost(WIPE_DISK_ANNOTATION, 'all');
  await fixture.annotateHost(PAUSED_ANNOTATION, null);
  await until('the deletion', () => deletion());
  expect((await fixture.untilHostSays('WipeDiskPending')).message).toContain(`set ${ERASE_ANNOTATION}="all"`);
  await fixture.annotateHost(ERASE_ANNOTATION, 'all');
  await kube.untilGone(HetznerBareMetalHost, hostName);
  expect(fixture.diskWrites).toEqual([['overwritten'], ['overwritten']]);
});
