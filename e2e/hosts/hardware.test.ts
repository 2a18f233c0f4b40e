import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { REINSPECT_ANNOTATION } from '../../api/names.ts';
import { untilDecided } from '../sandbox/certificates.ts';
import { host, hostName } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { FLOOD, Scene } from './scene.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true });

const changesLogged = ({ tenant }: Scene) =>
  sandbox.operator.logLines.filter(
    ({ msg, object }) => msg === 'HardwareDetails changed' && String(object).startsWith(`${tenant.namespace}/`),
  );

test.concurrent('a NIC swap: new details stored, one Event with old and new, the old address no longer approved', async () => {
  const scene = await Scene.set(sandbox);
  const { listing, hardware } = scene.server;
  const [oldIP, oldMac] = [listing.ipv4, hardware.nics[0].mac];
  const [newIP, newMac] = [sandbox.surroundings.nextAddress(), '02:00:00:00:77:77'];
  const ask = async (node, ip) =>
    (await untilDecided(sandbox.workload.admin, await (await sandbox.kubelet(node)).requestCertificate([ip]))).type;
  await scene.provision({}, 'before-swap');
  expect(await ask('bm-before-swap', oldIP)).toBe('Approved');
  await scene.deleteMachine('before-swap');

  await scene.server.powerOff();
  [listing.ipv4, hardware.nics[0].mac] = [newIP, newMac];
  const { status } = await scene.provision({}, 'after-swap');

  const record = await scene.record();
  expect(record.ipv4).toBe(newIP);
  expect(record.hardwareDetails.nics[0]).toMatchObject({ mac: newMac, ip: `${newIP}/26` });
  expect(status.addresses[0]).toEqual({ type: 'ExternalIP', address: newIP });
  expect(await scene.kube.events('HardwareDetailsChanged')).toMatchObject([
    { type: 'Normal', message: `NIC: ${oldMac} -> ${newMac}; address: ${oldIP} -> ${newIP}` },
  ]);
  expect(changesLogged(scene).map((line) => [line.old.nics[0].ip, line.new.nics[0].ip])).toEqual([
    [`${oldIP}/26`, `${newIP}/26`],
  ]);
  expect(await ask('bm-after-swap', newIP)).toBe('Approved');
  expect(await ask('bm-after-swap', oldIP)).toBe('Denied');
});

test.concurrent('reinspect reads a free host; a first reading and volatile differences give no Event', async () => {
  const scene = await Scene.set(sandbox);
  const { hardware } = scene.server;
  await scene.reinspect();
  expect((await scene.record()).hardwareDetails).toMatchObject({ ramGB: 64, cpu: { clockGigahertz: '5.1', cores: 8 } });

  hardware.clockMHz = 3600;
  hardware.memoryMiB -= 300;
  hardware.disks.reverse();
  await scene.reinspect();
  expect((await scene.record()).hardwareDetails).toMatchObject({ ramGB: 63, cpu: { clockGigahertz: '3.6' } });
  expect(await scene.kube.events('HardwareDetailsChanged')).toEqual([]);
  expect(changesLogged(scene)).toEqual([]);

  hardware.memoryMiB = 128_400;
  await scene.reinspect();
  expect(await scene.kube.events('HardwareDetailsChanged')).toMatchObject([{ message: 'memory: 63 GB -> 128 GB' }]);
  expect(scene.boots).toEqual(['reset sw', 'boot rescue', 'reboot', 'boot rescue', 'reboot', 'boot rescue']);
  expect(scene.diskWrites).toEqual([[], []]);
});

test.concurrent('disks that have no WWNs yet are read again, and no change is reported', async () => {
  const scene = await Scene.set(sandbox);
  await scene.reinspect();
  const { hardwareDetails } = await scene.record();

  scene.server.hardware.listingsWithoutWwns = 2;
  await scene.reinspect();

  expect((await scene.record()).hardwareDetails).toEqual(hardwareDetails);
  expect(await scene.kube.events('HardwareDetailsChanged')).toEqual([]);
});

test.concurrent('two NICs, with two model lines for one of them, are both reported correctly', async () => {
  const scene = await Scene.set(sandbox);
  const { hardware, listing } = scene.server;
  hardware.nics[0].models.push('Management Function');
  hardware.nics.push({ mac: '02:00:00:00:ff:ff', models: ['X550'] });

  await scene.reinspect();

  const model = 'Intel Corporation I210 Gigabit Network Connection';
  const uplink = { name: 'eth0', mac: hardware.nics[0].mac, model, speedMbps: 1000 };
  expect((await scene.record()).hardwareDetails.nics).toEqual([
    { ...uplink, ip: `${listing.ipv4}/26` },
    { ...uplink, ip: `${listing.ipv6Net}2/64` },
    { name: 'eth1', mac: '02:00:00:00:ff:ff', model: 'Intel Corporation X550' },
  ]);
});

test.concurrent('a claimed host is never rebooted for reinspect, and is inspected once it is free', async () => {
  const scene = await Scene.set(sandbox);
  await scene.provision();
  const before = [...scene.server.history];

  await scene.annotateHost(REINSPECT_ANNOTATION);
  await scene.patchHost({ description: 'looked at' });
  await scene.untilHostSays('Provisioned');
  expect(scene.server.history).toEqual(before);

  await scene.deleteMachine();
  await scene.untilAnnotationGoes(REINSPECT_ANNOTATION);
  expect(scene.boots.at(-1)).toBe('boot rescue');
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
  const scene = await Scene.set(sandbox);
  await scene.reinspect();
  const { hardwareDetails } = await scene.record();
  await scene.server.powerOff();
  const mend = scene.answerWith('rescue', command);

  await scene.annotateHost(REINSPECT_ANNOTATION);
  expect((await scene.untilHostSays(reason)).message).toContain(cause);
  expect((await scene.record()).hardwareDetails).toEqual(hardwareDetails);

  mend();
  await scene.patchHost({ description: 'mended' });
  await scene.untilHostSays('Available');
  await until('the Event', async () => (await scene.kube.events('GetHardwareDetails')).length === 2);
});
