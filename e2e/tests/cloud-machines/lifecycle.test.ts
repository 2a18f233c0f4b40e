import { expect, test } from '@jest/globals';
import { Cluster, Machine, Namespace } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  ABANDON_ANNOTATION,
  CLUSTER_NAME_LABEL,
  DELETE_FOR_MOVE_ANNOTATION,
  finalizersOf,
} from '../../../api/names.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { CLUSTER, cloudMachine, cluster, infrastructure, withMachine } from '../../harness/manifests.ts';
import { NO_REPLY } from '../../harness/simulator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Deletion, take-over from CAPH, and moves. The sync period is the default, so no list comes to the rescue.

const sandbox = useSandbox({ collectsGarbage: true });
const DELETE = /^DELETE \/servers/;
const CAPH_LABELS = { 'caph-cluster-demo': 'owned', 'machine.caph-name': 'a', machine_type: 'worker' };

async function tenantWithMachine(spec: object = {}) {
  const tenant = await sandbox.addTenant();
  await tenant.kube.apply(cluster(), cloudMachine('a', spec));
  const machine = await tenant.kube.untilReady(HCloudMachine, 'a');
  return {
    kube: tenant.kube,
    cloud: tenant.cloud,
    tenant,
    machine,
    server: tenant.cloud.servers.find(machine.spec.providerID?.slice('hcloud://'.length)),
  };
}

function machineWithFinalizers(spec: object, finalizers: string[]) {
  const metadata = { finalizers, labels: { [CLUSTER_NAME_LABEL]: CLUSTER } };
  return infrastructure('HCloudMachine', 'a', { type: 'cx23', imageName: 'ubuntu-24.04', ...spec }, metadata);
}

test.concurrent('a server is shut down and then deleted, though the reply is lost', async () => {
  const { kube, cloud, server } = await tenantWithMachine();
  cloud.loseNextReply(DELETE);
  await kube.delete(Machine, 'a');
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.writes.map(({ line }) => line).slice(1)).toEqual([
    `POST /servers/${server.id}/actions/shutdown`,
    `DELETE /servers/${server.id}`,
  ]);
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent.each([
  ['is ignored', ({ server }) => Object.assign(server, { ignoresShutdown: true })],
  ['fails late', ({ cloud }) => cloud.actions.failLate({ command: 'shutdown_server' })],
  ['is refused', ({ cloud }) => cloud.failCall('POST /servers/{id}/actions/shutdown', 'unsupported_error')],
])('a server whose shutdown %s is deleted when its time is up', async (_how, spoil) => {
  const { kube, cloud, server } = await tenantWithMachine();
  spoil({ cloud, server });
  await kube.delete(Machine, 'a');
  await kube.untilReason(HCloudMachine, 'a', 'ServerShuttingDown');
  expect(cloud.requests(DELETE)).toEqual([]);
  await kube.annotate(HCloudMachine, 'a', 'capi.syself.com/shut-down-at', new Date(Date.now() - 28_000).toISOString());
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent('deleted while the server is still initialising: the server is removed', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  cloud.servers.bootMs = 4000;
  await kube.apply(cluster(), cloudMachine('a'));
  await until('the server', () => cloud.servers.named('a'));
  await kube.delete(Machine, 'a');
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent('a server whose create got no answer is found by label and deleted', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  cloud.interceptOnce(/^POST \/servers$/, async (_request, proceed) => {
    await proceed();
    await kube.delete(HCloudMachine, 'a');
    return NO_REPLY;
  });
  await kube.apply(cluster(), cloudMachine('a'));
  await until('the deletion', () => cloud.requests(DELETE).length > 0);
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent.each([
  ['a wrong token', 'HCloudCredentialsInvalid', 'revoked', {}],
  ['a read-only token', 'HCloudCredentialsInvalid', 'read-only', {}],
  ['an unknown SSH key', 'SSHKeyNotFound', 'read-write', { sshKeys: [{ name: 'nobody' }] }],
] as const)('a machine made with %s created nothing, so its deletion finishes', async (_what, reason, access, spec) => {
  const { kube, cloud } = await sandbox.addTenant();
  cloud.access = access;
  await kube.apply(cluster(), cloudMachine('a', spec));
  await kube.untilReason(HCloudMachine, 'a', reason);
  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(Cluster, CLUSTER);
  expect(await kube.list(HCloudMachine)).toEqual([]);
});

test.concurrent('an error is not read as gone: a blocked deletion says why, and the annotation abandons it', async () => {
  const { kube, cloud } = await tenantWithMachine();
  const recover = cloud.intercept(() => failure(503, 'unavailable'));
  await kube.delete(Machine, 'a');
  expect((await kube.untilReason(HCloudMachine, 'a', 'Retrying')).message).toContain('unavailable');
  cloud.access = 'revoked';
  recover();
  expect((await kube.untilReason(HCloudMachine, 'a', 'HCloudCredentialsInvalid')).message).toContain(
    ABANDON_ANNOTATION,
  );
  await kube.annotate(HCloudMachine, 'a', ABANDON_ANNOTATION, 'true');
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toMatchObject([{ status: 'running' }]);
});

test.concurrent('a delete-protected server keeps running, and loses only our labels', async () => {
  const { kube, cloud, server } = await tenantWithMachine({ labels: { pool: 'x' } });
  server.protection = { delete: true, rebuild: true };
  server.labels.theirs = 'y';
  cloud.loseNextReply(/^PUT /);
  await kube.delete(Machine, 'a');
  await kube.untilGone(HCloudMachine, 'a');
  expect([cloud.servers.list, server.status, server.labels]).toEqual([[server], 'running', { theirs: 'y' }]);
});

test.concurrent('a server that has been given to another machine since the last list is not deleted', async () => {
  const { kube, cloud, server } = await tenantWithMachine();
  server.labels['capi.syself.com/namespace'] = 'elsewhere';
  await kube.delete(Machine, 'a');
  await kube.untilReason(HCloudMachine, 'a', 'ServerNotOwned');
  expect(cloud.writes).toHaveLength(1);
});

test.concurrent('clean-up needs no owner, no status and no provider ID', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  const ours = { 'capi.syself.com/namespace': kube.namespace, 'capi.syself.com/cluster': CLUSTER };
  cloud.servers.add({ name: 'a', labels: { ...CAPH_LABELS, ...ours } });
  await kube.apply(cluster(), machineWithFinalizers({}, finalizersOf(HCloudMachine)));
  await kube.untilReady(HetznerCluster, CLUSTER);
  await kube.delete(HCloudMachine, 'a');
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent('deleting the namespace removes the server, and then the namespace goes', async () => {
  const { kube, cloud } = await tenantWithMachine();
  await kube.delete(Namespace, kube.namespace);
  await kube.untilGone(Namespace, kube.namespace);
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent("CAPH's server and finalizers are taken over, with nothing created, deleted or rebooted", async () => {
  const { kube, cloud } = await sandbox.addTenant();
  const server = cloud.servers.add({ name: 'a', labels: CAPH_LABELS });
  const machine = machineWithFinalizers(
    { providerID: `hcloud://${server.id}`, imageName: 'long-gone' },
    finalizersOf(HCloudMachine),
  );
  await kube.apply(cluster(), withMachine(machine));
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.writes.map(({ line }) => line)).toEqual([`PUT /servers/${server.id}`]);
  expect(server.labels).toMatchObject({ ...CAPH_LABELS, 'capi.syself.com/namespace': kube.namespace });

  await kube.delete(Machine, 'a');
  await kube.untilGone(HCloudMachine, 'a');
  expect(cloud.servers.list).toEqual([]);
});

test.concurrent("CAPH's label alone proves nothing while a cluster elsewhere has the same name and project", async () => {
  const [{ kube, cloud }, other] = [await sandbox.addTenant(), await sandbox.addTenant()];
  cloud.servers.add({ name: 'a', labels: { 'caph-cluster-twin': 'owned', 'machine.caph-name': 'a' } });
  await other.kube.apply(other.credentials({ hcloud: cloud.token }), cluster({}, 'twin'));
  await other.kube.untilReady(HetznerCluster, 'twin');
  await kube.apply(cluster({}, 'twin'), cloudMachine('a', {}, { clusterName: 'twin' }));
  await kube.untilReason(HCloudMachine, 'a', 'ServerNotOwned');
  expect(cloud.writes).toEqual([]);

  // With another project's token, it cannot own the server.
  await other.kube.apply(other.credentials());
  await kube.untilEvent('AdoptedExistingServer');
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.list).toHaveLength(1);
});

test.concurrent('moved, with a new UID and no status, a machine keeps its server untouched', async () => {
  const { kube, cloud, machine } = await tenantWithMachine();
  await kube.until(Machine, 'a', ({ spec }) => spec.providerID);
  await kube.patch(Cluster, CLUSTER, { spec: { paused: true } });
  await kube.untilReason(HCloudMachine, 'a', 'Paused', 'Paused');
  await kube.annotate(HCloudMachine, 'a', DELETE_FOR_MOVE_ANNOTATION);
  await kube.delete(HCloudMachine, 'a');
  await kube.patch(HCloudMachine, 'a', { metadata: { finalizers: null } });
  await kube.apply(machineWithFinalizers(machine.spec, machine.metadata.finalizers ?? []));
  await kube.patch(Cluster, CLUSTER, { spec: { paused: false } });

  const moved = await kube.untilReady(HCloudMachine, 'a');
  expect(moved.metadata.uid).not.toBe(machine.metadata.uid);
  expect(moved.status?.addresses).toEqual(machine.status?.addresses);
  expect(cloud.writes).toHaveLength(1);
});

test('killed while Hetzner creates the server, the operator adopts it afterwards', async () => {
  const { kube, cloud } = await sandbox.addTenant();
  let restarted: Promise<void> | undefined;
  cloud.interceptOnce(/^POST \/servers$/, async (_request, proceed) => {
    await proceed();
    restarted = sandbox.operator.restart();
    await restarted;
    return NO_REPLY;
  });
  await kube.apply(cluster(), cloudMachine('a'));
  const { spec } = await kube.untilReady(HCloudMachine, 'a');
  await restarted;
  expect(cloud.servers.list.map(({ id }) => `hcloud://${id}`)).toEqual([spec.providerID]);
  expect(cloud.writes).toHaveLength(1);
});
