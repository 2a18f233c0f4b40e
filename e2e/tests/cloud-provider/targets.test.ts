import { beforeAll, expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster, LEDGER_ANNOTATION } from '../../../api/hetzner-cluster.ts';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { MACHINE_LABEL } from '../../../domain/ownership/labels.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { CloudProviderFixture } from '../../harness/fixtures/cloud-provider.ts';
import { untilListedTwice, untilTargets } from '../../harness/fixtures/cluster.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, provisionedByCaph } from '../../harness/manifests.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// One cluster meets each situation in turn. Its nodes are a dedicated server and a control plane in the Cloud.
const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=1s'] } });
const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';
let fixture, kube, cloud, workload, metal, controlPlane, api, web;

const addNode = (name, labels = {}) => workload.client.create(NodeObject, { metadata: { name, labels } });
const label = (name, labels) => workload.patch(NodeObject, name, { metadata: { labels } });

async function addMachine(name, spec, options) {
  await kube.apply(cloudMachine(name, spec, options));
  await kube.untilReady(HCloudMachine, name);
  return cloud.servers.named(name);
}

/** Resolves to its condition once it is Ready, or has one of these reasons. */
async function outcomeOf(name, ...reasons) {
  const conditionIn = (service) => conditionOf(service, 'LoadBalancerReady');
  const isDecided = (service) => ['Ready', ...reasons].includes(conditionIn(service)?.reason);
  return conditionIn(await workload.until(KubeService, name, isDecided));
}

/** Other clients of the project leave this many requests, until the result is called. */
async function holdBudgetAt(remaining) {
  const { length } = cloud.log;
  const release = cloud.intercept((_request, proceed) => {
    cloud.remaining = remaining;
    return proceed();
  });
  await until('the operator to see the budget', () => cloud.log.length > length + 1);
  return () => {
    release();
    cloud.remaining = cloud.limit;
  };
}

beforeAll(async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  ({ workload, metal } = fixture);
  ({ kube, cloud } = fixture.tenant);
  [api] = cloud.loadBalancers.list;
  controlPlane = await addMachine('cp', {}, { isControlPlane: true });
  for (const name of ['cp', metal.kubelet.name]) await addNode(name);
  await workload.apply(balancedService('web'));
  web = fixture.loadBalancerOf(await untilServed(workload, 'web'));
  await untilTargets(web, [controlPlane.id, metal.ip]);
});

test('a missing Node or a missing machine costs no target', async () => {
  // As after a restore of the management cluster that has not reached the machines of these two yet.
  const unknown = cloud.servers.add({ name: 'cp-2', labels: { ...controlPlane.labels, [MACHINE_LABEL]: 'cp-2' } });
  const listing = fixture.tenant.listServer();
  const [host] = provisionedByCaph(fixture.tenant.namespace, 'cp-3', listing);
  await kube.apply(host);
  await addNode('bm-cp-3');
  const addresses = [{ type: 'ExternalIP', address: listing.ipv4 }];
  await workload.patch(NodeObject, 'bm-cp-3', { status: { addresses } }, 'status');
  await untilTargets(api, [controlPlane.id]);
  const record = (await kube.get(HetznerCluster, CLUSTER)).metadata.annotations[LEDGER_ANNOTATION];
  api.targets.push({ type: 'server', server: { id: unknown.id } });
  for (const { targets } of [api, web]) targets.push({ type: 'ip', ip: { ip: listing.ipv4 } });
  await untilListedTwice(cloud, '/load_balancers');
  await kube.annotate(
    HetznerCluster,
    CLUSTER,
    LEDGER_ANNOTATION,
    `${record}\ntarget ${unknown.id}\ntarget ${listing.ipv4}`,
  );

  for (const name of ['cp', metal.kubelet.name, 'bm-cp-3']) await workload.delete(NodeObject, name);
  await untilListedTwice(cloud, '/load_balancers');
  const removals = cloud.requests(/remove_target$/).map(({ path, body }) => `${path} ${body}`);
  for (const name of ['cp', metal.kubelet.name]) await addNode(name);
  cloud.servers.remove(unknown);
  api.targets = api.targets.filter(({ server }) => server);
  expect(removals).toEqual([]);
});

test('stale Nodes take no room, a Service with no target is not Ready, and a Node may ask to be included', async () => {
  const stale = Array.from({ length: 25 }, (_, index) => `a-stale-${index}`);
  await Promise.all(stale.map((name) => addNode(name, { pool: 'edge' })));
  await workload.apply(balancedService('edge', { 'node-selector': 'pool=edge' }));
  expect(await outcomeOf('edge', 'NoTargets')).toMatchObject({
    status: 'False',
    message: expect.stringContaining('node-selector'),
  });
  expect((await workload.untilEvent('NoTargets', 'edge')).type).toBe('Warning');

  await label('cp', { pool: 'edge', [EXCLUDED]: 'false' });
  const edge = fixture.loadBalancerOf(await untilServed(workload, 'edge'));
  expect(edge.targets).toMatchObject([{ server: { id: controlPlane.id } }]);
  await workload.delete(KubeService, 'edge');
  await Promise.all(stale.map((name) => workload.delete(NodeObject, name)));
});

test("calls that fail in an outage use up none of a Service's changes", async () => {
  const withPorts = (count) => {
    const ports = Array.from({ length: count }, (_, index) => ({ name: `p${index}`, port: 8000 + index }));
    return balancedService('busy', { type: 'lb31' }, { ports });
  };
  // With the load balancer's creation, as many as the changes that a Service may make at once.
  let failuresLeft = 59;
  cloud.intercept((request, proceed) => {
    if (failuresLeft === 0 || !request.path.includes('/actions/add_')) return proceed();
    failuresLeft--;
    return failure(503, 'unavailable');
  });
  await workload.apply(withPorts(28));
  await until('the outage to end', () => failuresLeft === 0);
  await workload.apply(withPorts(1));
  expect((await outcomeOf('busy', 'ChangesThrottled')).reason).toBe('Ready');
  await workload.delete(KubeService, 'busy');
  await workload.untilGone(KubeService, 'busy');
});

test('a node with no public IPv4 address is reached through the network, unless the Service forbids that', async () => {
  const server = await addMachine('inner', { publicNetwork: { enableIPv4: false, enableIPv6: true } });
  await addNode('inner');
  await untilTargets(web, [controlPlane.id, metal.ip, server.id]);
  expect(web.targets.filter(({ use_private_ip }) => use_private_ip)).toMatchObject([{ server: { id: server.id } }]);

  await workload.apply(balancedService('web', { 'use-private-ip': 'false' }));
  expect(await fixture.untilService('web', 'TargetUnreachable')).toContain('use-private-ip');
  await workload.apply(balancedService('web'));
  // Its Node goes first, and the target still goes with the machine.
  server.protection.delete = true;
  await workload.delete(NodeObject, 'inner');
  await kube.delete(Machine, 'inner');
  await untilTargets(web, [controlPlane.id, metal.ip]);
});

test('targets follow a rollout when half of the budget is spent, and are restored before a machine is created', async () => {
  const server = await addMachine('next');
  let refill = await holdBudgetAt(1700);
  // A change that has to wait holds up no target.
  await workload.apply(balancedService('web', { 'algorithm-type': 'least_connections' }));
  await fixture.untilService('web', 'RateLimitExceeded');
  await addNode('next');
  await untilTargets(web, [controlPlane.id, metal.ip, server.id]);
  refill();

  refill = await holdBudgetAt(150);
  await kube.apply(cloudMachine('waiting'));
  await kube.untilReason(HCloudMachine, 'waiting', 'RateLimitExceeded');
  [api.targets, web.targets] = [[], []];
  await untilTargets(api, [controlPlane.id]);
  await untilTargets(web, [controlPlane.id, metal.ip, server.id]);
  expect([cloud.servers.named('waiting'), web.algorithm.type]).toEqual([undefined, 'round_robin']);
  refill();
});
