import { expect, test } from '@jest/globals';
import { Cluster, Machine, MachineDeployment } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { CONSTANT_HOSTNAME_ANNOTATION, PERMANENT_ERROR_ANNOTATION, RELEASE_ANNOTATION } from '../../api/names.ts';
import {
  CLUSTER,
  cloudMachine,
  cluster,
  host,
  hostName,
  INSTALL_IMAGE,
  infrastructure,
  machineDeployment,
} from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { until } from '../sandbox/until.ts';
import { addData, hold, orderForPool, POOL, resize, untilClaimed } from './pool.ts';
import { Scene } from './scene.ts';

const sandbox = useSandbox();

async function poolOfOne() {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  await scene.kube.apply(machineDeployment(POOL, 1));
  return scene;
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
  const scene = await poolOfOne();
  const { tenant, kube, server } = scene;
  await kube.annotate(Cluster, CLUSTER, CONSTANT_HOSTNAME_ANNOTATION, 'true');
  const data = addData(server);
  await orderForPool(tenant, 'first');
  const first = await scene.untilRunning('first');
  const [before, changes] = [data(), tenant.robot.requests(/^(POST|DELETE) \/vswitch/).length];
  await addSpare(scene);

  // Cluster API is still draining the node.
  await kube.patch(Machine, 'first', { metadata: { finalizers: ['example.com/drain', 'machine.cluster.x-k8s.io'] } });
  await kube.annotate(HetznerBareMetalMachine, 'first', 'cluster.x-k8s.io/paused');
  await kube.delete(Machine, 'first');
  await orderForPool(tenant, 'second');
  expect((await untilMachineSays(scene, 'second', 'WaitingForHeldHost')).message).toContain(scene.hostName);
  await kube.annotate(HetznerBareMetalMachine, 'first', 'cluster.x-k8s.io/paused', null);

  expect((await scene.untilRunning('second')).status.addresses).toEqual(first.status.addresses);
  expect(data()).toEqual(before);
  expect(tenant.robot.requests(/^(POST|DELETE) \/vswitch/)).toHaveLength(changes);
  expect(await scene.record()).not.toHaveProperty('heldFor');
});

test.concurrent('a held host is for its own pool alone, and shows that', async () => {
  const scene = await poolOfOne();
  await hold(scene);
  await scene.order({}, 'stranger');
  expect((await untilMachineSays(scene, 'stranger', 'NoAvailableHost')).message).toContain('1 held for another pool');
  expect(await scene.kube.kubectl(['get', 'hbmh', '--output=wide'])).toMatch(/HeldForPool.*MachineDeployment\/storage/);
  expect(await scene.kube.list(HetznerIPAddress)).toHaveLength(1);

  await scene.annotateHost(RELEASE_ANNOTATION);
  expect(await untilClaimed(scene.tenant, 'stranger')).toBe(scene.hostName);
});

test.concurrent.each([
  ['has shrunk', ({ tenant }) => resize(tenant, 0), 'has all the hosts'],
  ['has gone', ({ kube }) => kube.delete(MachineDeployment, POOL), 'has gone'],
  ['goes with its cluster', ({ kube }) => kube.delete(Cluster, CLUSTER), 'cluster is being deleted'],
  ['loses it to a user', (scene) => scene.annotateHost(RELEASE_ANNOTATION), 'asks so'],
])('when the pool %s, the host leaves the vSwitch and is free', async (_what, change, cause) => {
  const scene = await poolOfOne();
  await hold(scene);
  await change(scene);
  await scene.untilHostSays('Available');
  expect((await scene.kube.untilEvent('HoldEnded')).message).toContain(cause);
  const { metadata, spec } = await scene.readHost();
  expect([spec.status.vSwitch, spec.status.hetznerClusterRef, metadata.finalizers]).toEqual([undefined, '', undefined]);
  expect(metadata.labels).not.toHaveProperty(['cluster.x-k8s.io/cluster-name']);
  expect(membersOf(scene)).toEqual([]);
  await until('the address to go', async () => (await scene.kube.list(HetznerIPAddress)).length === 0);
});

test.concurrent('a held host that is deleted leaves the vSwitch first', async () => {
  const scene = await poolOfOne();
  await hold(scene);
  await scene.kube.delete(HetznerBareMetalHost, scene.hostName);
  await scene.kube.untilGone(HetznerBareMetalHost, scene.hostName);
  expect(membersOf(scene)).toEqual([]);
});

test.concurrent('a spare that is quarantined before it has served the pool is not held, and the pool takes another', async () => {
  const scene = await poolOfOne();
  scene.server.hardware.disks[0].isFailing = true;
  await orderForPool(scene.tenant, 'first');
  await scene.untilHostSays('CheckDiskFailed');
  const spare = await addSpare(scene);
  await scene.deleteMachine('first');
  await orderForPool(scene.tenant, 'second');
  expect(await untilClaimed(scene.tenant, 'second')).toBe(spare);
  expect(await scene.record()).not.toHaveProperty('heldFor');
});

test.concurrent('the hold and the address outlast a failed disk check and a failed clean-up, beside a spare', async () => {
  const scene = await poolOfOne();
  const { tenant, kube, server } = scene;
  await hold(scene);
  const { ip } = (await scene.record()).vSwitch;
  await addSpare(scene);
  server.bootGate = undefined;
  server.hardware.disks[0].isFailing = true;
  await orderForPool(tenant, 'second');
  await scene.untilHostSays('CheckDiskFailed');
  await scene.deleteMachine('second');
  expect(await scene.record()).toMatchObject({ heldFor: `MachineDeployment/${POOL}`, vSwitch: { ip } });

  await scene.patchHost({ status: { isClean: false } });
  await orderForPool(tenant, 'third');
  const { message } = await untilMachineSays(scene, 'third', 'WaitingForHeldHost');
  expect(message).toContain(`${scene.hostName} (quarantined with CheckDiskFailed)`);

  await scene.annotateHost(PERMANENT_ERROR_ANNOTATION, null);
  expect(await untilClaimed(tenant, 'third')).toBe(scene.hostName);
  expect((await kube.list(HetznerIPAddress)).map(({ spec }) => spec.address)).toEqual([ip]);
});

test.concurrent("another cluster gets a host with a cluster's data only after a confirmation", async () => {
  const scene = await Scene.set(sandbox);
  const { tenant, kube, server, disks } = scene;
  const orderForOther = (name) => kube.apply(tenant.bareMetalMachine(name, {}, { clusterName: 'other' }));
  await kube.apply(cluster({}, 'other'));
  await scene.provision();
  const data = addData(server);
  const before = data();
  await scene.deleteMachine();

  // Only a rescue system can tell that the node has written to the second disk.
  await orderForOther('second');
  const { errorReason, provisioningState } = await scene.untilRecord(
    (record) => record.dataDisks?.length || record.provisioningState === 'image-installing',
  );
  expect([errorReason, provisioningState]).toEqual([undefined, 'pre-provisioning']);
  expect((await scene.untilHostSays('DataOfAnotherCluster')).message).toContain(`${disks[1]} served the cluster demo`);
  await scene.deleteMachine('second');

  await scene.annotateHost('capi.syself.com/hand-over-to', 'a-third');
  await orderForOther('third');
  expect((await untilMachineSays(scene, 'third', 'NoAvailableHost')).message).toContain('hand-over-to=other');
  await scene.annotateHost('capi.syself.com/hand-over-to', 'other');
  expect((await kube.untilEvent('DataDisksHandedOver')).message).toMatch(/demo.*other/);
  await scene.untilAnnotationGoes('capi.syself.com/hand-over-to');
  expect([data(), (await scene.record()).servedCluster]).toEqual([before, 'other']);
});

test.concurrent('data on a host that an earlier release has freed goes to no cluster until it is wiped', async () => {
  const scene = await Scene.set(sandbox);
  const { server, disks } = scene;
  addData(server);
  await scene.patchHost({ status: { hetznerClusterRef: '', installedDisks: [disks[0]] } });
  await scene.order();
  await scene.untilRecord((record) => record.dataDisks?.length || record.provisioningState === 'image-installing');
  expect((await scene.record()).provisioningState).toBe('pre-provisioning');
  expect((await scene.untilHostSays('DataOfAnotherCluster')).message).toContain('a cluster that was not recorded');

  await scene.annotateHost('capi.syself.com/wipe-disk', disks[1]);
  await scene.untilRecord(({ servedCluster, dataDisks }) => servedCluster === CLUSTER && !dataDisks);
  expect(server.writesTo(disks[1])).toEqual(['wiped']);
});

test.concurrent('a cordoned host is not waited for, and its hold ends once the pool is whole', async () => {
  const scene = await poolOfOne();
  await hold(scene);
  const spare = await addSpare(scene);
  await scene.patchHost({ cordoned: true });
  await orderForPool(scene.tenant, 'second');
  expect(await untilClaimed(scene.tenant, 'second')).toBe(spare);
  await scene.untilRecord(({ heldFor, vSwitch }) => !heldFor && !vSwitch);
});

test.concurrent('a rollout that surges says that it needs a spare, and its pool keeps hosts until it is over', async () => {
  const scene = await poolOfOne();
  const { tenant } = scene;
  await orderForPool(tenant, 'first');
  await untilClaimed(tenant, 'first');
  await resize(tenant, 1, 0);
  await orderForPool(tenant, 'second');
  expect((await untilMachineSays(scene, 'second', 'NoAvailableHost')).message).toMatch(/1 in use.*set maxSurge to 0/);

  await scene.kube.apply(host(tenant.listServer()));
  await untilClaimed(tenant, 'second');
  await scene.deleteMachine('first');
  await scene.untilHostSays('HeldForPool');
  await resize(tenant, 1);
  await scene.untilHostSays('Available');
});

test.concurrent('a pool that grows during a repair takes a spare, and one machine goes on waiting', async () => {
  const scene = await poolOfOne();
  await hold(scene);
  await scene.patchHost({ serviceMode: true });
  const spares = [await addSpare(scene), await addSpare(scene)];
  await orderForPool(scene.tenant, 'second');
  await untilMachineSays(scene, 'second', 'WaitingForHeldHost');
  await orderForPool(scene.tenant, 'third');
  await untilMachineSays(scene, 'third', 'WaitingForHeldHost');

  await resize(scene.tenant, 2);
  expect(spares).toContain(await untilClaimed(scene.tenant, 'third'));
  await untilMachineSays(scene, 'second', 'WaitingForHeldHost');
});

test.concurrent('a pool that has moved to cloud servers holds no host', async () => {
  const scene = await poolOfOne();
  await hold(scene);
  await scene.kube.apply(cloudMachine('cloud', {}, { deployment: POOL }));
  await scene.untilHostSays('Available');
});

test.concurrent('a control plane is a pool, whose size its Cluster gives', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const report = (desiredReplicas) =>
    scene.kube.patch(Cluster, CLUSTER, { status: { controlPlane: { desiredReplicas } } }, 'status');
  await report(1);
  await hold(scene, { isControlPlane: true });
  expect((await scene.record()).heldFor).toBe('ControlPlane/demo');
  await report(0);
  await scene.untilHostSays('Available');
});

test.concurrent('the rollout that brings reuseHost in keeps its hosts too, and a new pin replaces a held address', async () => {
  const scene = await Scene.set(sandbox, { hasVSwitch: true });
  const template = { template: { spec: { installImage: INSTALL_IMAGE, reuseHost: true } } };
  const infrastructureRef = { kind: 'HetznerBareMetalMachineTemplate', name: 'next' };
  await scene.kube.apply(
    infrastructure(infrastructureRef.kind, 'next', template),
    machineDeployment(POOL, 1, { template: { spec: { infrastructureRef } } }),
  );
  await orderForPool(scene.tenant, 'first', { reuseHost: undefined });
  await scene.untilRecord(({ vSwitch }) => vSwitch?.ip);
  await scene.deleteMachine('first');
  await scene.untilHostSays('HeldForPool');

  await scene.patchHost({ vSwitchIP: '10.0.16.77' });
  await orderForPool(scene.tenant, 'second');
  await scene.untilRecord(({ vSwitch }) => vSwitch?.ip === '10.0.16.77');
  await until('one record', async () => (await scene.kube.list(HetznerIPAddress)).length === 1);
});

test.concurrent('reuseHost outside a pool gets a Warning, and holds nothing', async () => {
  const scene = await Scene.set(sandbox);
  await scene.order({ reuseHost: true });
  expect((await scene.kube.untilEvent('FieldOverridden')).message).toContain('spec.reuseHost has no effect');
  await scene.deleteMachine();
  await scene.untilHostSays('Available');
});
