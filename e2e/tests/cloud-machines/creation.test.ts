import { gunzipSync, gzipSync } from 'node:zlib';
import { expect } from '@jest/globals';
import { Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../../api/hcloud-machine-template.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { bodyOf, failure } from '../../harness/cloud/replies.ts';
import { runToEnd } from '../../harness/command.ts';
import { tenantWithCluster, tenantWithManagedCluster } from '../../harness/fixtures/cluster.ts';
import {
  CLUSTER,
  cloudMachine,
  infrastructure,
  JOIN_TOKEN,
  machineDeployment,
  secret,
} from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });
const CREATE = /^POST \/servers$/;
/** What is allocatable on a server with 2 cores, 4 GB and a disk of 40 GB. */
const SMALLEST = { cpu: '2', memory: '3614Mi', 'ephemeral-storage': '32G' };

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

test.concurrent('a template gets over a list of no types', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const recover = cloud.listNothing('server_types');
  const template = { template: { spec: { type: 'cx23', imageName: 'debian-13' } } };
  await kube.apply(
    infrastructure('HCloudMachineTemplate', 'pool', template, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
  );
  await kube.untilReason(HCloudMachineTemplate, 'pool', 'ServerTypeNotFound');
  recover();
  await kube.untilReady(HCloudMachineTemplate, 'pool');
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

test.concurrent('a sold-out type is tried again after a pause, and a fallback type serves at once', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.serverTypes.setAvailable('cx23', false);
  await kube.apply(cloudMachine('a'));
  await until('a second try', () => cloud.requests(CREATE).length > 1);
  await kube.untilReason(HCloudMachine, 'a', 'ServerTypeUnavailable');
  const [first, second] = cloud.requests(CREATE);
  expect((second?.at ?? 0) - (first?.at ?? 0)).toBeGreaterThanOrEqual(5000);

  // Sold out since the types were listed.
  cloud.serverTypes.setAvailable('cx33', false);
  await kube.patch(HCloudMachine, 'a', { spec: { fallbackTypes: ['cx33', 'cax11'] } });
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.list).toMatchObject([{ server_type: { name: 'cax11' }, image: { architecture: 'arm' } }]);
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

test.concurrent('a template reports capacity and node info, or names the types that exist', async () => {
  const { kube } = await tenantWithCluster(sandbox);
  const metadata = {
    labels: { [CLUSTER_NAME_LABEL]: CLUSTER },
    finalizers: ['hcloudmachine.infrastructure.cluster.x-k8s.io'],
  };
  const template = (type: string) =>
    infrastructure('HCloudMachineTemplate', type, { template: { spec: { type, imageName: 'debian-13' } } }, metadata);
  await kube.apply(template('cax11'), template('cx11'));

  expect((await kube.untilReady(HCloudMachineTemplate, 'cax11')).status).toMatchObject({
    capacity: SMALLEST,
    nodeInfo: { architecture: 'arm64', operatingSystem: 'linux' },
    ownerType: 'Cluster',
  });
  expect((await kube.untilReason(HCloudMachineTemplate, 'cx11', 'ServerTypeNotFound')).message).toContain('cx23');
  await kube.delete(HCloudMachineTemplate, 'cx11');
  await kube.untilGone(HCloudMachineTemplate, 'cx11');
});

test.concurrent('a template says why it cannot work, and reports the least that a machine may get', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.images.add({ description: 'large', disk_size: 41 });
  cloud.serverTypes.deprecate('cx23', 'hel1', '2020-01-01T00:00:00Z');
  const infrastructureRef = { kind: HCloudMachineTemplate.kind, name: 'withdrawn' };
  await kube.apply(machineDeployment('pool', 0, { template: { spec: { infrastructureRef, failureDomain: 'hel1' } } }));
  const cases = {
    withdrawn: [{ type: 'cx23' }, 'ServerTypeNotFound', 'does not offer cx23 in hel1'],
    large: [{ type: 'cx23', imageName: 'large' }, 'ImageNotAvailable', '41 GB'],
    key: [{ type: 'cx23', sshKeys: [{ name: 'absent' }] }, 'SSHKeyNotFound', '"absent"'],
    fallback: [{ fallbackTypes: ['cx0', 'cx23'] }, 'ServerTypeNotFound', '"cx0"'],
    mixed: [{ fallbackTypes: ['cax11'] }, 'ArchitecturesDiffer', 'cax11'],
    image: [{ imageName: 'absent', fallbackTypes: ['cx23'] }, 'ImageNotFound', '"absent"'],
    group: [{ type: 'cx23', placementGroupName: 'absent' }, 'PlacementGroupNotFound', '"absent"'],
    zone: [{ type: 'cx23', fallbackLocations: ['ash'] }, 'LocationInvalid', 'fallbackLocations'],
    sound: [{ type: undefined, typeRequirements: { minMemoryGB: 3 } }, 'Ready', ''],
  };
  for (const [name, [fields]] of Object.entries(cases)) {
    const template = { spec: { type: 'cx33', imageName: 'debian-13', ...fields } };
    await kube.apply(
      infrastructure('HCloudMachineTemplate', name, { template }, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
    );
  }
  for (const [name, [, reason, words]] of Object.entries(cases)) {
    const template = await kube.until(HCloudMachineTemplate, name, (it) => it.status?.capacity);
    expect([name, template.status.capacity]).toEqual([name, SMALLEST]);
    expect(template.status.nodeInfo.architecture).toBe(name === 'mixed' ? undefined : 'amd64');
    expect((await kube.untilReason(HCloudMachineTemplate, name, reason)).message ?? '').toContain(words);
  }
});

test.concurrent('machines learn of a sell-out from one request, and pass over an unknown fallback', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const refused = [];
  // The listing still says that it is in stock.
  cloud.intercept((request, proceed) => {
    if (!CREATE.test(`${request.method} ${request.path}`) || bodyOf(request).server_type !== 'cx23') return proceed();
    refused.push(Date.now());
    return failure(412, 'resource_unavailable', 'sold out');
  });
  const names = ['a', 'b', 'c', 'd'];
  await kube.apply(...names.map((name) => cloudMachine(name, { fallbackTypes: ['cx0', 'cx33'] })));
  expect((await kube.untilEvent('ServerTypeNotFound', 'a')).message).toContain('"cx0"');
  for (const name of names) expect((await kube.untilReady(HCloudMachine, name)).status.serverType).toBe('cx33');
  // One for each --sync-period, should the machines be slow to arrive.
  expect(refused.filter((at, index) => index === 0 || at - refused[index - 1] >= 2000)).toEqual(refused);
});

test.concurrent('a fallback whose architecture lacks the image stops no machine', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const imageName = String(cloud.images.add({}).id);
  await kube.apply(cloudMachine('a', { imageName, fallbackTypes: ['cax11'] }));
  await kube.apply(cloudMachine('b', { imageName, type: 'cax11', fallbackTypes: ['cx23'] }));
  await kube.untilReady(HCloudMachine, 'a');
  await kube.untilReason(HCloudMachine, 'b', 'ImageNotFound');
});

test.concurrent('a template that pools share keeps its capacity until none of them can grow', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.serverTypes.setAvailable('cx23', false);
  const infrastructureRef = { kind: HCloudMachineTemplate.kind, name: 'shared' };
  const template = { spec: { type: 'cx23', imageName: 'debian-13' } };
  const [secretOfA, machine, owner] = cloudMachine('a', {}, { deployment: 'one' });
  machine.metadata.annotations = { 'cluster.x-k8s.io/cloned-from-name': 'shared' };
  await kube.apply(
    infrastructure('HCloudMachineTemplate', 'shared', { template }, { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } }),
    machineDeployment('one', 1, { template: { spec: { infrastructureRef } } }),
    [secretOfA, machine, owner],
  );
  const untilCores = (cpu) => kube.until(HCloudMachineTemplate, 'shared', (it) => it.status.capacity.cpu === cpu);
  expect(conditionOf(await untilCores('0'), 'CapacityAvailable').message).toContain('a gets no server');
  await kube.apply(machineDeployment('other', 0, { template: { spec: { infrastructureRef } } }));
  expect(conditionOf(await untilCores('2'), 'CapacityAvailable')).toBeUndefined();
  await kube.delete(MachineDeployment, 'other');
  await untilCores('0');
  cloud.serverTypes.setAvailable('cx23', true);
  await untilCores('2');
});

test.concurrent('requirements get the cheapest type, in a fallback location only with no failure domain, and only once', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox, { controlPlaneRegions: ['fsn1'] });
  const spec = { type: undefined, typeRequirements: { minCores: 4 }, fallbackLocations: ['nbg1', 'hel1'] };
  cloud.serverTypes.setAvailable('cx33', false, 'fsn1');
  cloud.interceptOnce(CREATE, async (_request, proceed) => {
    await proceed();
    cloud.serverTypes.setAvailable('cx33', false, 'nbg1');
    return { status: 0 };
  });
  await kube.apply(cloudMachine('free', spec));
  const free = await kube.untilReady(HCloudMachine, 'free');
  expect(free.status).toMatchObject({ serverType: 'cx33', region: 'nbg1', monthlyPrice: '5.00' });
  await kube.apply(cloudMachine('bound', spec, { failureDomain: 'fsn1' }));
  const bound = await kube.untilReady(HCloudMachine, 'bound');
  expect(bound.status).toMatchObject({ serverType: 'cpx32', region: 'fsn1', monthlyPrice: '11.00' });
  expect(cloud.servers.list).toHaveLength(2);

  for (const [fields, words] of [
    [{ type: 'cx23' }, 'set exactly one of type and typeRequirements'],
    [{ typeRequirements: undefined }, 'set exactly one of type and typeRequirements'],
    [{ fallbackTypes: ['cx23'] }, 'fallbackTypes'],
    [{ fallbackLocations: ['paris'] }, 'fallbackLocations'],
  ])
    await expect(kube.apply(cloudMachine('bad', { ...spec, ...fields }))).rejects.toThrow(words);
});
