import { expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster, LEDGER_ANNOTATION } from '../../../api/hetzner-cluster.ts';
import {
  ABANDON_ANNOTATION,
  CLUSTER_NAME_LABEL,
  MANAGED_BY_ANNOTATION,
  PAUSED_ANNOTATION,
  TOKEN_DIGEST_ANNOTATION,
} from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { failure } from '../../harness/cloud/replies.ts';
import {
  balanced,
  counts,
  deleteCluster,
  EVERYTHING,
  NETWORK,
  readyCluster,
  untilListedTwice,
  untilTargets,
} from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, cluster } from '../../harness/manifests.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

test.concurrent('a cluster with its own endpoint is provisioned and deleted with no Cloud request', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  await kube.apply(cluster());

  const { status } = await kube.untilReady(HetznerCluster, CLUSTER);
  expect(status.failureDomains).toEqual([{ name: 'fsn1', controlPlane: true }]);
  await kube.until(Cluster, CLUSTER, ({ status }) => status?.initialization?.infrastructureProvisioned);

  await deleteCluster(tenant);
  expect(cloud.log).toEqual([]);
});

test.concurrent('a cloud cluster gets one of each resource, reports them, and leaves nothing behind', async () => {
  const tenant = await readyCluster(sandbox, EVERYTHING);
  const { kube, cloud } = tenant;
  expect(counts(cloud)).toEqual([1, 1, 1, 1]);
  const [[network], [balancer], [group]] = [cloud.networks.list, cloud.loadBalancers.list, cloud.placementGroups.list];
  expect([network.name, group.name]).toEqual(['demo', 'demo-cp']);
  expect(balancer.name).toMatch(/^demo-kube-apiserver-\w{5}$/);
  expect(balancer.services).toMatchObject([{ protocol: 'tcp', listen_port: 443, destination_port: 6443 }]);
  // kubeadm init dials the endpoint for a minute, and the target has to pass this many checks first.
  const { interval, retries } = balancer.services[0].health_check;
  expect(interval * retries).toBeLessThanOrEqual(15);

  await kube.apply(cloudMachine('cp', { placementGroupName: 'cp' }, { isControlPlane: true }));
  const server = await until('the server', () => cloud.servers.named('cp'));
  await untilTargets(balancer, [server.id]);
  const { spec, status } = await kube.until(
    HetznerCluster,
    CLUSTER,
    ({ status }) =>
      status.networkStatus.attachedServers.length &&
      status.hcloudPlacementGroups[0].servers.length &&
      status.controlPlaneLoadBalancer.targets.length,
  );
  expect(spec.controlPlaneEndpoint).toEqual({ host: balancer.public_net.ipv4.ip, port: 443 });
  expect(status.networkStatus).toEqual({ id: network.id, ipRange: '10.0.0.0/16', attachedServers: [server.id] });
  expect(status.hcloudPlacementGroups).toEqual([{ id: group.id, name: 'cp', type: 'spread', servers: [server.id] }]);
  expect(status.controlPlaneLoadBalancer).toEqual({
    id: balancer.id,
    ipv4: balancer.public_net.ipv4.ip,
    ipv6: balancer.public_net.ipv6.ip,
    internalIP: balancer.private_net[0].ip,
    protected: false,
    proxyProtocolEnabled: false,
    targets: [{ type: 'server', serverID: server.id }],
  });

  await deleteCluster(tenant);
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
});

test.concurrent.each(['networks', 'load_balancers', 'placement_groups', 'firewalls'])(
  'a lost reply to POST /%s leaves exactly one',
  async (path) => {
    const { kube, cloud } = await sandbox.addTenant();
    const line = new RegExp(`^POST /${path}$`);
    cloud.loseNextReply(line);
    await kube.apply(cluster(EVERYTHING));
    await kube.untilReady(HetznerCluster, CLUSTER);
    expect(counts(cloud)).toEqual([1, 1, 1, 1]);
    expect(cloud.requests(line)).toHaveLength(1);
  },
);

test.concurrent.each([
  ['a wrong token', 'HCloudCredentialsInvalid', 'revoked', {}],
  ['a read-only token', 'HCloudCredentialsInvalid', 'read-only', {}],
  ['an unknown SSH key', 'SSHKeyNotFound', 'read-write', { sshKeys: { hcloud: [{ name: 'nobody' }] } }],
  ['no Secret', 'SecretNotFound', 'read-write', { hetznerSecretRef: { name: 'absent', key: { hcloudToken: 'x' } } }],
  [
    'a subnet outside the network',
    'SubnetInvalid',
    'read-write',
    { hcloudNetwork: { enabled: true, cidrBlock: '10.9.0.0/16' } },
  ],
  ['a region in another zone', 'NetworkZoneMismatch', 'read-write', { controlPlaneRegions: ['ash'] }],
  ['an unknown network', 'NetworkNotFound', 'read-write', { hcloudNetwork: { enabled: true, id: 42 } }],
])('a cluster made with %s says so, creates nothing, and can be deleted', async (_, reason, access, spec) => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  cloud.access = access;
  await kube.apply(cluster({ ...NETWORK, ...balanced(), ...spec }));
  await kube.untilReason(HetznerCluster, CLUSTER, reason);
  expect((await kube.get(HetznerCluster, CLUSTER)).status.initialization).toBeUndefined();
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
  await deleteCluster(tenant);
});

test.concurrent('while every list is empty, nothing is made twice, given up or left behind, even with no status', async () => {
  const tenant = await readyCluster(sandbox, EVERYTHING);
  const { kube, cloud } = tenant;
  await kube.apply(cloudMachine('cp', { placementGroupName: 'cp' }, { isControlPlane: true }));
  await kube.untilReady(HCloudMachine, 'cp');
  await untilTargets(cloud.loadBalancers.list[0], [cloud.servers.named('cp').id]);
  const { length } = cloud.writes;

  const plurals = ['servers', 'networks', 'load_balancers', 'placement_groups', 'firewalls'];
  cloud.listNothing(...plurals);
  await Promise.all(plurals.map((plural) => untilListedTwice(cloud, `/${plural}`)));
  await kube.patch(HetznerCluster, CLUSTER, { status: null }, 'status');
  await Promise.all([kube.untilReady(HetznerCluster, CLUSTER), kube.untilReady(HCloudMachine, 'cp')]);
  expect(cloud.writes.slice(length).map(({ line }) => line)).toEqual([]);

  await deleteCluster(tenant);
  expect([counts(cloud), cloud.servers.list]).toEqual([[0, 0, 0, 0], []]);
});

test.concurrent('with no server to go by, an empty list of networks makes no second one', async () => {
  const { kube, cloud } = await readyCluster(sandbox, NETWORK);
  cloud.listNothing('networks');
  await untilListedTwice(cloud, '/networks');
  await untilListedTwice(cloud, '/networks');
  await kube.untilReady(HetznerCluster, CLUSTER);
  expect(cloud.networks.list).toHaveLength(1);
});

test.concurrent('a load balancer that never gets its address says so', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  cloud.interceptOnce(/^POST \/load_balancers$/, async (_request, proceed) => {
    const reply = await proceed();
    cloud.loadBalancers.list[0].public_net.ipv4.ip = null;
    return reply;
  });
  await kube.apply(cluster(balanced()));
  await kube.untilReason(HetznerCluster, CLUSTER, 'LoadBalancerUnfinished');
  cloud.loadBalancers.all.clear();
  await kube.untilReady(HetznerCluster, CLUSTER);
});

test.concurrent('a cluster goes on once its SSH key is uploaded', async () => {
  const { kube, cloud, osKey } = await sandbox.addTenant();
  await kube.apply(cluster({ ...NETWORK, sshKeys: { hcloud: [{ name: 'admin' }] } }));
  await kube.untilReason(HetznerCluster, CLUSTER, 'SSHKeyNotFound', 'SSHKeysAvailable');
  cloud.sshKeys.add('admin', osKey.public);
  await kube.untilReady(HetznerCluster, CLUSTER);
  expect(cloud.networks.list).toHaveLength(1);
});

test.concurrent('with resources at Hetzner, a revoked token blocks the deletion until it is abandoned', async () => {
  const { kube, cloud } = await readyCluster(sandbox, NETWORK);
  cloud.access = 'revoked';
  await kube.delete(Cluster, CLUSTER);
  await kube.until(HetznerCluster, CLUSTER, (it) => conditionOf(it, 'Ready').message.includes(ABANDON_ANNOTATION));
  await kube.annotate(HetznerCluster, CLUSTER, ABANDON_ANNOTATION, 'true');
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(cloud.networks.list).toHaveLength(1);
});

test.concurrent('deletion needs no owner, status or record', async () => {
  const { kube, cloud } = await readyCluster(sandbox, EVERYTHING);
  await kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION);
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  const labels = { [CLUSTER_NAME_LABEL]: 'gone' };
  const annotations = { [LEDGER_ANNOTATION]: null };
  await kube.delete(HetznerCluster, CLUSTER);
  await kube.patch(HetznerCluster, CLUSTER, { metadata: { ownerReferences: null, labels, annotations } });
  await kube.patch(HetznerCluster, CLUSTER, { status: null }, 'status');
  await kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION, null);
  await until('the resources to go', () => counts(cloud).every((count) => count === 0));
  await kube.untilGone(HetznerCluster, CLUSTER);
});

test.concurrent("protected resources, and a firewall that guards another's server, stay without our parts", async () => {
  const tenant = await readyCluster(sandbox, EVERYTHING);
  const { cloud } = tenant;
  const [[network], [balancer], [firewall]] = [cloud.networks.list, cloud.loadBalancers.list, cloud.firewalls.list];
  const foreign = { type: 'server', server: { id: cloud.servers.add({ name: 'bastion' }).id } };
  firewall.applied_to.push(foreign);
  network.protection.delete = balancer.protection.delete = true;
  for (const { labels } of [network, balancer, firewall]) labels.team = 'a';

  await deleteCluster(tenant);
  expect(counts(cloud)).toEqual([1, 1, 0, 1]);
  for (const { labels } of [network, balancer, firewall]) expect(labels).toEqual({ team: 'a' });
  expect([balancer.services, firewall.applied_to]).toEqual([[], [foreign]]);
});

test.concurrent('an externally managed cluster is left alone', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  const [managed, core] = cluster(EVERYTHING);
  managed.metadata.annotations = { [MANAGED_BY_ANNOTATION]: 'terraform' };
  await kube.apply(managed, core, cluster({}, 'witness'));
  await kube.until(HetznerCluster, CLUSTER, ({ metadata }) => metadata.ownerReferences);
  await kube.untilReady(HetznerCluster, 'witness');
  const { metadata, status } = await kube.get(HetznerCluster, CLUSTER);
  expect([metadata.finalizers, status?.conditions, cloud.log]).toEqual([undefined, undefined, []]);
});

test.concurrent("another project's token builds nothing there", async () => {
  const tenant = await readyCluster(sandbox, EVERYTHING);
  const { kube } = tenant;
  await kube.apply(cloudMachine('worker'));
  await kube.untilReady(HCloudMachine, 'worker');
  const { cloud: other } = await sandbox.addTenant();
  await kube.apply(tenant.credentials({ hcloud: other.token }));
  await kube.untilReason(HetznerCluster, CLUSTER, 'WrongProject');
  await kube.apply(cloudMachine('newcomer'));
  await kube.untilReason(HCloudMachine, 'newcomer', 'WrongProject');
  expect(other.writes).toEqual([]);
  await kube.apply(tenant.credentials());
  await kube.untilReady(HetznerCluster, CLUSTER);
  await kube.untilReady(HCloudMachine, 'newcomer');
});

test.concurrent("a token that is swapped during a cluster's first create builds nothing in its project", async () => {
  const [tenant, { cloud: other }] = [await sandbox.addTenant(), await sandbox.addTenant()];
  tenant.cloud.interceptOnce(/^POST \/networks$/, async (_request, proceed) => {
    await tenant.kube.apply(tenant.credentials({ hcloud: other.token }));
    await proceed();
    return NO_REPLY;
  });
  await tenant.kube.apply(cluster(NETWORK));
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'WrongProject');
  expect(other.writes).toEqual([]);
});

test.concurrent('a token whose first create is refused binds the cluster to no project', async () => {
  const [tenant, { cloud: other }] = [await sandbox.addTenant(), await sandbox.addTenant()];
  other.intercept((request, proceed) =>
    request.method === 'GET' ? proceed() : failure(403, 'resource_limit_exceeded'),
  );
  await tenant.kube.apply(tenant.credentials({ hcloud: other.token }), cluster(NETWORK));
  await tenant.kube.untilReason(HetznerCluster, CLUSTER, 'HCloudLimitReached');
  await tenant.kube.apply(tenant.credentials());
  await tenant.kube.untilReady(HetznerCluster, CLUSTER);
});

/** A cluster with one machine, each of which has noted its token. */
async function clusterWithWorker() {
  const tenant = await readyCluster(sandbox, { ...NETWORK, ...balanced() });
  await tenant.kube.apply(cloudMachine('worker'));
  await tenant.kube.untilReady(HCloudMachine, 'worker');
  await tenant.kube.until(HetznerCluster, CLUSTER, ({ metadata }) => metadata.annotations[TOKEN_DIGEST_ANNOTATION]);
  return tenant;
}

test.concurrent("a deletion under another project's token waits for one of the right project", async () => {
  const tenant = await clusterWithWorker();
  const { kube, cloud } = tenant;
  const { cloud: other } = await sandbox.addTenant();
  await kube.apply(tenant.credentials({ hcloud: other.token }));
  await kube.untilReason(HCloudMachine, 'worker', 'ServerNotFound');
  await kube.delete(Cluster, CLUSTER);
  await kube.untilReason(HCloudMachine, 'worker', 'WrongProject');
  await kube.annotate(HCloudMachine, 'worker', ABANDON_ANNOTATION);
  await kube.until(HetznerCluster, CLUSTER, (it) => conditionOf(it, 'Ready').message.includes(ABANDON_ANNOTATION));
  await kube.untilReason(HetznerCluster, CLUSTER, 'WrongProject');

  cloud.servers.remove(cloud.servers.named('worker'));
  cloud.token += 'rotated';
  // The deletion is repeated when nothing is left to show the project.
  cloud.loseNextReply(/^DELETE \/networks/);
  await kube.apply(tenant.credentials());
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect([counts(cloud), other.writes]).toEqual([[0, 0, 0, 0], []]);
});

test.concurrent('a cluster whose resources were all deleted by hand can be deleted', async () => {
  const tenant = await clusterWithWorker();
  const { kube, cloud } = tenant;
  await kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION);
  await kube.untilReason(HetznerCluster, CLUSTER, 'Paused', 'Paused');
  for (const { all } of [cloud.servers, cloud.loadBalancers, cloud.networks]) all.clear();
  await kube.delete(Cluster, CLUSTER);
  await kube.until(HetznerCluster, CLUSTER, ({ metadata }) => metadata.deletionTimestamp);
  await kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION, null);
  await kube.untilGone(HetznerCluster, CLUSTER);
  expect(await kube.list(HCloudMachine)).toEqual([]);
});

test('killed after each write has taken effect, the operator still makes one of each and deletes them all', async () => {
  const tenant = await sandbox.addTenant();
  const { kube, cloud } = tenant;
  // The other tests' clusters would only slow each start down.
  const options = { flags: [`--namespace=${tenant.namespace}`] };
  await sandbox.operator.stop();
  let operator = sandbox.launchOperator(options);
  cloud.intercept(async (request, proceed) => {
    const reply = await proceed();
    if (request.method === 'GET') return reply;
    await (await operator).stop('SIGKILL');
    operator = sandbox.launchOperator(options);
    return NO_REPLY;
  });
  await kube.apply(cluster({ ...NETWORK, ...balanced() }));
  await kube.untilReady(HetznerCluster, CLUSTER);
  expect(counts(cloud)).toEqual([1, 1, 0, 0]);
  await deleteCluster(tenant);
  expect(counts(cloud)).toEqual([0, 0, 0, 0]);
  expect(cloud.writes.map(({ method }) => method)).toEqual(['POST', 'POST', 'DELETE', 'DELETE']);
  await operator;
});
