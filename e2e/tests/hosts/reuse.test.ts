import { expect, test } from '@jest/globals';
import { Cluster, Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { CONSTANT_HOSTNAME_ANNOTATION, PERMANENT_ERROR_ANNOTATION, RELEASE_ANNOTATION } from '../../../api/names.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { addData, hold, orderForPool, POOL, resize, untilClaimed } from '../../harness/fixtures/pool.ts';
import {
  CLUSTER,
  cloudMachine,
  cluster,
  host,
  hostName,
  INSTALL_IMAGE,
  infrastructure,
  machineDeployment,
} from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox();

async function poolOfOne() {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  await fixture.kube.apply(machineDeployment(POOL, 1));
  return fixture;
}

async function addSpare({ tenant, kube }) {
  const spare = tenant.listServer();
  await kube.apply(host(spare));
  await kube.untilReason(HetznerBareMetalHost, hostName(spare), 'Available');
  return hostName(spare);
}

const membersOf = ({ tenant }) =>
  [...tenant.robot.vSwitches.all.values()].flatMap(({ members }) => [...members.keys()]);
const untilMachineSays = ({ kube }, name, reason) => kube.untilReason(HetznerBareMetalMachine, name, reason);

test.concurrent('a replacement waits for its own host beside a spare, and gets its name, address and data', async () => {
  const fixture = await poolOfOne();
  const { tenant, kube, server } = fixture;
  await kube.annotate(Cluster, CLUSTER, CONSTANT_HOSTNAME_ANNOTATION, 'true');
  const data = addData(server);
  await orderForPool(tenant, 'first');
  const first = await fixture.untilRunning('first');
  const [before, changes] = [data(), tenant.robot.requests(/^(POST|DELETE) \/vswitch/).length];
  await addSpare(fixture);

  // Cluster API is still draining the node.
  await kube.patch(Machine, 'first', { metadata: { finalizers: ['example.com/drain', 'machine.cluster.x-k8s.io'] } });
  await kube.annotate(HetznerBareMetalMachine, 'first', 'cluster.x-k8s.io/paused');
  await kube.delete(Machine, 'first');
  await orderForPool(tenant, 'second');
  expect((await untilMachineSays(fixture, 'second', 'WaitingForHeldHost')).message).toContain(fixture.hostName);
  await kube.annotate(HetznerBareMetalMachine, 'first', 'cluster.x-k8s.io/paused', null);

  expect((await fixture.untilRunning('second')).status.addresses).toEqual(first.status.addresses);
  expect(data()).toEqual(before);
  expect(tenant.robot.requests(/^(POST|DELETE) \/vswitch/)).toHaveLength(changes);
  expect(await fixture.hostState()).not.toHaveProperty('heldFor');
});

test.concurrent('a held host is for its own pool alone, and shows that', async () => {
  const fixture = await poolOfOne();
  await hold(fixture);
  await fixture.order({}, 'stranger');
  expect((await untilMachineSays(fixture, 'stranger', 'NoAvailableHost')).message).toContain('1 held for another pool');
  expect(await fixture.kube.kubectl(['get', 'hbmh', '--output=wide'])).toMatch(
    /HeldForPool.*MachineDeployment\/storage/,
  );
  expect(await fixture.kube.list(HetznerIPAddress)).toHaveLength(1);

  await fixture.annotateHost(RELEASE_ANNOTATION);
  expect(await untilClaimed(fixture.tenant, 'stranger')).toBe(fixture.hostName);
});

test.concurrent.each([
  ['has shrunk', ({ tenant }) => resize(tenant, 0), 'has all the hosts'],
  ['has gone', ({ kube }) => kube.delete(MachineDeployment, POOL), 'has gone'],
  ['goes with its cluster', ({ kube }) => kube.delete(Cluster, CLUSTER), 'cluster is being deleted'],
  ['loses it to a user', (fixture) => fixture.annotateHost(RELEASE_ANNOTATION), 'asks so'],
])('when the pool %s, the host leaves the vSwitch and is free', async (_what, change, cause) => {
  const fixture = await poolOfOne();
  await hold(fixture);
  await change(fixture);
  await fixture.untilHostSays('Available');
  expect((await fixture.kube.untilEvent('HoldEnded')).message).toContain(cause);
  const { metadata, spec } = await fixture.readHost();
  expect([spec.status.vSwitch, spec.status.hetznerClusterRef, metadata.finalizers]).toEqual([undefined, '', undefined]);
  expect(metadata.labels).not.toHaveProperty(['cluster.x-k8s.io/cluster-name']);
  expect(membersOf(fixture)).toEqual([]);
  await until('the address to go', async () => (await fixture.kube.list(HetznerIPAddress)).length === 0);
});

test.concurrent('a held host that is deleted leaves the vSwitch first', async () => {
  const fixture = await poolOfOne();
  await hold(fixture);
  await fixture.kube.delete(HetznerBareMetalHost, fixture.hostName);
  await fixture.kube.untilGone(HetznerBareMetalHost, fixture.hostName);
  expect(membersOf(fixture)).toEqual([]);
});

test.concurrent('a spare that is quarantined before it has served the pool is not held, and the pool takes another', async () => {
  const fixture = await poolOfOne();
  fixture.server.hardware.disks[0].isFailing = true;
  await orderForPool(fixture.tenant, 'first');
  await fixture.untilHostSays('CheckDiskFailed');
  const spare = await addSpare(fixture);
  await fixture.deleteMachine('first');
  await orderForPool(fixture.tenant, 'second');
  expect(await untilClaimed(fixture.tenant, 'second')).toBe(spare);
  expect(await fixture.hostState()).not.toHaveProperty('heldFor');
});

test.concurrent('the hold and the address outlast a failed disk check and a failed clean-up, beside a spare', async () => {
  const fixture = await poolOfOne();
  const { tenant, kube, server } = fixture;
  await hold(fixture);
  const { ip } = (await fixture.hostState()).vSwitch;
  await addSpare(fixture);
  server.bootGate = undefined;
  server.hardware.disks[0].isFailing = true;
  await orderForPool(tenant, 'second');
  await fixture.untilHostSays('CheckDiskFailed');
  await fixture.deleteMachine('second');
  expect(await fixture.hostState()).toMatchObject({ heldFor: `MachineDeployment/${POOL}`, vSwitch: { ip } });

  await fixture.patchHost({ status: { isClean: false } });
  await orderForPool(tenant, 'third');
  const { message } = await untilMachineSays(fixture, 'third', 'WaitingForHeldHost');
  expect(message).toContain(`${fixture.hostName} (quarantined with CheckDiskFailed)`);

  await fixture.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  expect(await untilClaimed(tenant, 'third')).toBe(fixture.hostName);
  expect((await kube.list(HetznerIPAddress)).map(({ spec }) => spec.address)).toEqual([ip]);
});

test.concurrent("another cluster gets a host with a cluster's data only after a confirmation", async () => {
  const fixture = await HostFixture.set(sandbox);
  const { tenant, kube, server, disks } = fixture;
  const orderForOther = (name) => kube.apply(tenant.bareMetalMachine(name, {}, { clusterName: 'other' }));
  await kube.apply(cluster({}, 'other'));
  await fixture.provision();
  const data = addData(server);
  const before = data();
  await fixture.deleteMachine();

  // Only a rescue system can tell that the node has written to the second disk.
  await orderForOther('second');
  const { errorReason, provisioningState } = await fixture.untilHostState(
    (record) => record.dataDisks?.length || record.provisioningState === 'image-installing',
  );
  expect([errorReason, provisioningState]).toEqual([undefined, 'pre-provisioning']);
  expect((await fixture.untilHostSays('DataOfAnotherCluster')).message).toContain(
    `${disks[1]} served the cluster demo`,
  );
  await fixture.deleteMachine('second');

  await fixture.annotateHost('capi.syself.com/hand-over-to', 'a-third');
  await orderForOther('third');
  expect((await untilMachineSays(fixture, 'third', 'NoAvailableHost')).message).toContain('hand-over-to=other');
  await fixture.annotateHost('capi.syself.com/hand-over-to', 'other');
  expect((await kube.untilEvent('DataDisksHandedOver')).message).toMatch(/demo.*other/);
  await fixture.untilAnnotationGoes('capi.syself.com/hand-over-to');
  expect([data(), (await fixture.hostState()).servedCluster]).toEqual([before, 'other']);
});

test.concurrent('data on a host that an earlier release has freed goes to no cluster until it is wiped', async () => {
  const fixture = await HostFixture.set(sandbox);
  const { server, disks } = fixture;
  addData(server);
  await fixture.patchHost({ status: { hetznerClusterRef: '', installedDisks: [disks[0]] } });
  await fixture.order();
  await fixture.untilHostState((record) => record.dataDisks?.length || record.provisioningState === 'image-installing');
  expect((await fixture.hostState()).provisioningState).toBe('pre-provisioning');
  expect((await fixture.untilHostSays('DataOfAnotherCluster')).message).toContain('a cluster that was not recorded');

  await fixture.annotateHost('capi.syself.com/wipe-disk', disks[1]);
  await fixture.untilHostState(({ servedCluster, dataDisks }) => servedCluster === CLUSTER && !dataDisks);
  expect(server.writesTo(disks[1])).toEqual(['wiped']);
});

test.concurrent('a cordoned host is not waited for, and its hold ends once the pool is whole', async () => {
  const fixture = await poolOfOne();
  await hold(fixture);
  const spare = await addSpare(fixture);
  await fixture.patchHost({ cordoned: true });
  await orderForPool(fixture.tenant, 'second');
  expect(await untilClaimed(fixture.tenant, 'second')).toBe(spare);
  await fixture.untilHostState(({ heldFor, vSwitch }) => !heldFor && !vSwitch);
});

test.concurrent('a rollout that surges says that it needs a spare, and its pool keeps hosts until it is over', async () => {
  const fixture = await poolOfOne();
  const { tenant } = fixture;
  await orderForPool(tenant, 'first');
  await untilClaimed(tenant, 'first');
  await resize(tenant, 1, 0);
  await orderForPool(tenant, 'second');
  expect((await untilMachineSays(fixture, 'second', 'NoAvailableHost')).message).toMatch(/1 in use.*set maxSurge to 0/);

  await fixture.kube.apply(host(tenant.listServer()));
  await untilClaimed(tenant, 'second');
  await fixture.deleteMachine('first');
  await fixture.untilHostSays('HeldForPool');
  await resize(tenant, 1);
  await fixture.untilHostSays('Available');
});

test.concurrent('a pool that grows during a repair takes a spare, and one machine goes on waiting', async () => {
  const fixture = await poolOfOne();
  await hold(fixture);
  await fixture.patchHost({ serviceMode: true });
  const spares = [await addSpare(fixture), await addSpare(fixture)];
  await orderForPool(fixture.tenant, 'second');
  await untilMachineSays(fixture, 'second', 'WaitingForHeldHost');
  await orderForPool(fixture.tenant, 'third');
  await untilMachineSays(fixture, 'third', 'WaitingForHeldHost');

  await resize(fixture.tenant, 2);
  expect(spares).toContain(await untilClaimed(fixture.tenant, 'third'));
  await untilMachineSays(fixture, 'second', 'WaitingForHeldHost');
});

test.concurrent('a pool that has moved to cloud servers holds no host', async () => {
  const fixture = await poolOfOne();
  await hold(fixture);
  await fixture.kube.apply(cloudMachine('cloud', {}, { deployment: POOL }));
  await fixture.untilHostSays('Available');
});

test.concurrent('a control plane is a pool, whose size its Cluster gives', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const report = (desiredReplicas) =>
    fixture.kube.patch(Cluster, CLUSTER, { status: { controlPlane: { desiredReplicas } } }, 'status');
  await report(1);
  await hold(fixture, { isControlPlane: true });
  expect((await fixture.hostState()).heldFor).toBe('ControlPlane/demo');
  await report(0);
  await fixture.untilHostSays('Available');
});

test.concurrent('the rollout that brings reuseHost in keeps its hosts too, and a new pin replaces a held address', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const template = { template: { spec: { installImage: INSTALL_IMAGE, reuseHost: true } } };
  const infrastructureRef = { kind: 'HetznerBareMetalMachineTemplate', name: 'next' };
  await fixture.kube.apply(
    infrastructure(infrastructureRef.kind, 'next', template),
    machineDeployment(POOL, 1, { template: { spec: { infrastructureRef } } }),
  );
  await orderForPool(fixture.tenant, 'first', { reuseHost: undefined });
  await fixture.untilHostState(({ vSwitch }) => vSwitch?.ip);
  await fixture.deleteMachine('first');
  await fixture.untilHostSays('HeldForPool');

  await fixture.patchHost({ vSwitchIP: '10.0.16.77' });
  await orderForPool(fixture.tenant, 'second');
  await fixture.untilHostState(({ vSwitch }) => vSwitch?.ip === '10.0.16.77');
  await until('one record', async () => (await fixture.kube.list(HetznerIPAddress)).length === 1);
});

test.concurrent('reuseHost outside a pool gets a Warning, and holds nothing', async () => {
  const fixture = await HostFixture.set(sandbox);
  await fixture.order({ reuseHost: true });
  expect((await fixture.kube.untilEvent('FieldOverridden')).message).toContain('spec.reuseHost has no effect');
  await fixture.deleteMachine();
  await fixture.untilHostSays('Available');
});
