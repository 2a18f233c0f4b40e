import { expect, test } from '@jest/globals';
import { Cluster, Machine, Namespace } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { ABANDON_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION } from '../../../api/names.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import type { Written } from '../../harness/kubernetes/kube.ts';
import { CLUSTER, cluster, hostName, provisionedByCaph } from '../../harness/manifests.ts';
import type { ListedServer } from '../../harness/robot/servers.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';
import { addressOf, claim, onVSwitch } from '../../harness/vswitch.ts';

// Hosts as members of a vSwitch, from the claim to the release.

const sandbox = useSandbox({ collectsGarbage: true, operator: { flags: ['--sync-period=5s'] } });

const ADD = /^POST \/vswitch\/\d+\/server$/;
const REMOVE = /^DELETE \/vswitch\/\d+\/server$/;
const NEW_VSWITCH = { vSwitch: { vlanID: 4020, ipRange: '10.0.16.0/24' } };

function untilMembership({ kube }: Tenant, server: ListedServer, membership: string) {
  return kube.until(
    HetznerBareMetalHost,
    hostName(server),
    (one) => one.spec.status?.vSwitch?.membership === membership,
  );
}

function untilRecords({ kube }: Tenant, ...addresses: string[]) {
  const held = async () => (await kube.list(HetznerIPAddress)).map(({ spec }) => spec.address).join();
  return until(`the records to be [${addresses.join()}]`, async () => (await held()) === addresses.join());
}

async function release({ kube }: Tenant, server: ListedServer) {
  await kube.delete(Machine, hostName(server));
  await kube.until(HetznerBareMetalHost, hostName(server), ({ spec }) => !spec.consumerRef && !spec.status?.vSwitch);
}

test.concurrent('hosts that find the vSwitch busy join together', async () => {
  const tenant = await sandbox.addTenant();
  const stranger = tenant.listServer();
  const vSwitch = await onVSwitch(tenant, {}, { members: new Map([[stranger.number, 'in process']]) });
  const servers = Array.from({ length: 6 }, () => tenant.listServer());
  await tenant.kube.apply(servers.flatMap((server) => claim(server)));
  await until('every reboot', () => tenant.robot.requests(/^POST \/reset/).length === servers.length);
  expect(tenant.robot.requests(ADD)).toEqual([]);

  vSwitch.members.set(stranger.number, 'ready');
  await Promise.all(servers.map((server) => untilMembership(tenant, server, 'ready')));
  // One request, but on a busy machine a host can miss the second in which a batch gathers.
  expect(tenant.robot.requests(ADD).length).toBeLessThan(servers.length);
});

test.concurrent('a release ends our membership even if its reply was lost, and keeps an earlier one', async () => {
  const tenant = await sandbox.addTenant();
  const [earlier, ours] = [tenant.listServer(), tenant.listServer()];
  const vSwitch = await onVSwitch(tenant, {}, { members: new Map([[earlier.number, 'ready']]) });
  tenant.robot.loseNextReply(ADD);
  tenant.robot.loseNextReply(REMOVE);
  await tenant.kube.apply(claim(earlier), claim(ours));
  await Promise.all([earlier, ours].map((server) => untilMembership(tenant, server, 'ready')));

  await Promise.all([earlier, ours].map((server) => release(tenant, server)));
  expect([...vSwitch.members]).toEqual([[earlier.number, 'ready']]);
  expect([ADD, REMOVE].map((line) => tenant.robot.requests(line).length)).toEqual([1, 1]);
  await untilRecords(tenant);
});

test.concurrent("under another account's login a released host keeps its membership and address, and then leaves", async () => {
  const [tenant, { robot: other }] = [await sandbox.addTenant(), await sandbox.addTenant()];
  const { kube } = tenant;
  const vSwitch = await onVSwitch(tenant);
  const server = tenant.listServer();
  await kube.apply(claim(server));
  await untilMembership(tenant, server, 'ready');
  await kube.apply(tenant.credentials({ 'hetzner-robot-user': other.user, 'hetzner-robot-password': other.password }));
  await kube.untilReason(HetznerCluster, CLUSTER, 'WrongRobotAccount');

  await kube.delete(Machine, hostName(server));
  await kube.until(
    HetznerBareMetalHost,
    hostName(server),
    ({ spec }) => spec.status?.provisioningState === 'deprovisioning',
  );
  await kube.untilReason(HetznerBareMetalHost, hostName(server), 'WrongRobotAccount');
  await untilRecords(tenant, '10.0.16.2');

  await kube.apply(tenant.credentials());
  await untilRecords(tenant);
  expect([vSwitch.members.size, other.writes]).toEqual([0, []]);
});

test.concurrent('the address of a host whose clean-up was abandoned outlasts its cluster, and goes with the host', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  const server = tenant.listServer();
  const { id } = await onVSwitch(tenant, {}, { members: new Map([[server.number, 'ready']]) });
  await kube.apply(provisionedByCaph(tenant.namespace, 'worker', server, { vSwitchIP: '10.0.16.9' }));
  await untilMembership(tenant, server, 'ready');
  await kube.annotate(HetznerBareMetalMachine, 'worker', ABANDON_ANNOTATION);

  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(HetznerCluster, CLUSTER);
  await kube.untilReason(HetznerIPAddress, `${id}-10.0.16.9`, 'KeptForUncleanHost');
  await kube.delete(HetznerBareMetalHost, hostName(server));
  await untilRecords(tenant);
  await kube.untilGone(HetznerBareMetalHost, hostName(server));
});

test.concurrent('a member whose entry cannot be read keeps no host from joining or leaving', async () => {
  const tenant = await sandbox.addTenant();
  const vSwitch = await onVSwitch(tenant);
  tenant.robot.intercept(async ({ method, path }, proceed) => {
    const reply = await proceed();
    if (method === 'GET' && path === `/vswitch/${vSwitch.id}`) reply.body.server.push({ server_number: null });
    return reply;
  });
  const server = tenant.listServer();
  await tenant.kube.apply(claim(server));
  await untilMembership(tenant, server, 'ready');

  await release(tenant, server);
  expect(vSwitch.members.size).toBe(0);
  expect(tenant.robot.requests(REMOVE).map(({ status }) => status)).toEqual([200, 404]);
});

test.concurrent('a server that is already on that VLAN is reported, not rebooted, and can be released', async () => {
  const tenant = await sandbox.addTenant();
  const { vlan } = await onVSwitch(tenant);
  const server = tenant.listServer();
  tenant.robot.vSwitches.add({ vlan }).members.set(server.number, 'ready');
  await tenant.kube.apply(claim(server));

  const refused = await tenant.kube.untilReason(HetznerBareMetalHost, hostName(server), 'VSwitchMembershipRefused');
  expect(refused.message).toContain('VSWITCH_VLAN_NOT_UNIQUE');
  await release(tenant, server);
  expect(tenant.robot.requests(/^(POST \/reset|DELETE \/vswitch)/)).toEqual([]);
});

test.concurrent('a failed membership holds up the install; an installed address outlasts a changed pin', async () => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch: true });
  const { vSwitches } = fixture.tenant.robot;
  const { number } = fixture.server.listing;
  const [vSwitch] = vSwitches.all.values();
  vSwitches.failingServers.add(number);
  await fixture.order();
  await fixture.untilHostSays('VSwitchMembershipFailed');
  expect(fixture.diskWrites).toEqual([[], []]);

  vSwitches.failingServers.clear();
  vSwitch?.members.delete(number);
  await fixture.untilRunning();

  await fixture.patchHost({ vSwitchIP: '10.0.16.50' });
  await fixture.untilHostSays('VSwitchIPChanged');
  expect((await fixture.hostState()).vSwitch?.ip).toBe('10.0.16.2');
  await untilRecords(fixture.tenant, '10.0.16.2');
});

test.concurrent('a host that CAPH provisioned gets an address only from a pin, and is not touched', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const server = tenant.addServer();
  const { listing } = server;
  const vSwitch = await onVSwitch(tenant, {}, { members: new Map([[listing.number, 'ready']]) });
  const pin = (vSwitchIP: string | null) =>
    kube.patch(HetznerBareMetalHost, hostName(listing), { spec: { vSwitchIP } });
  const placeWhenReady = async () =>
    (await kube.untilReady(HetznerBareMetalHost, hostName(listing))).spec.status?.vSwitch;
  await kube.apply(provisionedByCaph(tenant.namespace, 'worker', listing));
  expect(await placeWhenReady()).toBeUndefined();

  await pin('10.0.16.12');
  await untilRecords(tenant, '10.0.16.12');
  await pin('10.0.16.11');
  await untilRecords(tenant, '10.0.16.11');
  await kube.until(HetznerBareMetalMachine, 'worker', ({ status }) => status?.addresses?.[0]?.address === '10.0.16.11');
  await pin(null);
  expect(await placeWhenReady()).toMatchObject({ id: vSwitch.id, vlanID: 4010, ip: '10.0.16.11', membership: 'ready' });

  vSwitch.members.clear();
  await kube.untilReason(HetznerBareMetalHost, hostName(listing), 'VSwitchMembershipMissing');
  expect(robot.writes).toEqual([]);
  expect(server.history).toEqual([]);
});

test.concurrent('deleting the namespace removes the members, cancels our vSwitch and leaves no finalizer', async () => {
  const tenant = await sandbox.addTenant();
  const servers = [tenant.listServer(), tenant.listServer()];
  await tenant.kube.apply(cluster(NEW_VSWITCH), ...servers.map((server) => claim(server)));
  await Promise.all(servers.map((server) => untilMembership(tenant, server, 'ready')));

  await tenant.kube.delete(Namespace, tenant.namespace);
  await tenant.kube.untilGone(Namespace, tenant.namespace);
  const removed = tenant.robot.requests(REMOVE).flatMap(({ body }) => new URLSearchParams(body).getAll('server[]'));
  expect(new Set(removed)).toEqual(new Set(servers.map(({ number }) => String(number))));
  expect([...tenant.robot.vSwitches.all.values()]).toMatchObject([{ isCancelled: true }]);
});

/** Takes an object away as `clusterctl move` does, and gives the copy that it would create. */
async function takeAway({ kube }: Tenant, resource: Resource, name: string): Promise<Written> {
  const { apiVersion, kind, metadata, spec } = (await kube.get(resource, name)) as KubeObject & { spec: object };
  await kube.annotate(resource, name, DELETE_FOR_MOVE_ANNOTATION);
  await kube.delete(resource, name);
  await kube.patch(resource, name, { metadata: { finalizers: null } });
  const { labels, annotations, finalizers } = metadata;
  return { apiVersion, kind, metadata: { name, labels, annotations, finalizers }, spec };
}

test.concurrent('moved objects, with new UIDs and no status, keep their vSwitch, membership and address', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, robot } = tenant;
  const server = tenant.listServer();
  await kube.apply(cluster(NEW_VSWITCH), claim(server));
  const place = (await untilMembership(tenant, server, 'ready')).spec.status?.vSwitch;
  const [rangeName, addressObjectName] = [`${place?.id}-10.0.16.0-24`, `${place?.id}-10.0.16.2`];
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  await kube.untilReason(HetznerBareMetalHost, hostName(server), 'Paused', 'Paused');

  const hetznerCluster = await takeAway(tenant, HetznerCluster, CLUSTER);
  const host = await takeAway(tenant, HetznerBareMetalHost, hostName(server));
  await kube.apply(await takeAway(tenant, HetznerIPRange, rangeName));
  await kube.apply(await takeAway(tenant, HetznerIPAddress, addressObjectName));
  await kube.untilReason(HetznerIPRange, rangeName, 'NoClusterOnVSwitch', 'OnLink');
  await kube.untilReason(HetznerIPAddress, addressObjectName, 'HostNotFound');
  await kube.apply(host, hetznerCluster);
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });

  expect((await kube.untilReady(HetznerCluster, CLUSTER)).status?.vSwitch?.id).toBe(place?.id);
  await kube.untilReady(HetznerIPAddress, addressObjectName);
  expect(await addressOf(tenant, server)).toBe('10.0.16.2');
  expect(robot.requests(/^(POST|DELETE) \/vswitch/)).toHaveLength(2);

  await release(tenant, server);
  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(HetznerIPRange, rangeName);
  expect(robot.requests(REMOVE)).toHaveLength(1);
  expect([...robot.vSwitches.all.values()]).toMatchObject([{ isCancelled: true }]);
});
