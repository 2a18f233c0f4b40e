import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { Cluster, Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { Secret } from '../../../operator/objects.ts';
import { secretText } from '../../../operator/secrets.ts';
import {
  balanced,
  counts,
  deleteCluster,
  NETWORK,
  readyCluster,
  untilListedTwice,
} from '../../harness/fixtures/cluster.ts';
import {
  CLUSTER,
  cloudMachine,
  cluster,
  machineDeployment,
  provisionedByCaph,
  secret,
} from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=2s'] } });

// The tenants share one workload cluster, so only one of them copies its credentials there.
const SKIP = { skipCreatingHetznerSecretInWorkloadCluster: true };
const Node = { apiVersion: 'v1', kind: 'Node', plural: 'nodes', clusterScoped: true };
const addNode = (name, podCIDR) =>
  sandbox.workload.admin.client.create(Node, { metadata: { name }, spec: { podCIDRs: [podCIDR] } });
const subnets = [{ type: 'cloud', network_zone: 'eu-central', ip_range: '10.0.0.0/24' }];

test.concurrent('each node has a route through its own network, and foreign routes stay', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const foreign = { destination: '10.244.9.0/24', gateway: '10.0.0.99' };
  const other = cloud.networks.add({ name: 'other', ip_range: '10.0.0.0/16', subnets });
  const network = cloud.networks.add({ name: 'own', ip_range: '10.0.0.0/8', subnets, routes: [foreign] });
  const twin = cloud.servers.add({ name: 'twin', networks: [other.id] });
  const hcloudNetwork = { enabled: true, id: network.id, routes: { enabled: true } };
  await kube.apply(cluster({ ...SKIP, hcloudNetwork }), ...['a', 'b', 'c'].map((name) => cloudMachine(name)));
  await kube.patch(Cluster, CLUSTER, { spec: { clusterNetwork: { pods: { cidrBlocks: ['10.244.0.0/16'] } } } });
  await until('the servers', () => cloud.servers.list.length === 4);
  const routeOf = (name, destination) => ({ destination, gateway: cloud.servers.named(name).private_net[0].ip });
  const [a, b] = [routeOf('a', '10.244.1.0/24'), routeOf('b', '10.244.2.0/24')];
  expect([a, b, routeOf('c')].map(({ gateway }) => gateway)).toContain(twin.private_net[0].ip);
  const untilRoutes = (...routes) =>
    until('the routes', () => {
      expect(new Set(network.routes)).toEqual(new Set(routes));
      return true;
    });
  const untilReported = (reason) => kube.untilReason(HetznerCluster, CLUSTER, reason, 'PodRoutesReady');
  const routeWrites = () => cloud.requests(/_route$/).length;

  cloud.loseNextReply(/add_route$/);
  cloud.actions.failLate({ command: 'add_route' });
  await addNode('a', a.destination);
  await addNode('b', b.destination);
  await untilRoutes(foreign, a, b);
  await untilReported('Ready');
  // The add whose reply was lost may have been tried again, and refused, while it was still running.
  const settledWrites = routeWrites();
  cloud.servers.remove(twin);
  const listAgain = cloud.listNothing('servers');
  await untilListedTwice(cloud, '/servers');
  await untilListedTwice(cloud, '/servers');
  listAgain();
  expect(routeWrites()).toBe(settledWrites);
  expect(cloud.requests(/delete_route$/)).toEqual([]);

  await addNode('rogue', '10.0.0.0/8');
  expect((await untilReported('PodCIDRInvalid')).message).toContain('rogue');
  await addNode('bm-worker', '10.244.3.0/24');
  expect((await untilReported('NodesNotRoutable')).message).toMatch(/vSwitch.*bm-worker/);
  await addNode('c', foreign.destination);
  expect((await untilReported('RouteConflict')).message).toContain('10.0.0.99');
  expect(conditionOf(await kube.get(HetznerCluster, CLUSTER), 'Ready').status).toBe('True');
  expect(routeWrites()).toBe(settledWrites);

  network.routes = [foreign, b];
  await untilRoutes(foreign, a, b);
  // A route outlasts its Node, even while the list lacks its server, and goes with its machine.
  const listServers = cloud.listNothing('servers');
  await sandbox.workload.admin.delete(Node, 'b');
  await untilListedTwice(cloud, '/servers');
  listServers();
  expect(cloud.requests(/delete_route$/)).toEqual([]);
  cloud.actions.failLate({ command: 'delete_route' });
  await kube.delete(Machine, 'b');
  await untilRoutes(foreign, a);
  const enable = (enabled) => kube.patch(HetznerCluster, CLUSTER, { spec: { hcloudNetwork: { routes: { enabled } } } });
  await enable(false);
  await untilRoutes(foreign);
  await enable(true);
  await untilRoutes(foreign, a);
  await deleteCluster(tenant);
  expect([network.routes, other.routes]).toEqual([[foreign], []]);
});

test.concurrent('the credentials reach the workload cluster unless skipped, the Robot login only with dedicated servers; they follow a rotation that works, and keep other keys', async () => {
  const tenant = await readyCluster(sandbox, { ...NETWORK, ...SKIP });
  const { kube, cloud, robot } = tenant;
  const system = sandbox.workload.admin.in('kube-system');
  await kube.untilReason(HetznerCluster, CLUSTER, 'Disabled', 'TargetClusterSecretReady');
  expect(await system.find(Secret, 'hetzner')).toBeUndefined();

  await system.apply(secret('hcloud', { note: 'mine' }));
  await kube.apply(tenant.credentials({ hcloud: `${cloud.token}\r\n` }));
  await kube.patch(HetznerCluster, CLUSTER, { spec: { skipCreatingHetznerSecretInWorkloadCluster: null } });
  await kube.untilReason(HetznerCluster, CLUSTER, 'Ready', 'TargetClusterSecretReady');
  const holdingLogin = async () =>
    (await system.list(Secret))
      .filter((copy) =>
        Object.keys(copy.data).some((key) => [robot.user, robot.password].includes(secretText(copy, key))),
      )
      .map(({ metadata }) => metadata.name);
  const untilLoginIn = (...names) =>
    until(`the login in ${names.join()}`, async () => (await holdingLogin()).join() === names.join());
  expect(await holdingLogin()).toEqual([]);
  expect(secretText(await system.get(Secret, 'hcloud'), 'token')).toBe(cloud.token);

  // HCCM reads the login as it starts, which may be before a pool's first machine exists.
  const infrastructureRef = { kind: 'HetznerBareMetalMachineTemplate', name: 'metal' };
  await kube.apply(machineDeployment('metal', 1, { template: { spec: { infrastructureRef } } }));
  await untilLoginIn('hcloud', 'hetzner');
  await sandbox.workload.admin.client.create(Node, {
    metadata: { name: 'by-hand' },
    spec: { providerID: 'hrobot://7' },
  });
  await kube.delete(MachineDeployment, 'metal');
  const kept = await kube.untilReason(HetznerCluster, CLUSTER, 'RobotLoginKept', 'TargetClusterSecretReady');
  expect([kept.message, await holdingLogin()]).toEqual([expect.stringContaining('by-hand'), ['hcloud', 'hetzner']]);
  await sandbox.workload.admin.delete(Node, 'by-hand');
  await untilLoginIn();
  await kube.untilEvent('RobotLoginRemoved');

  await kube.apply(provisionedByCaph(tenant.namespace, 'node', tenant.listServer()));
  await untilLoginIn('hcloud', 'hetzner');
  const values = {
    hcloud: cloud.token,
    'hetzner-robot-user': robot.user,
    'hetzner-robot-password': robot.password,
    network: String(cloud.networks.list[0].id),
    'apiserver-host': 'api.example.com',
    'apiserver-port': '6443',
  };
  const standard = { token: cloud.token, 'robot-user': robot.user, 'robot-password': robot.password, note: 'mine' };
  expect((await system.get(Secret, 'hetzner')).data).toEqual(secret('', values).data);
  expect((await system.get(Secret, 'hcloud')).data).toEqual(secret('', { ...values, ...standard }).data);

  const { cloud: other, robot: otherAccount } = await sandbox.addTenant();
  for (const [changes, cause] of [
    [{ hcloud: 'mistyped' }, 'refused the Cloud API token'],
    [{ hcloud: other.token }, "none of the cluster's resources"],
    [{ hcloud: '' }, 'hcloudToken'],
    [{ 'hetzner-robot-user': otherAccount.user, 'hetzner-robot-password': otherAccount.password }, 'lists none'],
    [{ 'hetzner-robot-password': 'mistyped' }, 'Robot refused'],
  ]) {
    await kube.apply(tenant.credentials(changes));
    await kube.until(HetznerCluster, CLUSTER, (it) =>
      conditionOf(it, 'TargetClusterSecretReady').message.includes(cause),
    );
    expect((await system.get(Secret, 'hetzner')).data).toEqual(secret('', values).data);
    expect((await system.get(Secret, 'hcloud')).data).toEqual(secret('', { ...values, ...standard }).data);
  }

  [robot.password, cloud.token] = ['rotated-password', `${cloud.token}-rotated`];
  await kube.apply(tenant.credentials());
  await system.until(Secret, 'hcloud', (copy) => secretText(copy, 'token') === cloud.token);
  await system.until(Secret, 'hcloud', (copy) => secretText(copy, 'robot-password') === robot.password);
  await system.delete(Secret, 'hetzner');
  await system.until(Secret, 'hetzner', (copy) => secretText(copy, 'hcloud') === cloud.token);
});

test.concurrent('a workload cluster that never answers holds up neither provisioning nor deletion', async () => {
  const sockets = [];
  const silent = createServer((socket) => sockets.push(socket.on('error', () => {})));
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  sandbox.onStop(() => {
    for (const socket of sockets) socket.destroy();
    silent.close();
  });
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  const name = `${CLUSTER}-kubeconfig`;
  const kubeconfig = secretText(await kube.get(Secret, name), 'value');
  const value = kubeconfig.replace(/https:\/\/[\d.]+:\d+/, `https://127.0.0.1:${silent.address().port}`);
  const hcloudNetwork = { enabled: true, routes: { enabled: true } };
  await kube.apply(secret(name, { value }), cluster({ hcloudNetwork, ...balanced() }));

  await kube.untilReady(HetznerCluster, CLUSTER);
  await until('a connection', () => sockets.length > 0);
  await deleteCluster(tenant);
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
});

// It needs the workload cluster to itself.
test("pod ranges outside the network's range are reported, since no server sends their traffic there", async () => {
  const { admin } = sandbox.workload;
  for (const { metadata } of await admin.list(Node)) await admin.delete(Node, metadata.name);
  const { kube } = await readyCluster(sandbox, {
    ...SKIP,
    hcloudNetwork: { enabled: true, routes: { enabled: true } },
  });
  await kube.apply(cloudMachine('far'));
  await addNode('far', '10.244.1.0/24');
  const { message } = await kube.untilReason(HetznerCluster, CLUSTER, 'PodCIDROutsideNetwork', 'PodRoutesReady');
  expect(message).toMatch(/far.*10\.0\.0\.0\/16/);
  await admin.delete(Node, 'far');
});
