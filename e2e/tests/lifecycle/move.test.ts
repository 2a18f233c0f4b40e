import { beforeAll, expect, test } from '@jest/globals';
import { Cluster, Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { ABANDON_ANNOTATION, CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, MOVE_LABEL } from '../../../api/names.ts';
import { hasCode } from '../../../operator/client.ts';
import { Secret } from '../../../operator/objects.ts';
import { BLOCK_MOVE_ANNOTATION } from '../../../operator/scope.ts';
import { restore } from '../../harness/backups.ts';
import { EVERYTHING, untilTargets } from '../../harness/fixtures/cluster.ts';
import { FailoverFixture } from '../../harness/fixtures/failover.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { hold, orderForPool, POOL, untilClaimed } from '../../harness/fixtures/pool.ts';
import { AT_ONCE, VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { Claim, claim } from '../../harness/kubernetes/storage.ts';
import {
  CLUSTER,
  cloudMachine,
  cluster,
  host,
  hostName,
  machineDeployment,
  provisionedByCaph,
  sharingCluster,
  wwnOf,
} from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ runsPods: true });
let targetPlane;

beforeAll(async () => {
  targetPlane = await sandbox.startManagement('target');
  await sandbox.launchOperator({ env: { KUBECONFIG: await sandbox.operatorKubeconfig(targetPlane) } });
});

/** In clusterctl's order: what has no owner comes first, so hosts arrive before their cluster and machine. */
const MOVED = [
  HetznerIPAddress,
  HetznerIPRange,
  HetznerBareMetalHost,
  Secret,
  Cluster,
  HetznerCluster,
  MachineDeployment,
  Machine,
  HCloudMachine,
  HetznerBareMetalMachine,
];

async function movable(kube) {
  const objects = await Promise.all(
    MOVED.map(async (kind) => (await kube.list(kind)).map((object) => ({ kind, object }))),
  );
  // Cluster API's own Secrets go along through their owner or their name; any other needs the label.
  const isLeftBehind = ({ kind, object: { metadata } }) =>
    kind === Secret && !/-(bootstrap|kubeconfig)$/.test(metadata.name) && metadata.labels?.[MOVE_LABEL] === undefined;
  return objects.flat().filter((entry) => !isLeftBehind(entry));
}

const blockers = async (kube) =>
  (await movable(kube))
    .filter(({ object }) => object.metadata.annotations?.[BLOCK_MOVE_ANNOTATION])
    .map(({ kind }) => kind.kind);

const setPaused = (kube, paused) => kube.patch(Cluster, CLUSTER, { spec: { paused } });

/** What `clusterctl move` does. The copies have new UIDs and no status. */
async function move(source) {
  const target = targetPlane.admin.in(source.namespace);
  await target.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: source.namespace } });
  await setPaused(source, true);
  await until('no object to block the move', async () => (await blockers(source)).length === 0);

  const entries = await movable(source);
  const uids = new Map();
  for (const { kind, object } of entries) {
    const {
      status: _status,
      metadata: { uid, resourceVersion: _version, ...metadata },
      ...rest
    } = object;
    const ownerReferences = metadata.ownerReferences?.map((owner) => ({ ...owner, uid: uids.get(owner.uid) }));
    uids.set(
      uid,
      (await target.client.create(kind, { ...rest, metadata: { ...metadata, ownerReferences } })).metadata.uid,
    );
  }
  for (const {
    kind,
    object: { metadata },
  } of entries.toReversed()) {
    await source.annotate(kind, metadata.name, DELETE_FOR_MOVE_ANNOTATION);
    await source.delete(kind, metadata.name);
    // It may be gone already, at once or by the operator's hand.
    await source
      .patch(kind, metadata.name, { metadata: { finalizers: null } })
      .catch((error) => hasCode(error, 404) || Promise.reject(error));
  }
  expect(await movable(source)).toEqual([]);
  await setPaused(target, false);
  return target;
}

const HYBRID = {
  controlPlaneEndpoint: { host: '', port: 6443 },
  controlPlaneLoadBalancer: { region: 'fsn1' },
  hcloudNetwork: { enabled: true },
  vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' },
};

const warnings = async (kube) =>
  (await kube.events()).filter(({ type }) => type === 'Warning').map(({ message }) => message);

test.concurrent('objects and Secrets recreated elsewhere, with new UIDs and no status: no error, reboot or reinstall', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot, cloud } = tenant;
  const server = tenant.addServer();
  const name = hostName(server.listing);
  await kube.apply(
    cluster(HYBRID),
    host(server.listing),
    tenant.bareMetalMachine('settled'),
    cloudMachine('control-plane', {}, { isControlPlane: true }),
  );
  const observe = async (side) => {
    const machines = [
      await side.untilReady(HetznerBareMetalMachine, 'settled'),
      await side.untilReady(HCloudMachine, 'control-plane'),
    ];
    const { spec, status } = await side.until(
      HetznerCluster,
      CLUSTER,
      ({ status }) => status?.controlPlaneLoadBalancer?.targets?.length && status.vSwitch?.cloudRange,
    );
    await side.untilReady(HetznerCluster, CLUSTER);
    return {
      machines: machines.map(({ spec, status }) => [spec.providerID, status.addresses, status.initialization]),
      cluster: [spec, status.networkStatus.id, status.controlPlaneLoadBalancer.id, status.vSwitch],
      host: (await side.untilReady(HetznerBareMetalHost, name)).spec,
      addresses: (await side.list(HetznerIPAddress)).map(({ spec }) => spec),
      activity: [robot.writes.length, cloud.writes.length, [...server.history]],
    };
  };
  const before = await observe(kube);

  const target = await move(kube);
  expect(await observe(target)).toEqual(before);
  expect(await warnings(target)).toEqual([]);

  await target.delete(Cluster, CLUSTER);
  await target.untilGone(Cluster, CLUSTER);
  expect([...cloud.servers.list, ...cloud.networks.list, ...cloud.loadBalancers.list]).toEqual([]);
  expect([...robot.vSwitches.all.values()]).toMatchObject([{ isCancelled: true }]);
  expect((await target.get(HetznerBareMetalHost, name)).spec.consumerRef).toBeUndefined();
});

test.concurrent('a move in mid-install: the install goes on, with no second reboot into rescue and no second write', async () => {
  const tenant = await sandbox.addTenant();
  const server = tenant.addServer();
  const letInstallerGoOn = server.holdInstaller();
  await tenant.kube.apply(
    cluster({ vSwitch: HYBRID.vSwitch }),
    host(server.listing),
    tenant.bareMetalMachine('moving'),
  );
  await until('the installer to start', () => server.isInstallerHeld);

  const target = await move(tenant.kube);
  letInstallerGoOn();
  await target.untilReady(HetznerBareMetalMachine, 'moving');
  expect(server.history.filter((entry) => entry.startsWith('boot'))).toEqual(['boot rescue', 'boot installed']);
  expect(server.writesTo(wwnOf(server.listing))).toEqual(['wiped', 'installed']);
  expect(await warnings(target)).toEqual([]);
});

test.concurrent('a move with a volume in use, one being attached and one being created: none is detached or made twice', async () => {
  const fixture = await VolumeFixture.start(sandbox);
  const { workload, tenant } = fixture;
  const { cloud } = tenant;
  const [used, attaching] = [await fixture.bind('used'), await fixture.bind('attaching')];
  await fixture.place('used', 'a');
  await fixture.untilRunning('used');

  // Both requests take effect at once, and their replies come only after the move.
  let sendReplies;
  const moved = new Promise((resolve) => (sendReplies = resolve));
  for (const line of [/^POST \/volumes$/, /\/attach$/])
    cloud.interceptOnce(line, (_request, proceed) => proceed().finally(() => moved));
  await Promise.all([fixture.place('attaching', 'b'), workload.apply(claim('new', { storageClassName: AT_ONCE }))]);
  await until('both to take effect', () => attaching.server && cloud.volumes.list.length === 3);
  const writes = cloud.writes.length;

  const target = await move(tenant.kube);
  sendReplies();
  const [created] = await Promise.all([fixture.untilBound('new'), fixture.untilRunning('attaching')]);
  await target.untilReason(HetznerCluster, CLUSTER, 'Ready', 'VolumesReady');
  expect(cloud.writes.slice(writes)).toEqual([]);
  expect(cloud.volumes.list).toEqual([used, attaching, created]);
  expect([used.server, attaching.server]).toEqual([fixture.server('a').id, fixture.server('b').id]);

  await workload.delete(Claim, 'new');
  await until('its volume to go', () => cloud.volumes.list.length === 2);
});

test.concurrent('a host that is held for its pool stays so, with its address, though it arrives before that', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { tenant, kube } = fixture;
  await kube.apply(machineDeployment(POOL, 1));
  await hold(fixture);
  const [{ vSwitch }, writes] = [await fixture.hostState(), tenant.robot.writes.length];

  const target = await move(kube);
  await target.untilReason(HetznerBareMetalHost, fixture.hostName, 'HeldForPool');
  expect(tenant.robot.writes).toHaveLength(writes);
  const moved = { kube: target, bareMetalMachine: tenant.bareMetalMachine.bind(tenant) };
  await orderForPool(moved, 'second');
  expect(await untilClaimed(moved, 'second')).toBe(fixture.hostName);
  expect((await target.get(HetznerBareMetalHost, fixture.hostName)).spec.status.vSwitch.ip).toBe(vSwitch.ip);
});

test.concurrent('block-move is set only while a write is in flight, and goes even if the cluster is paused meanwhile', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  await kube.apply(cluster());
  await kube.untilReady(HetznerCluster, CLUSTER);
  expect(await blockers(kube)).toEqual([]);

  const blockersDuringWrite = new Promise((resolve) =>
    cloud.interceptOnce(/^POST \/servers$/, async (_request, proceed) => {
      await setPaused(kube, true);
      resolve(await blockers(kube));
      return proceed();
    }),
  );
  await kube.apply(cloudMachine('worker'));
  expect(await blockersDuringWrite).toEqual(['HCloudMachine']);
  await until('block-move to go', async () => (await blockers(kube)).length === 0);

  await (await move(kube)).untilReady(HCloudMachine, 'worker');
  expect(cloud.requests(/^POST \/servers$/)).toHaveLength(1);
});

/** The tenant's namespace and credentials, in the other management cluster. */
async function inSecondManagementCluster(tenant) {
  const second = targetPlane.admin.in(tenant.namespace);
  await second.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.namespace } }, tenant.secrets());
  return second;
}

async function untilDeletionWaits(kube) {
  await kube.until(HetznerCluster, CLUSTER, ({ metadata }) => metadata.deletionTimestamp);
  await kube.untilReason(HetznerCluster, CLUSTER, 'UnknownServers');
}

async function runningCluster(kind, spec = EVERYTHING) {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const listing = tenant.listServer();
  const machine =
    kind === HCloudMachine
      ? cloudMachine('cp', {}, { isControlPlane: true })
      : provisionedByCaph(tenant.namespace, 'cp', listing);
  machine.at(-1).metadata.labels = { [CONTROL_PLANE_LABEL]: '' };
  await kube.apply(sharingCluster(spec), machine);
  await kube.untilReady(kind, 'cp');
  await kube.untilReady(HetznerCluster, CLUSTER);
  const target = cloud.servers.named('cp')?.id ?? listing.ipv4;
  if (spec.controlPlaneLoadBalancer) await untilTargets(cloud.loadBalancers.list[0], [target]);
  return { tenant, target, second: await inSecondManagementCluster(tenant) };
}

test.concurrent.each([
  ['cloud', HCloudMachine],
  ['dedicated', HetznerBareMetalMachine],
])(
  'a namesake in a second management cluster neither adopts nor deletes what serves %s servers',
  async (_what, kind) => {
    const spec = { ...EVERYTHING, controlPlaneLoadBalancer: { region: 'fsn1', targetAddressFamily: 'ipv4' } };
    const { tenant, target, second } = await runningCluster(kind, spec);
    const writes = tenant.cloud.writes.length;

    await second.apply(
      sharingCluster({ ...spec, hcloudFirewalls: [{ name: 'other' }] }),
      cloudMachine('cp', {}, { isControlPlane: true }),
    );
    expect((await second.untilReason(HetznerCluster, CLUSTER, 'UnknownServers')).message).toContain(String(target));
    await second.delete(Cluster, CLUSTER);
    await untilDeletionWaits(second);
    await second.annotate(HetznerCluster, CLUSTER, ABANDON_ANNOTATION, 'true');
    await second.untilGone(HetznerCluster, CLUSTER);
    expect(tenant.cloud.writes.slice(writes)).toEqual([]);
  },
);

test.concurrent('a HetznerCluster that is restored before its machines removes nothing, even if it is deleted', async () => {
  const { tenant, second } = await runningCluster(HCloudMachine);
  const { kube, cloud } = tenant;
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status.controlPlaneLoadBalancer.targets.length);
  await setPaused(kube, true);
  const writes = cloud.writes.length;

  await restore(second, HetznerCluster, await kube.get(HetznerCluster, CLUSTER));
  await second.apply(cluster()[1]);
  await second.until(HetznerCluster, CLUSTER, ({ status }) => status?.initialization?.provisioned);
  expect(cloud.writes.slice(writes)).toEqual([]);
  await second.patch(HetznerCluster, CLUSTER, { spec: { hcloudFirewalls: null } });
  await second.untilReason(HetznerCluster, CLUSTER, 'UnknownServers', 'FirewallsSynced');
  await second.delete(Cluster, CLUSTER);
  await untilDeletionWaits(second);
  expect(cloud.writes.slice(writes)).toEqual([]);

  // The remedy for a server that is left over.
  delete cloud.servers.named('cp').labels['machine.caph-name'];
  await second.annotate(HetznerCluster, CLUSTER, 'example.com/look-again');
  await second.untilGone(HetznerCluster, CLUSTER);
  expect(cloud.loadBalancers.list).toEqual([]);
});

test.concurrent("a machine in a second management cluster does not take its namesake's server", async () => {
  const { tenant, target, second } = await runningCluster(HCloudMachine, {});
  tenant.cloud.servers.named('cp').created = new Date(Date.now() - 3_600_000).toISOString();
  await second.apply(sharingCluster(), cloudMachine('cp'));
  expect((await second.untilReason(HCloudMachine, 'cp', 'ServerNotOwned')).message).toContain(`hcloud://${target}`);
  await second.delete(Cluster, CLUSTER);
  await second.untilGone(Cluster, CLUSTER);
  expect(tenant.cloud.servers.list).toMatchObject([{ status: 'running' }]);
});

test.concurrent("a failover address stays with another management cluster's node, though its host is free or claimed here", async () => {
  const fixture = await FailoverFixture.set(sandbox);
  const { kube, failoverIP, tenant } = fixture;
  const { owner } = failoverIP;
  [failoverIP.routedTo, owner.name] = [owner.ipv4, 'bm-control-plane'];
  await kube.apply(host(owner), fixture.manifests());
  await fixture.untilSays('FailoverIPRoutedElsewhere');
  await kube.delete(Cluster, CLUSTER);
  // The Cluster goes last, and until then would take its successor's objects with it.
  await kube.untilGone(Cluster, CLUSTER);

  const claimed = provisionedByCaph(tenant.namespace, 'claimant', owner);
  claimed[0].spec.status.provisioningState = 'preparing';
  delete claimed[2].spec.providerID;
  await kube.apply(claimed, fixture.manifests());
  await fixture.untilSays('FailoverIPRoutedElsewhere');
  expect([await fixture.hostState(), fixture.calls]).toEqual([undefined, []]);
});
