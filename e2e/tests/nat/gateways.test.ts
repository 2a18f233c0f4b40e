import { expect } from '@jest/globals';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster, LEDGER_ANNOTATION } from '../../../api/hetzner-cluster.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import {
  counts,
  deleteCluster,
  neighbourOf,
  tenantWithCluster,
  untilListedTwice,
} from '../../harness/fixtures/cluster.ts';
import { activeIn, gatewaysIn, PRIVATE, untilGateways, withGateways } from '../../harness/fixtures/nat.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { timestamp } from '../../harness/timestamp.ts';
import { until } from '../../harness/until.ts';

// A silent gateway is reset after a third of the reboot timeout, and replaced after another third.
const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s', '--reboot-timeout=18s'] } });
const SUBNETS = [{ type: 'cloud', ip_range: '10.0.0.0/24', network_zone: 'eu-central' }];

const change = ({ kube }, natGateway) =>
  kube.patch(HetznerCluster, CLUSTER, { spec: { hcloudNetwork: { natGateway } } });
const statusOf = async ({ kube }) => (await kube.get(HetznerCluster, CLUSTER)).status;
const addressesOf = (servers) => servers.map(({ ipv4 }) => ipv4).sort();

async function tenantWithGateways(natGateway) {
  const tenant = await tenantWithCluster(sandbox, withGateways(natGateway));
  return {
    tenant,
    kube: tenant.kube,
    cloud: tenant.cloud,
    gateways: await untilGateways(tenant, natGateway.replicas ?? 1),
  };
}

test.concurrent('a private machine waits for a guarded gateway, which stays for as long as it is needed', async () => {
  const tenant = await tenantWithCluster(sandbox, withGateways());
  const { kube, cloud } = tenant;
  cloud.serverTypes.setAvailable('cx23', false);
  const [gateway] = await untilGateways(tenant, 1);
  expect(gateway).toMatchObject({
    server_type: { name: 'cax11' },
    image: { name: 'ubuntu-24.04' },
    ipv6Net: undefined,
  });
  expect(cloud.firewalls.on(gateway)).toMatchObject([{ rules: [{ direction: 'in', port: '9098-9099' }] }]);
  expect(gateway.userData).not.toContain(cloud.token);
  expect((await statusOf(tenant)).egressIPs).toEqual([gateway.ipv4]);

  cloud.serverTypes.setAvailable('cx23', true);
  cloud.servers.remove(gateway);
  await kube.untilReason(HetznerCluster, CLUSTER, 'NATGatewayStarting');
  await kube.apply(cloudMachine('a', PRIVATE));
  await until('the server', () => cloud.servers.named('a'));
  expect((await statusOf(tenant)).natGateways).toMatchObject([{ active: true, healthy: true, egressIP: gateway.ipv4 }]);
  expect(cloud.firewalls.on(cloud.servers.named('a'))).toEqual([]);

  await change(tenant, null);
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'NATGatewayInUse')).message).toContain('way out for a');
  expect(activeIn(cloud)).toBeDefined();
  await kube.delete(Machine, 'a');
  await until('the gateway to go', () => cloud.servers.all.size + cloud.firewalls.all.size === 0);
  await kube.untilReady(HetznerCluster, CLUSTER);
  expect([cloud.networks.list[0].routes, (await statusOf(tenant)).egressIPs]).toEqual([[], undefined]);
  expect(cloud.primaryIPs.list).toMatchObject([{ ip: gateway.ipv4 }]);
  await deleteCluster(tenant);
  expect([cloud.primaryIPs.list, counts(cloud), [...cloud.violations]]).toEqual([[], [0, 0, 0, 0], []]);
});

test.concurrent('the route leaves a dead gateway, which is reset and then replaced at the same address', async () => {
  const { tenant, kube, cloud, gateways } = await tenantWithGateways({ replicas: 2 });
  const dead = activeIn(cloud);
  // Meanwhile the cluster's own reconcile hangs, and the budget has room only for what restores service.
  const hang = { isReached: false, end: () => {} };
  const ended = new Promise((resolve) => (hang.end = resolve));
  const stopDraining = cloud.intercept(async ({ path }, proceed) => {
    hang.isReached ||= path === '/placement_groups';
    if (hang.isReached) cloud.remaining = 150;
    if (path === '/placement_groups') await ended;
    return proceed();
  });
  await kube.patch(HetznerCluster, CLUSTER, { spec: { hcloudPlacementGroups: [{ name: 'slow' }] } });
  await until('the hang', () => hang.isReached);
  cloud.servers.natGateways.breakDown(dead);
  await until('the route to move', () => activeIn(cloud) === gateways.find((each) => each !== dead));
  stopDraining();
  hang.end();
  cloud.remaining = cloud.limit;
  await kube.untilEvent('NATGatewayDown');
  await until('its deletion', () => !cloud.servers.all.has(dead.id));
  expect(cloud.requests(/actions\/reset/)).toHaveLength(1);
  await kube.untilReady(HetznerCluster, CLUSTER);
  const successors = await until('its successor', () => gatewaysIn(cloud).length === 2 && gatewaysIn(cloud));
  expect(addressesOf(successors)).toEqual(addressesOf(gateways));
  expect(new Set(successors.map(({ userData }) => /OnCalendar=.*/.exec(userData)[0])).size).toBe(2);
  expect((await statusOf(tenant)).egressIPs.sort()).toEqual(addressesOf(gateways));
});

test.concurrent('when neither gateway answers, nothing is moved, reset or replaced', async () => {
  const { tenant, kube, cloud, gateways } = await tenantWithGateways({ replicas: 2 });
  const writes = cloud.writes.length;
  for (const gateway of gateways) cloud.servers.natGateways.hang(gateway);
  await until('the stall', async () => (await statusOf(tenant)).conditions.some(({ type }) => type === 'Stalled'));
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'NATGatewayUnreachable')).message).toContain('9098');
  await untilListedTwice(cloud, '/networks');
  expect(cloud.writes.slice(writes)).toEqual([]);
});

test.concurrent('the only gateway is not reset for its silence until its nodes are silent too', async () => {
  const { kube, cloud, gateways } = await tenantWithGateways({});
  await kube.apply(cloudMachine('a', PRIVATE));
  await kube.untilReady(HCloudMachine, 'a');
  cloud.servers.natGateways.hang(gateways[0]);
  await kube.until(HetznerCluster, CLUSTER, (object) => conditionOf(object, 'Stalled') || cloud.requests(/reset/)[0]);
  expect(cloud.requests(/reset/)).toEqual([]);

  const silent = { type: 'NodeReady', status: 'Unknown', reason: 'NodeReadyUnknown', message: '' };
  const conditions = [{ ...silent, lastTransitionTime: timestamp(new Date()) }];
  await kube.patch(Machine, 'a', { status: { conditions } }, 'status');
  await kube.untilEvent('NATGatewayRepaired');
});

test.concurrent('an address that another server or cluster uses is not changed, and costs no gateway', async () => {
  const { tenant, kube, cloud, gateways } = await tenantWithGateways({ replicas: 2 });
  const theirs = cloud.primaryIPs.find(cloud.servers.add({ name: 'theirs' }).primaryIPID);
  await change(tenant, { primaryIPs: [theirs.ip] });
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'PrimaryIPUnusable')).message).toContain('theirs');
  expect([theirs.auto_delete, gatewaysIn(cloud)]).toEqual([true, gateways]);

  // It stays unassigned, since its gateway cannot be had.
  const named = cloud.primaryIPs.add({ name: 'named', location: 'nbg1' });
  for (const { name } of cloud.serverTypes.list) cloud.serverTypes.setAvailable(name, false, 'nbg1');
  await change(tenant, { primaryIPs: ['named'] });
  await kube.until(HetznerCluster, CLUSTER, ({ status }) => status.egressIPs.includes(named.ip));
  const neighbour = await neighbourOf(sandbox, tenant);
  await neighbour.kube.apply(cluster(withGateways({ primaryIPs: ['named'] })));
  const { message } = await neighbour.kube.untilReason(HetznerCluster, CLUSTER, 'PrimaryIPUnusable');
  expect([message, gatewaysIn(cloud)]).toEqual([expect.stringContaining(`${kube.namespace}/${CLUSTER}`), gateways]);
});

test.concurrent('a cluster that is restored from before its gateways still takes them along when it goes', async () => {
  const { tenant, kube, cloud } = await tenantWithGateways({});
  const metadata = { annotations: { [LEDGER_ANNOTATION]: 'network' } };
  await kube.patch(HetznerCluster, CLUSTER, { metadata, spec: { hcloudNetwork: { natGateway: null } } });
  await deleteCluster(tenant);
  expect([cloud.servers.list, cloud.primaryIPs.list, counts(cloud)]).toEqual([[], [], [0, 0, 0, 0]]);
});

test.concurrent('a new type reaches two gateways one at a time, and a sold-out one reaches neither', async () => {
  const { tenant, kube, cloud, gateways } = await tenantWithGateways({ replicas: 2, type: 'cx23' });
  cloud.serverTypes.setAvailable('cx33', false);
  await change(tenant, { type: 'cx99' });
  await kube.untilReason(HetznerCluster, CLUSTER, 'NATGatewayTypeUnavailable');
  expect(gatewaysIn(cloud)).toEqual(gateways);

  const deletedWhileActive = [];
  cloud.intercept((request, proceed) => {
    if (request.method === 'DELETE' && request.path === `/servers/${activeIn(cloud)?.id}`) deletedWhileActive.push(1);
    return proceed();
  });
  await change(tenant, { type: ' CPX22' });
  const isNew = ({ server_type }) => server_type.name === 'cpx22';
  await until('both to be replaced', () => gatewaysIn(cloud).filter(isNew).length === 2);
  expect([addressesOf(gatewaysIn(cloud)), deletedWhileActive]).toEqual([addressesOf(gateways), []]);
});

test.concurrent("an operator behind its cluster's gateway does not cut itself off", async () => {
  const tenant = await tenantWithCluster(sandbox, withGateways({ type: 'cx23' }));
  const { kube, cloud } = tenant;
  cloud.servers.onBoot = (server) => cloud.servers.natGateways.answer(server, 'inside');
  const gateways = await untilGateways(tenant, 1);
  await change(tenant, { type: 'cx33' });
  await kube.untilReason(HetznerCluster, CLUSTER, 'NATGatewayNotReplaced');
  expect([activeIn(cloud)]).toEqual(gateways);
});

test.concurrent("in a borrowed network, someone else's route is reported, and a named address outlives all", async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const routes = [{ destination: '0.0.0.0/0', gateway: '10.0.0.200' }];
  const network = cloud.networks.add({ name: 'theirs', ip_range: '10.0.0.0/16', subnets: SUBNETS, routes });
  const named = cloud.primaryIPs.add({ name: 'allow-listed', location: 'nbg1', auto_delete: true });
  cloud.primaryIPs.add({ name: 'far', location: 'ash' });
  await kube.apply(cluster(withGateways({ replicas: 2, primaryIPs: ['far'] }, { id: network.id })));
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'DefaultRouteTaken')).message).toContain('10.0.0.200');
  expect([network.routes, cloud.servers.list, cloud.primaryIPs.all.size]).toEqual([routes, [], 2]);

  network.routes = [];
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'PrimaryIPUnusable')).message).toContain('ash');
  await change(tenant, { primaryIPs: [` ${named.ip}`] });
  const gateways = await untilGateways(tenant, 2);
  expect(gateways.find(({ ipv4 }) => ipv4 === named.ip).location.name).toBe('nbg1');
  const created = cloud.primaryIPs.list.at(-1);
  created.protection.delete = true;
  // In a move the route is gone for a moment, and is still not another cluster's to take.
  const { kube: guest } = await neighbourOf(sandbox, tenant);
  const stopRefusing = cloud.failCall('POST /networks/{id}/actions/add_route', 'unavailable');
  network.routes = [];
  await untilListedTwice(cloud, '/networks');
  await guest.apply(cluster(withGateways({}, { id: network.id })));
  expect((await guest.untilReason(HetznerCluster, CLUSTER, 'DefaultRouteTaken')).message).toContain("cluster's NAT");
  stopRefusing();
  await deleteCluster({ kube: guest });
  expect(await untilGateways(tenant, 2)).toEqual(gatewaysIn(cloud));

  const public_net = { enable_ipv4: false, enable_ipv6: false };
  const database = cloud.servers.add({ name: 'database', networks: [network.id], public_net });
  await kube.delete(Cluster, CLUSTER);
  expect((await kube.untilReason(HetznerCluster, CLUSTER, 'NATGatewayInUse')).message).toContain('database');
  cloud.servers.remove(database);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect([network.routes, cloud.servers.list]).toEqual([[], []]);
  for (const address of [named, created]) expect(cloud.primaryIPs.find(address.id).labels).toEqual({});
});

test.concurrent('the addresses survive a lost ledger, empty lists, lost labels and fewer gateways', async () => {
  const { tenant, kube, cloud, gateways } = await tenantWithGateways({ replicas: 2 });
  const addresses = cloud.primaryIPs.list;
  const writes = cloud.writes.length;
  const listAgain = cloud.listNothing('servers', 'primary_ips');
  await untilListedTwice(cloud, '/primary_ips');
  listAgain();
  await untilListedTwice(cloud, '/primary_ips');
  await kube.patch(HetznerCluster, CLUSTER, { metadata: { annotations: { [LEDGER_ANNOTATION]: null } } });
  await untilListedTwice(cloud, '/primary_ips');
  expect(cloud.writes.slice(writes)).toEqual([]);

  addresses[0].labels = {};
  gateways[0].labels = {};
  for (const reason of ['PrimaryIPLabelled', 'NATGatewayLabelled']) await kube.untilEvent(reason);
  await change(tenant, { replicas: 1 });
  expect(await untilGateways(tenant, 1)).toEqual([gateways.find(({ ipv4 }) => ipv4 === addresses[0].ip)]);
  await change(tenant, { replicas: 2 });
  await until('the second gateway', () => gatewaysIn(cloud).length === 2);
  expect([addressesOf(gatewaysIn(cloud)), cloud.primaryIPs.list]).toEqual([addressesOf(gateways), addresses]);
  await kube.delete(Cluster, CLUSTER);
  await until('all to go', () => cloud.primaryIPs.all.size + cloud.servers.all.size === 0);
});

test.concurrent('an air-gapped cluster needs no way out', async () => {
  const { kube } = await tenantWithCluster(sandbox, { hcloudNetwork: { enabled: true } });
  await kube.apply(cloudMachine('a', PRIVATE));
  await kube.untilReason(HCloudMachine, 'a', 'NoRouteToInternet');
  await kube.patch(HetznerCluster, CLUSTER, { metadata: { annotations: { 'capi.syself.com/air-gapped': 'True' } } });
  await kube.untilReady(HCloudMachine, 'a');
});
