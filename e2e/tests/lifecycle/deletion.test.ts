import { expect, test } from '@jest/globals';
import { Cluster, Machine, Namespace } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { ABANDON_ANNOTATION, CAPH_SECRET_LABEL } from '../../../api/names.ts';
import { hostStateOf } from '../../../domain/hosts/state.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { type KubeObject, type Resource, Secret } from '../../../operator/objects.ts';
import type { Reconciled } from '../../../operator/scope.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { HybridCluster } from '../../harness/hybrid.ts';
import { CLUSTER, cluster, host, hostName } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Whole hybrid clusters, under the real garbage collector and namespace controller.

const sandbox = useSandbox({ collectsGarbage: true });
const SECRETS = ['hetzner', 'rescue-ssh', 'os-ssh'];
const OWNED: Resource[] = [HetznerCluster, HCloudMachine, HetznerBareMetalMachine];
const NOTHING = {
  servers: 0,
  networks: 0,
  loadBalancers: 0,
  firewalls: 0,
  placementGroups: 0,
  vSwitches: 0,
  members: 0,
};
const ALL = { servers: 2, networks: 1, loadBalancers: 1, firewalls: 1, placementGroups: 1, vSwitches: 1, members: 1 };

function atHetzner({ cloud, robot }: Tenant) {
  const { servers, networks, loadBalancers, firewalls, placementGroups } = cloud;
  const stores = Object.entries({ servers, networks, loadBalancers, firewalls, placementGroups });
  const vSwitches = [...robot.vSwitches.all.values()];
  return {
    ...Object.fromEntries(stores.map(([kind, { all }]) => [kind, all.size])),
    vSwitches: vSwitches.filter(({ isCancelled }) => !isCancelled).length,
    members: vSwitches.flatMap(({ members }) => [...members]).length,
  };
}

async function build(specFor: (tenant: Tenant) => object = () => ({})) {
  const tenant = await sandbox.addTenant();
  const hybrid = new HybridCluster(sandbox, tenant);
  await hybrid.apply(specFor(tenant));
  await hybrid.untilReady();
  expect(atHetzner(tenant)).toEqual(ALL);
  const { kube } = tenant;
  const [[server], [metal]] = [hybrid.servers, hybrid.dedicatedMachines];
  const machines = [...hybrid.cloudMachines, metal];
  return { tenant, kube, server, metal, machines, cloudMachines: hybrid.cloudMachines, host: hostName(server.listing) };
}
type Built = Awaited<ReturnType<typeof build>>;

function cascade({ kube }: Built, mode: string, ...objects: string[]) {
  return kube.kubectl(['delete', ...objects, `--cascade=${mode}`, '--wait=false']);
}

async function untilClusterGone({ kube }: Built) {
  await kube.untilGone(HetznerCluster, CLUSTER);
  for (const kind of [Cluster, Machine, ...OWNED, HetznerIPAddress, HetznerIPRange] as Resource[]) {
    await until(`each ${kind.kind} to go`, async () => (await kube.list(kind)).length === 0);
  }
}

/** The host is free and clean, and it and the Secrets are the user's again. */
async function expectInventoryFree({ kube, server, host }: Built) {
  await kube.untilReason(HetznerBareMetalHost, host, 'Available');
  const { metadata, spec } = await kube.get(HetznerBareMetalHost, host);
  const holds = [spec.consumerRef, spec.status?.vSwitch, metadata.finalizers?.[0], metadata.deletionTimestamp];
  expect([...holds, server.system?.isKubeletRunning].filter(Boolean)).toEqual([]);
  for (const name of SECRETS) {
    const secret = await kube.until(Secret, name, ({ metadata }) => !metadata.finalizers?.length);
    expect(secret.metadata.deletionTimestamp).toBeUndefined();
  }
}

/** The owners of all that clean-up reads, but for the HetznerCluster, which waits for its dependants instead. */
async function ownersOfInputs({ kube }: Built) {
  const kinds: Resource[] = [Secret, HetznerBareMetalHost, HetznerIPRange, HetznerIPAddress];
  const lists = await Promise.all(kinds.map((kind) => kube.list(kind)));
  expect(lists.map(({ length }) => length)).not.toContain(0);
  return lists.flat().flatMap(({ metadata }) => metadata.ownerReferences ?? []);
}

function untilSays({ kube }: Pick<Built, 'kube'>, kind: Resource<Reconciled>, name: string, ...texts: string[]) {
  return kube.until(kind, name, (object) =>
    texts.every((text) => conditionOf(object, 'Ready')?.message?.includes(text)),
  );
}

test.concurrent('background: nothing is left, and a second cluster keeps the Secrets that they share', async () => {
  const built = await build();
  const { kube, tenant } = built;
  expect(await ownersOfInputs(built)).toEqual([]);
  await kube.apply(cluster({ hcloudNetwork: { enabled: true } }, 'second'));
  await kube.untilReady(HetznerCluster, 'second');

  await cascade(built, 'background', `cluster/${CLUSTER}`);
  await kube.untilGone(Cluster, CLUSTER);
  expect(atHetzner(tenant)).toEqual({ ...NOTHING, networks: 1 });
  await kube.until(Secret, 'os-ssh', ({ metadata }) => !metadata.finalizers?.length);
  expect((await kube.get(Secret, 'hetzner')).metadata.finalizers).toHaveLength(1);

  await cascade(built, 'background', 'cluster/second');
  await untilClusterGone(built);
  expect(atHetzner(tenant)).toEqual(NOTHING);
  await expectInventoryFree(built);
});

test.concurrent("foreground: CAPH's owner references are stripped, so the host and the Secrets outlive it", async () => {
  const built = await build();
  const { kube, tenant, host, metal } = built;
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: KubeObject, labels?: object) => ({
    metadata: { labels, ownerReferences: [{ apiVersion, kind, name, uid, blockOwnerDeletion: true }] },
  });
  const hetznerCluster = await kube.get(HetznerCluster, CLUSTER);
  const claimed = await kube.patch(HetznerBareMetalHost, host, ownedBy(await kube.get(HetznerBareMetalMachine, metal)));
  for (const name of SECRETS) {
    const owner = name === 'os-ssh' ? claimed : hetznerCluster;
    await kube.patch(Secret, name, ownedBy(owner, { [CAPH_SECRET_LABEL]: 'owned' }));
  }
  await until('the owners to be stripped', async () => (await ownersOfInputs(built)).length === 0);

  await cascade(built, 'foreground', `cluster/${CLUSTER}`);
  await untilClusterGone(built);
  expect(atHetzner(tenant)).toEqual(NOTHING);
  await expectInventoryFree(built);
});

test.concurrent('the namespace holding hosts and their Secrets goes, once a clean-up from rescue has ended', async () => {
  const built = await build();
  const { kube, tenant, server } = built;
  const spare = tenant.addServer();
  await kube.apply(host(spare.listing));
  // A node that is down needs Robot and the rescue key for its clean-up.
  await server.powerOff();

  await kube.delete(Namespace, tenant.namespace);
  await kube.untilGone(Namespace, tenant.namespace);
  expect(atHetzner(tenant)).toEqual(NOTHING);
  expect(server.hardware.disks.map(({ wwn }) => server.writesTo(wwn))).toEqual([['wiped', 'installed', 'wiped'], []]);
  expect(spare.history).toEqual([]);
});

test.concurrent('orphans keep their resources, and clean up later with no owner and no status', async () => {
  const built = await build();
  const { kube, tenant, server, machines, metal, host } = built;
  const activity = () => [tenant.cloud.writes.length, tenant.robot.writes.length, server.history.length];
  // Cluster API deletes the infrastructure whatever the cascade, unless it is kept out.
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  await kube.untilReason(HetznerBareMetalHost, host, 'Paused', 'Paused');
  const before = activity();
  for (const name of machines) await kube.patch(Machine, name, { metadata: { finalizers: null } });
  await cascade(built, 'orphan', 'machines', '--all');
  for (const name of machines) await kube.untilGone(Machine, name);
  for (const kind of [...OWNED, HetznerBareMetalHost] as Resource[]) {
    for (const { metadata } of await kube.list(kind)) await kube.patch(kind, metadata.name, { status: null }, 'status');
  }
  await kube.patch(Cluster, CLUSTER, { metadata: { finalizers: null } });
  await cascade(built, 'orphan', `cluster/${CLUSTER}`);
  await kube.untilReason(HetznerCluster, CLUSTER, 'WaitingForCluster');
  for (const name of built.cloudMachines) await kube.untilReason(HCloudMachine, name, 'WaitingForMachine');
  await kube.untilReason(HetznerBareMetalHost, host, 'NotPaused', 'Paused');
  const orphans = (await Promise.all(OWNED.map((kind) => kube.list(kind)))).flat();
  expect(orphans.map(({ metadata }) => metadata.ownerReferences ?? [])).toEqual([[], [], [], []]);

  await kube.delete(HetznerCluster, CLUSTER);
  await untilSays(built, HetznerCluster, CLUSTER, ...machines, host);
  expect([atHetzner(tenant), activity()]).toEqual([ALL, before]);

  await cascade(built, 'orphan', 'hcloudmachines', '--all');
  await cascade(built, 'orphan', `hetznerbaremetalmachine/${metal}`);
  await untilClusterGone(built);
  expect(atHetzner(tenant)).toEqual(NOTHING);
  await expectInventoryFree(built);
});

test.concurrent('in the wrong order: what the machines need outlasts them, and the node is left in peace', async () => {
  const built = await build();
  const { kube, tenant, server, metal, host } = built;
  const history = [...server.history];
  const kinds = 'secrets,hetzneripaddresses,hetzneripranges,hetznerbaremetalhosts,hetznerclusters';
  await cascade(built, 'foreground', kinds, '--all');
  await kube.untilReason(HetznerBareMetalHost, host, 'HostInUse');
  await kube.untilReason(HetznerCluster, CLUSTER, 'WaitingForMachineDeletion');
  const { spec } = await kube.get(HetznerBareMetalHost, host);
  expect([spec.consumerRef?.name, spec.status?.provisioningState]).toEqual([metal, 'provisioned']);
  expect(await kube.list(HetznerIPAddress)).toMatchObject([{ spec: { address: spec.status?.vSwitch?.ip } }]);
  expect([atHetzner(tenant), server.history]).toEqual([ALL, history]);

  await kube.delete(Cluster, CLUSTER);
  await untilClusterGone(built);
  await kube.untilGone(HetznerBareMetalHost, host);
  for (const name of SECRETS) await kube.untilGone(Secret, name);
  expect([atHetzner(tenant), server.system?.isKubeletRunning]).toEqual([NOTHING, false]);
});

test.concurrent('a borrowed network and vSwitch, and a protected server and load balancer, stay without our parts', async () => {
  const built = await build(({ cloud, robot }) => ({
    hcloudNetwork: { enabled: true, id: cloud.networks.add({ name: 'theirs', ip_range: '10.0.0.0/16' }).id },
    vSwitch: { id: robot.vSwitches.add().id, ipRange: '10.0.16.0/24' },
  }));
  const { kube, tenant } = built;
  const { servers, networks, loadBalancers } = tenant.cloud;
  const [[kept], [network], [balancer]] = [servers.list, networks.list, loadBalancers.list];
  const [vSwitch] = tenant.robot.vSwitches.all.values();
  const neighbour = tenant.listServer().number;
  vSwitch.members.set(neighbour, 'ready');
  kept.protection = { delete: true, rebuild: true };
  balancer.protection = { delete: true };

  await kube.delete(Cluster, CLUSTER);
  await untilClusterGone(built);
  expect(atHetzner(tenant)).toEqual({ ...ALL, servers: 1, firewalls: 0, placementGroups: 0 });
  expect([kept.status, kept.labels, balancer.labels, network.labels]).toEqual(['running', {}, {}, {}]);
  expect([balancer.targets, balancer.services, vSwitch.cloudNetworks]).toEqual([[], [], []]);
  expect([...vSwitch.members.keys()]).toEqual([neighbour]);
  await expectInventoryFree(built);
});

test.concurrent('with Hetzner out of reach, each object says what blocks it, and the annotation frees it', async () => {
  const built = await build();
  const { kube, tenant, metal, host } = built;
  tenant.cloud.intercept(() => failure(503, 'unavailable'));
  tenant.robot.intercept(() => ({ status: 503 }));
  await kube.delete(Cluster, CLUSTER);

  await untilSays(built, HetznerBareMetalMachine, metal, 'Robot', ABANDON_ANNOTATION);
  // The annotation means the same on every kind, with any value but "false".
  await kube.annotate(HetznerBareMetalMachine, metal, ABANDON_ANNOTATION, 'yes');
  for (const name of built.cloudMachines) {
    await untilSays(built, HCloudMachine, name, 'unavailable', ABANDON_ANNOTATION);
    await kube.annotate(HCloudMachine, name, ABANDON_ANNOTATION, 'yes');
  }
  await untilSays(built, HetznerCluster, CLUSTER, 'unavailable', ABANDON_ANNOTATION);
  await kube.annotate(HetznerCluster, CLUSTER, ABANDON_ANNOTATION, 'yes');
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(hostStateOf(await kube.get(HetznerBareMetalHost, host)).errorReason).toBe('CleanUpFailed');
  // The node still runs, so its address outlasts the cluster, and goes with the host.
  expect(await kube.list(HetznerIPAddress)).toHaveLength(1);
  await kube.delete(HetznerBareMetalHost, host);
  await untilClusterGone(built);
  expect(atHetzner(tenant)).toEqual(ALL);
  for (const name of SECRETS) await kube.until(Secret, name, ({ metadata }) => !metadata.finalizers?.length);
});

test.concurrent('a vSwitch that cannot be cancelled blocks the cluster, which goes on once that is mended', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.apply(cluster({ vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' } }));
  await kube.untilReady(HetznerCluster, CLUSTER);
  await kube.apply(tenant.credentials({ 'hetzner-robot-password': 'mistyped' }));
  await kube.untilReason(HetznerCluster, CLUSTER, 'RobotCredentialsInvalid');
  await kube.delete(Namespace, tenant.namespace);
  await untilSays(tenant, HetznerCluster, CLUSTER, 'Robot', ABANDON_ANNOTATION);

  await kube.patch(Secret, 'hetzner', { data: tenant.credentials().data });
  await kube.untilGone(Namespace, tenant.namespace);
  expect(atHetzner(tenant)).toEqual(NOTHING);
});
