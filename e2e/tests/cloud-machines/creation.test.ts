import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { runToEnd } from '../../harness/command.ts';
import { tenantWithCluster, tenantWithManagedCluster } from '../../harness/fixtures/cluster.ts';
import { CLUSTER, cloudMachine, JOIN_TOKEN, secret } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });
const CREATE = /^POST \/servers$/;

test.concurrent('a machine gets one server with all that its spec asks for, and reports it', async () => {
  const { kube, cloud, osKey, rescueKey, ...tenant } = await tenantWithCluster(sandbox);
  const keys = [cloud.sshKeys.add('admin', osKey.public), cloud.sshKeys.add('extra', rescueKey.public)];
  await kube.apply(secret('hetzner', { hcloud: `${cloud.token}\r\n`, 'hcloud-ssh-key-name': 'extra\n' }));
  const spec = { type: 'CAX11', sshKeys: [{ name: 'admin' }], labels: { pool: 'ingress' } };
  await kube.apply(cloudMachine('a', spec, { isControlPlane: true, failureDomain: 'hel1' }));

  const machine = await kube.untilReady(HCloudMachine, 'a');
  const [server, ...others] = cloud.servers.list;
  expect([others, tenant.robot.log]).toEqual([[], []]);
  expect(server).toMatchObject({
    name: 'a',
    location: { name: 'hel1' },
    image: { name: 'ubuntu-24.04', architecture: 'arm' },
    sshKeyIDs: keys.map(({ id }) => id),
    userData: expect.stringContaining(JOIN_TOKEN),
  });
  expect(server?.labels).toEqual({
    'caph-cluster-demo': 'owned',
    'capi.syself.com/namespace': kube.namespace,
    'capi.syself.com/cluster': 'demo',
    'machine.caph-name': 'a',
    machine_type: 'control_plane',
    pool: 'ingress',
  });
  expect(machine.status).toMatchObject({
    region: 'hel1',
    instanceState: 'running',
    bootState: 'OperatingSystemRunning',
    sshKeys: [{ name: 'admin' }, { name: 'extra' }],
    addresses: [server?.ipv4, `${server?.ipv6Net}1`].map((address) => ({ type: 'ExternalIP', address })),
  });
  await kube.until(Machine, 'a', ({ spec }) => spec.providerID === `hcloud://${server?.id}`);
});

test.concurrent('a name with a dot, which cloud-init would cut, is refused before a server is bought', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  await kube.apply(cloudMachine('md-v1.34-abcde'), cloudMachine('typo', { type: 'cx2' }));
  expect((await kube.untilReason(HCloudMachine, 'md-v1.34-abcde', 'ServerNameInvalid')).message).toContain(
    'machineNaming',
  );
  expect((await kube.untilReason(HCloudMachine, 'typo', 'ServerTypeNotFound')).message).toContain('roll out');
  expect(cloud.requests(CREATE)).toEqual([]);
});

test.concurrent('a snapshot with no name is found by ID, label or description; an ambiguous one lists the candidates', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const fields = { description: 'Talos 1.12', labels: { 'caph-image-name': 'talos' } };
  const [x86] = [cloud.images.add(fields), cloud.images.add({ ...fields, architecture: 'arm' })];
  const [first, second] = [cloud.images.add({ description: 'twin' }), cloud.images.add({ description: 'twin' })];
  const names = { id: String(x86.id), label: 'talos', description: 'Talos 1.12', twin: 'twin' };
  await kube.apply(...Object.entries(names).map(([name, imageName]) => cloudMachine(name, { imageName })));

  for (const name of ['id', 'label', 'description']) {
    await kube.untilReady(HCloudMachine, name);
    expect(cloud.servers.named(name)?.image.id).toBe(x86.id);
  }
  const { message } = await kube.untilReason(HCloudMachine, 'twin', 'ImageAmbiguous');
  expect(message).toContain(`${first.id} (twin), ${second.id} (twin)`);
  cloud.images.all.delete(first.id);
  await kube.untilReady(HCloudMachine, 'twin');
});

test.concurrent('user data over 32 KiB is refused with no request, until it is shortened', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  await kube.apply(cloudMachine('a', {}, { bootstrapData: 'ü'.repeat(16_385) }));
  expect((await kube.untilReason(HCloudMachine, 'a', 'UserDataTooLarge')).message).toContain('32770 bytes');
  expect(cloud.writes).toEqual([]);
  await kube.apply(secret('a-bootstrap', { value: 'ü'.repeat(16_384) }));
  await kube.untilReady(HCloudMachine, 'a');
});

test.concurrent('gzipped data arrives whole, and ignition only where something may read it', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const [small, large, ignition] = [
    '#cloud-config\n# ü\n',
    `#cloud-config\n${'# ü\n'.repeat(20_000)}`,
    '{"ignition":{}}',
  ];
  const snapshot = { imageName: String(cloud.images.add({}).id) };
  for (const [name, value, format, spec] of [
    ['small', gzipSync(small), 'cloud-config'],
    ['large', gzipSync(large), 'cloud-config'],
    ['flatcar', gzipSync(ignition), 'ignition', snapshot],
    ['too-large', gzipSync(ignition.padEnd(40_000)), 'ignition', snapshot],
    ['stock', ignition, 'ignition'],
    ['broken', gzipSync(small).subarray(0, 15), 'cloud-config'],
  ] as const) {
    await kube.apply(secret(`${name}-bootstrap`, { value, format }), cloudMachine(name, spec).slice(1));
  }
  for (const name of ['small', 'large', 'flatcar']) await kube.untilReady(HCloudMachine, name);
  expect(cloud.servers.named('small').userData).toBe(small);
  expect(gunzipSync(Buffer.from(cloud.servers.named('large').userData, 'base64')).toString()).toBe(large);
  expect(cloud.servers.named('flatcar').userData).toBe(ignition);
  await kube.untilReason(HCloudMachine, 'too-large', 'UserDataTooLarge');
  expect((await kube.untilReason(HCloudMachine, 'stock', 'BootstrapDataInvalid')).message).toContain('ubuntu-24.04');
  await kube.untilReason(HCloudMachine, 'broken', 'BootstrapDataInvalid');
  expect(cloud.writes).toHaveLength(3);
});

test.concurrent.each(['nothing', 'half'])(
  'a first create that fails late, leaving %s, is made again after a pause, with its error shown',
  async (leaves) => {
    const { kube, cloud } = await tenantWithCluster(sandbox);
    cloud.actions.failLate({ command: 'create_server', code: 'no_space_left', leaves });
    await kube.apply(cloudMachine('a'));
    expect((await kube.untilEvent('ServerCreateFailed')).message).toContain('no_space_left');
    const { spec } = await kube.untilReady(HCloudMachine, 'a');
    expect(cloud.servers.list.map(({ id }) => `hcloud://${id}`)).toEqual([spec.providerID]);
    const [first, second, ...more] = cloud.requests(CREATE);
    expect([second.at - first.at >= 5000, more, cloud.requests(/poweron/)]).toEqual([true, [], []]);
    const owner = await kube.until(Machine, 'a', (it) => it.spec.providerID === spec.providerID);
    expect(owner.metadata.annotations).toBeUndefined();
  },
);

test.concurrent('a half-made server whose create got no answer is deleted, never started', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.loseNextReply(CREATE);
  cloud.actions.failLate({ command: 'create_server', leaves: 'half' });
  await kube.apply(cloudMachine('a'));
  const { spec } = await kube.untilReady(HCloudMachine, 'a');
  expect([cloud.requests(/poweron/).length, cloud.requests(CREATE).length]).toEqual([0, 2]);
  expect(cloud.servers.list.map(({ id }) => `hcloud://${id}`)).toEqual([spec.providerID]);
});

test.concurrent('a create action that never ends stalls after --reboot-timeout', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.actions.failLate({ command: 'create_server' });
  cloud.intercept(async ({ path }, proceed) => {
    const reply = await proceed();
    if (path.startsWith('/actions/'))
      Object.assign(reply.body.action, { status: 'running', started: '2020-01-01T00:00:00Z' });
    return reply;
  });
  await kube.apply(cloudMachine('a'));
  const { status } = await kube.until(HCloudMachine, 'a', (it) =>
    /finished|create it/.test(conditionOf(it, 'Ready')?.message),
  );
  expect(status.conditions[0].reason).toBe('ServerBootTimedOut');
  expect(cloud.requests(CREATE)).toHaveLength(1);
});

test.concurrent('creates that keep failing late stall, and a type that is sold out late gives way to its fallback', async () => {
  const [failing, soldOut] = [await tenantWithCluster(sandbox), await tenantWithCluster(sandbox)];
  failing.cloud.actions.failLate({ command: 'create_server', code: 'unknown_error', times: 99 });
  soldOut.cloud.actions.failLate({ command: 'create_server', code: 'resource_unavailable' });
  for (const { kube } of [failing, soldOut]) await kube.apply(cloudMachine('a', { fallbackTypes: ['cx33'] }));
  expect((await failing.kube.untilReason(HCloudMachine, 'a', 'HCloudKeepsFailing')).message).toContain('unknown_error');
  await soldOut.kube.untilReady(HCloudMachine, 'a');
  expect(soldOut.cloud.servers.list).toMatchObject([{ server_type: { name: 'cx33' } }]);
});

test.concurrent('with IPv4 off and no private network, a machine gets an endpoint it can reach or a refusal, never IPv4', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox, {
    controlPlaneEndpoint: { host: '203.0.113.5', port: 6443 },
  });
  await kube.apply(cloudMachine('a', { publicNetwork: { enableIPv4: false } }));
  expect((await kube.untilReason(HCloudMachine, 'a', 'PublicNetworkUnusable')).message).toContain('203.0.113.5');
  expect(cloud.writes).toEqual([]);

  await kube.patch(HetznerCluster, CLUSTER, { spec: { controlPlaneEndpoint: { host: '2001:db8::5' } } });
  const { status } = await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.named('a')?.ipv4).toBeUndefined();
  expect(status?.addresses).toEqual([{ type: 'ExternalIP', address: `${cloud.servers.named('a')?.ipv6Net}1` }]);
});

test.concurrent('an eleventh server for one placement group gets a clear condition, no hot loop, and the next free place', async () => {
  const { kube, cloud } = await tenantWithManagedCluster(
    sandbox,
    { hcloudPlacementGroups: [{ name: 'cp' }] },
    ({ cloud }) => ({
      hcloudPlacementGroups: [{ name: 'cp', id: cloud.placementGroups.add({ name: 'demo-cp' }).id }],
    }),
  );
  const placement_group = cloud.placementGroups.named('demo-cp')?.id;
  const others = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((digit) =>
    cloud.servers.add({ name: `other-${digit}`, placement_group }),
  );
  await kube.apply(...['a', 'b'].map((name) => cloudMachine(name, { placementGroupName: 'cp' })));

  const { name: tenth } = await until('the tenth server', () => cloud.servers.list[9]);
  const eleventh = tenth === 'a' ? 'b' : 'a';
  await kube.untilReason(HCloudMachine, eleventh, 'PlacementGroupFull');
  await kube.untilReady(HCloudMachine, tenth);
  expect(cloud.requests(CREATE).length).toBeLessThanOrEqual(2);
  for (const other of others.slice(0, 1)) cloud.servers.remove(other);
  await kube.untilReady(HCloudMachine, eleventh);
});

test.concurrent('a machine for a full network says so before a server is bought, and so does doctor', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox, { hcloudNetwork: { enabled: true } });
  const networks = [(await kube.untilReady(HetznerCluster, CLUSTER)).status.networkStatus.id];
  cloud.checksDescription = false;
  const others = Array.from({ length: 100 }, (_, index) => cloud.servers.add({ name: `other-${index}`, networks }));
  await kube.apply(cloudMachine('a'));
  await kube.untilReason(HCloudMachine, 'a', 'NetworkFull');
  expect(cloud.requests(CREATE).filter(({ status }) => status === 201)).toEqual([]);
  const doctor = await runToEnd([...BUNDLE, 'doctor', '-n', kube.namespace], sandbox.operatorEnv);
  expect(doctor.stdout).toMatch(/Cloud network +problem .*100 of the 100 servers/);

  for (const other of others) cloud.servers.remove(other);
  await kube.untilReady(HCloudMachine, 'a');
});

test.concurrent('a permanent refusal stalls, is not repeated when the machine is woken, and ends when the input changes', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.interceptOnce(CREATE, () => failure(422, 'invalid_input', 'user data is not valid'));
  await kube.apply(cloudMachine('a'));
  const { message } = await kube.untilReason(HCloudMachine, 'a', 'ServerCreateFailedIrrecoverableError');
  expect(message).toContain('user data is not valid');
  await kube.patch(HCloudMachine, 'a', { spec: { labels: {} } });
  await kube.untilReason(HCloudMachine, 'a', 'ServerCreateFailedIrrecoverableError');
  expect(cloud.requests(CREATE)).toHaveLength(1);

  await kube.apply(secret('a-bootstrap', { value: '#cloud-config' }));
  await kube.untilReady(HCloudMachine, 'a');
});

test.concurrent.each([
  ['is lost', { status: 0 }],
  ['is a bare 504', { status: 504, body: '<html>' }],
  ['is malformed', { status: 201, body: { server: { id: 'x' } } }],
])('there is exactly one server when the reply to the create %s', async (_what, reply) => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.interceptOnce(CREATE, (_request, proceed) => proceed().then(() => reply));
  await kube.apply(cloudMachine('a'));
  const { spec } = await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.list.map(({ id }) => `hcloud://${id}`)).toEqual([spec.providerID]);
  expect(cloud.requests(CREATE)).toHaveLength(1);
});

test.concurrent("a stranger's server of the same name is not adopted, nor one that a provider ID merely names", async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const stranger = cloud.servers.add({ name: 'a' });
  await kube.apply(cloudMachine('a'), cloudMachine('b', { providerID: `hcloud://${stranger.id}` }));
  await kube.untilReason(HCloudMachine, 'a', 'ServerNameTaken');
  await kube.untilReason(HCloudMachine, 'b', 'ServerNotOwned');
  await kube.delete(Machine, 'b');
  await kube.untilGone(HCloudMachine, 'b');
  expect(cloud.writes.filter(({ status }) => status !== 409)).toEqual([]);

  stranger.name = 'renamed';
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.list).toHaveLength(2);
});

test.concurrent('a machine that has to wait says why, and asks Hetzner nothing', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  await kube.apply(cloudMachine('a').filter(({ kind }) => kind === 'HCloudMachine'));
  await kube.untilReason(HCloudMachine, 'a', 'WaitingForMachine');
  expect(cloud.requests(/servers/)).toEqual([]);
});
