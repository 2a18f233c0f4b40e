import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { REINSPECT_ANNOTATION } from '../../../api/names.ts';
import { untilDecided } from '../../harness/certificates.ts';
import { FLOOD, HostFixture } from '../../harness/fixtures/host.ts';
import { host, hostName } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true });

const changesLogged = ({ tenant }: HostFixture) =>
  sandbox.operator.logLines.filter(
    ({ msg, object }) => msg === 'HardwareDetails changed' && String(object).startsWith(`${tenant.namespace}/`),
  );

test.concurrent('a NIC swap: new details stored, one Event with old and new, the old address no longer approved', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { listing, hardware } = fixture.server;
  const [oldIP, oldMac] = [listing.ipv4, hardware.nics[0].mac];
  const [newIP, newMac] = [sandbox.surroundings.nextAddress(), '02:00:00:00:77:77'];
  const ask = async (node, ip) =>
    (await untilDecided(sandbox.workload.admin, await (await sandbox.kubelet(node)).requestCertificate([ip]))).type;
  await fixture.provision({}, 'before-swap');
  expect(await ask('bm-before-swap', oldIP)).toBe('Approved');
  await fixture.deleteMachine('before-swap');

  await fixture.server.powerOff();
  [listing.ipv4, hardware.nics[0].mac] = [newIP, newMac];
  const { status } = await fixture.provision({}, 'after-swap');

  const record = await fixture.hostState();
  expect(record.ipv4).toBe(newIP);
  expect(record.hardwareDetails.nics[0]).toMatchObject({ mac: newMac, ip: `${newIP}/26` });
  expect(status.addresses[0]).toEqual({ type: 'ExternalIP', address: newIP });
  expect(await fixture.kube.events('HardwareDetailsChanged')).toMatchObject([
    { type: 'Normal', message: `NIC: ${oldMac} -> ${newMac}; address: ${oldIP} -> ${newIP}` },
  ]);
  expect(changesLogged(fixture).map((line) => [line.old.nics[0].ip, line.new.nics[0].ip])).toEqual([
    [`${oldIP}/26`, `${newIP}/26`],
  ]);
  expect(await ask('bm-after-swap', newIP)).toBe('Approved');
  expect(await ask('bm-after-swap', oldIP)).toBe('Denied');
});

test.concurrent('reinspect reads a free host; a first reading and volatile differences give no Event', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { hardware } = fixture.server;
  await fixture.reinspect();
  expect((await fixture.hostState()).hardwareDetails).toMatchObject({
    ramGB: 64,
    cpu: { clockGigahertz: '5.1', cores: 8 },
  });

  hardware.clockMHz = 3600;
  hardware.memoryMiB -= 300;
  hardware.disks.reverse();
  await fixture.reinspect();
  expect((await fixture.hostState()).hardwareDetails).toMatchObject({ ramGB: 63, cpu: { clockGigahertz: '3.6' } });
  expect(await fixture.kube.events('HardwareDetailsChanged')).toEqual([]);
  expect(changesLogged(fixture)).toEqual([]);

  hardware.memoryMiB = 128_400;
  await fixture.reinspect();
  expect(await fixture.kube.events('HardwareDetailsChanged')).toMatchObject([{ message: 'memory: 63 GB -> 128 GB' }]);
  expect(fixture.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot rescue', 'reboot', 'boot rescue']);
  expect(fixture.diskWrites).toEqual([[], []]);
});

test.concurrent('disks that have no WWNs yet are read again, and no change is reported', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.reinspect();
  const { hardwareDetails } = await fixture.hostState();

  fixture.server.hardware.listingsWithoutWwns = 2;
  await fixture.reinspect();

  expect((await fixture.hostState()).hardwareDetails).toEqual(hardwareDetails);
  expect(await fixture.kube.events('HardwareDetailsChanged')).toEqual([]);
});

test.concurrent('two NICs, with two model lines for one of them, are both reported correctly', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { hardware, listing } = fixture.server;
  hardware.nics[0].models.push('Management Function');
  hardware.nics.push({ mac: '02:00:00:00:ff:ff', models: ['X550'] });

  await fixture.reinspect();

  const model = 'Intel Corporation I210 Gigabit Network Connection';
  const uplink = { name: 'eth0', mac: hardware.nics[0].mac, model, speedMbps: 1000 };
  expect((await fixture.hostState()).hardwareDetails.nics).toEqual([
    { ...uplink, ip: `${listing.ipv4}/26` },
    { ...uplink, ip: `${listing.ipv6Net}2/64` },
    { name: 'eth1', mac: '02:00:00:00:ff:ff', model: 'Intel Corporation X550' },
  ]);
});

test.concurrent('a claimed host is never rebooted for reinspect, and is inspected once it is free', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.provision();
  const before = [...fixture.server.history];

  await fixture.annotateHost(REINSPECT_ANNOTATION);
  await fixture.patchHost({ description: 'looked at' });
  await fixture.untilHostSays('Provisioned');
  expect(fixture.server.history).toEqual(before);

  await fixture.deleteMachine();
  await fixture.untilAnnotationGoes(REINSPECT_ANNOTATION);
  expect(fixture.boots.at(-1)).toBe('boot rescue');
});

test.concurrent('reinspect with no cluster to take credentials from says so', async () => {
  const tenant = await sandbox.addTenant();
  const server = tenant.listServer();
  await tenant.kube.apply(host(server));
  await tenant.kube.annotate(HetznerBareMetalHost, hostName(server), REINSPECT_ANNOTATION);

  await tenant.kube.untilReason(HetznerBareMetalHost, hostName(server), 'InspectionNeedsCluster');
  expect(tenant.robot.log).toEqual([]);
});

test.concurrent.each([
  ['past the size limit', FLOOD, 'HostOutputTooLong', 'printed more than 1 MiB'],
  ['that is garbled', 'echo @@ memory; echo lots', 'HardwareReportInvalid', 'report on memory is unusable'],
])('a hardware report %s is refused, and the last good one stays', async (_title, command, reason, cause) => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.reinspect();
  const { hardwareDetails } = await fixture.hostState();
  await fixture.server.powerOff();
  const mend = fixture.answerWith('rescue', command);

  await fixture.annotateHost(REINSPECT_ANNOTATION);
  expect((await fixture.untilHostSays(reason)).message).toContain(cause);
  expect((await fixture.hostState()).hardwareDetails).toEqual(hardwareDetails);

  mend();
  await fixture.patchHost({ description: 'mended' });
  await fixture.untilHostSays('Available');
  await until('the Event', async () => (await fixture.kube.events('GetHardwareDetails')).length === 2);
});
