import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { CloudProject } from '../../../hetzner/cloud/project.ts';
import { CredentialsRejected, Deferred, mayHaveActed, NoAnswer, RateLimited } from '../../../hetzner/errors.ts';
import { ALL_ENTRIES } from '../../../hetzner/inventory.ts';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import { Clock } from '../../../time/clock.ts';
import { answerAsCloud, CloudSimulator } from '../../harness/cloud/cloud.ts';
import { hasDescription, operationOf } from '../../harness/cloud/openapi.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { RobotSimulator } from '../../harness/robot/robot.ts';
import { type Listener, listen } from '../../harness/simulator.ts';
import { until } from '../../harness/until.ts';

const simulators: CloudSimulator[] = [];
let listener: Listener;
beforeAll(async () => {
  listener = await listen('127.0.0.1', (request) => answerAsCloud(simulators, request));
});
afterAll(() => listener.close());

function connect(syncPeriodMs = 180_000) {
  const cloud = new CloudSimulator(new RobotSimulator());
  simulators.push(cloud);
  return {
    cloud,
    project: new CloudProject(cloud.token, {
      endpoint: { url: `${listener.url}/v1` },
      syncPeriodMs,
      clock: new Clock(),
    }),
  };
}

const nobody = { watch: () => {} };
const subnet = { type: 'cloud' as const, ip_range: '10.0.0.0/24', network_zone: 'eu-central' };
const NETWORK = { name: 'net', labels: {}, ip_range: '10.0.0.0/16', subnets: [subnet] };
const public_net = { enable_ipv4: true, enable_ipv6: true };
const SERVER = { server_type: 'cx23', image: 'debian-13', location: 'fsn1', labels: {}, ssh_keys: [], public_net };

test.concurrent('a list is paged, and shared by all readers', async () => {
  const { cloud, project } = connect();
  for (let index = 0; index < 120; index++) cloud.servers.add({ name: `s${index}` });
  const lists = await Promise.all([1, 2, 3].map(() => project.servers.read(nobody, ALL_ENTRIES)));
  expect(lists.map((list) => list.length)).toEqual([120, 120, 120]);
  expect(cloud.log).toHaveLength(3);
  expect(lists[0]?.[0]).not.toHaveProperty('outgoing_traffic');
});

test.concurrent('a poll reads only the page of the server in flight, and all pages once that server has left it', async () => {
  const { cloud, project } = connect();
  const servers = Array.from({ length: 51 }, (_, index) => cloud.servers.add({ name: `s${index}` }));
  const booting = Object.assign(servers[50], { status: 'starting' });
  const subscriptions = [];
  const watcher = { watch: (source) => subscriptions.push(source(() => {})) };
  const pagesRead = () => cloud.log.map(({ query }) => Number(query.get('page')));
  const untilStatus = (status) =>
    until(status, async () => (await project.servers.get(nobody, booting.id)).status === status);
  await project.servers.get(watcher, booting.id, { pollMs: 100 });
  const { readAt } = project.servers;

  booting.status = 'running';
  await untilStatus('running');
  expect(pagesRead().lastIndexOf(1)).toBe(0);
  expect(project.servers.readAt).toBe(readAt);

  cloud.servers.remove(servers[0]);
  booting.status = 'off';
  await untilStatus('off');
  expect(project.servers.has(servers[0].id)).toBe(false);
  for (const unsubscribe of subscriptions) unsubscribe();
});

test.concurrent('the simulator reads text in ssh_keys as a name, and refuses a field of the wrong type', async () => {
  const { cloud, project } = connect();
  const { id } = cloud.sshKeys.add('admin', generateKeyPair().public);
  const create = (name, fields) => project.servers.create({ ...SERVER, name, ...fields });
  await expect(create('a', { ssh_keys: [String(id)] })).rejects.toThrow("invalid input in field 'ssh_keys'");
  await Promise.all([create('by-id', { ssh_keys: [id] }), create('by-name', { ssh_keys: ['admin'] })]);
  expect(cloud.servers.list.map(({ sshKeyIDs }) => sshKeyIDs)).toEqual([[id], [id]]);

  cloud.checksDescription = false;
  const network = cloud.networks.add(NETWORK);
  for (const fields of [{ networks: [String(network.id)] }, { start_after_create: 'false' }, { labels: { a: 1 } }]) {
    await expect(create('b', fields)).rejects.toThrow(`invalid input in field '${Object.keys(fields)[0]}'`);
  }
  await expect(project.servers.enableRescue(cloud.servers.list[0].id, ['admin'])).rejects.toThrow('ssh_keys');
});

test.concurrent('what Hetzner may leave out spoils nothing, and an odd entry only itself: it is not gone', async () => {
  const { cloud, project } = connect();
  const [, attaching, odd] = ['plain', 'attaching', 'odd'].map((name) => cloud.servers.add({ name }));
  attaching.private_net = [{ network: 1 }, { network: 2, ip: '10.0.0.2' }, {}];
  Object.assign(odd, { protection: null, labels: { a: 'b' } });
  cloud.networks.add(NETWORK).subnets[0].ip_range = undefined;
  cloud.intercept(async (_request, proceed) => {
    const reply = await proceed();
    if (reply.body.firewalls) reply.body.firewalls = [{ ...reply.body.firewalls[0], labels: undefined }, null];
    return reply;
  });
  cloud.firewalls.add({ name: 'wall' });
  cloud.checksDescription = false;

  expect(await project.servers.read(nobody, ALL_ENTRIES)).toMatchObject([
    { name: 'plain' },
    { private_net: [{ network: 2, ip: '10.0.0.2', alias_ips: [] }] },
  ]);
  expect(await project.networks.read(nobody, ALL_ENTRIES)).toMatchObject([{ subnets: [] }]);
  expect(await project.firewalls.read(nobody, ALL_ENTRIES)).toMatchObject([{ labels: {} }]);
  await expect(project.servers.readConfirmed(nobody, [odd.id])).rejects.toThrow('/protection must be object');
  await expect(project.servers.search({ label_selector: 'a=b' })).rejects.toThrow(`server ${odd.id} is unusable`);
});

/** The least that a schema allows. It keeps one item in each list, and with `isNull` takes null wherever it may. */
function leastOf(schema, isNull) {
  if (schema.oneOf) return leastOf(schema.oneOf[0], isNull);
  if (schema.allOf) return Object.assign({}, ...schema.allOf.map((part) => leastOf(part, isNull)));
  const types = [schema.type].flat();
  if (isNull && types.includes('null')) return null;
  if (types.includes('array')) return (schema.items.oneOf ?? [schema.items]).map((item) => leastOf(item, isNull));
  if (!types.includes('object')) return { string: 'x', integer: 1, number: 1, boolean: true }[types[0]];
  return Object.fromEntries((schema.required ?? []).map((name) => [name, leastOf(schema.properties[name], isNull)]));
}

(hasDescription ? test.concurrent : test.skip).each([
  ['servers', 'servers'],
  ['networks', 'networks'],
  ['loadBalancers', 'load_balancers'],
  ['firewalls', 'firewalls'],
  ['placementGroups', 'placement_groups'],
  ['sshKeys', 'ssh_keys'],
  ['images', 'images'],
  ['serverTypes', 'server_types'],
])("%s need no more than Hetzner's description requires", async (kind, plural) => {
  const { schema } = operationOf(`GET /${plural}`).responses[200].content['application/json'];
  for (const isNull of [true, false]) {
    const { cloud, project } = connect();
    const body = { ...leastOf(schema, isNull), meta: { pagination: { next_page: null } } };
    cloud.intercept(() => ({ status: 200, body }));
    expect(await project[kind].search({ name: 'x' })).toHaveLength(1);
  }
});

test.concurrent('a create whose reply is lost is looked up, not repeated', async () => {
  const { cloud, project } = connect();
  cloud.loseNextReply(/POST \/networks/);
  await expect(project.networks.create(NETWORK)).rejects.toThrow(NoAnswer);
  await expect(project.networks.create(NETWORK)).rejects.toThrow(Deferred);
  expect(cloud.networks.list).toHaveLength(1);
});

test.concurrent('actions share their polls, and a failed one is thrown with its code', async () => {
  const { cloud, project } = connect();
  const servers = ['a', 'b', 'c', 'd', 'e', 'f'].map((name) => cloud.servers.add({ name }));
  await project.servers.read(nobody, ALL_ENTRIES);
  await Promise.all(servers.map(({ id }) => project.servers.enableRescue(id, [])));
  expect(cloud.requests(/GET \/actions/).length).toBeLessThan(servers.length);
  cloud.actions.failLate({ command: 'start_server', code: 'no_space' });
  await expect(project.servers.powerOn(servers[0]?.id ?? 0)).rejects.toMatchObject({ code: 'no_space' });
});

test.concurrent("a refusal keeps Hetzner's details, and is a refusal whatever shape they have", async () => {
  const { cloud, project } = connect();
  const refusalWith = (details) => {
    cloud.interceptOnce(/POST/, () => failure(422, 'invalid_input', 'no', details));
    return project.networks.create(NETWORK).catch((error) => error);
  };
  const fields = [{ name: 'ip_range', messages: ['is too small', 'is public'] }, { name: 'name' }];
  expect(await refusalWith({ fields })).toMatchObject({
    details: { fields },
    message: expect.stringMatching(/invalid_input: no \(ip_range: is too small, is public; name\)$/),
  });
  expect((await refusalWith({ limits: [{ name: 'project_limit' }] })).message).toMatch(/no \(project_limit\)$/);
  expect(await refusalWith({ fields: 'odd' })).toMatchObject({ code: 'invalid_input', details: {} });
});

test.concurrent.each([
  [/GET \/actions/, 429, 'rate_limit_exceeded'],
  [/GET \/actions/, 403, 'forbidden'],
  [/GET \/actions/, 503, 'unavailable'],
  [/GET \/actions/, 401, 'unauthorized'],
  [/GET \/servers\/\d/, 429, 'rate_limit_exceeded'],
])('an accepted action may have taken effect, though %s then gets %d', async (line, status, code) => {
  const { cloud, project } = connect();
  const { id } = cloud.servers.add({ name: 'a' });
  cloud.interceptOnce(line, () => failure(status, code));
  expect(await project.servers.enableRescue(id, []).catch(mayHaveActed)).toBe(true);
});

test.concurrent("a gateway's 503 has had no effect, though it names no error", async () => {
  const { cloud, project } = connect();
  const { id } = cloud.servers.add({ name: 'a' });
  cloud.interceptOnce(/^POST/, () => ({ status: 503, body: '<html>' }));
  expect(await project.servers.enableRescue(id, []).catch(mayHaveActed)).toBe(false);
});

test.concurrent('a nearly spent budget stops creates before Hetzner does, and still deletes', async () => {
  const { cloud, project } = connect();
  const { id } = cloud.servers.add({ name: 'old' });
  cloud.remaining = 120;
  await project.servers.read(nobody, ALL_ENTRIES);
  await expect(project.servers.create({ ...SERVER, name: 'new' })).rejects.toThrow(RateLimited);
  await project.servers.delete(id);
  expect(cloud.log.map(({ method, status }) => `${method} ${status}`)).toEqual(['GET 200', 'DELETE 200', 'GET 404']);
});

test.concurrent('a rejected token is sent once, and again after the sync period', async () => {
  const { cloud, project } = connect(1000);
  let isWoken = false;
  project.session.retries(() => {
    isWoken = true;
  });
  cloud.access = 'revoked';
  const reads = await Promise.allSettled([
    project.servers.read(nobody, ALL_ENTRIES),
    project.images.read(nobody, ALL_ENTRIES),
  ]);
  expect(reads.map((read) => read.status === 'rejected' && read.reason instanceof CredentialsRejected)).toEqual([
    true,
    true,
  ]);
  expect(cloud.log).toHaveLength(1);
  cloud.access = 'read-write';
  await until('another try', () => isWoken);
  expect(await project.servers.read(nobody, ALL_ENTRIES)).toEqual([]);
});

test.concurrent('every kind of resource can be made, changed and deleted', async () => {
  const { cloud, project } = connect();
  const { networks, loadBalancers, firewalls, placementGroups, servers } = project;
  const vSwitch = cloud.robot.vSwitches.add();
  const network = await networks.create(NETWORK);
  const group = await placementGroups.create({ name: 'group', labels: {}, type: 'spread' });
  const { server } = await servers.create({ ...SERVER, name: 'a', networks: [network.id], placement_group: group.id });
  await networks.addSubnet(network.id, {
    ...subnet,
    type: 'vswitch',
    ip_range: '10.0.16.0/24',
    vswitch_id: vSwitch.id,
  });
  expect(vSwitch.cloudNetworks).toEqual([{ id: network.id, ip: '10.0.16.0', mask: 24, gateway: '10.0.16.1' }]);
  const route = { destination: '10.244.0.0/24', gateway: '10.0.0.2' };
  await expect(networks.addRoute(network.id, { ...route, gateway: '10.0.16.5' })).rejects.toThrow('invalid_input');
  expect((await networks.addRoute(network.id, route)).routes).toEqual([route]);

  const health_check = { protocol: 'tcp', port: 6443, interval: 15, timeout: 10, retries: 3 };
  const service = { protocol: 'tcp', listen_port: 443, destination_port: 6443, proxyprotocol: false, health_check };
  const balancer = { name: 'lb', labels: {}, load_balancer_type: 'lb11', location: 'fsn1', network: network.id };
  const { id, private_net } = await loadBalancers.create({ ...balancer, services: [service] });
  expect(private_net).toEqual([{ network: network.id, ip: '10.0.0.3' }]);
  await loadBalancers.addService(id, { ...service, protocol: 'http', listen_port: 80 });
  await loadBalancers.addTarget(id, { type: 'server', server: { id: server.id }, use_private_ip: true });
  await loadBalancers.addTarget(id, { type: 'ip', ip: { ip: '10.0.16.5' } });
  await expect(loadBalancers.addTarget(id, { type: 'ip', ip: { ip: '203.0.113.9' } })).rejects.toThrow('ip_not_owned');

  const rules = [{ direction: 'in', protocol: 'icmp', source_ips: ['::/0'], destination_ips: [] }];
  const apply_to = [{ type: 'label_selector', label_selector: { selector: '!other' } }];
  const firewall = await firewalls.create({ name: 'wall', labels: {}, rules, apply_to });
  await expect(firewalls.delete(firewall.id)).rejects.toThrow('resource_in_use');
  await firewalls.removeFrom(firewall.id, firewall.applied_to);
  await Promise.all(
    [project.images, project.serverTypes, project.sshKeys].map((kind) => kind.read(nobody, ALL_ENTRIES)),
  );

  await Promise.all([firewalls.delete(firewall.id), loadBalancers.delete(id), servers.delete(server.id)]);
  await Promise.all([placementGroups.delete(group.id), networks.delete(network.id)]);
  expect(vSwitch.cloudNetworks).toEqual([]);
});

(hasDescription ? test : test.skip)("requests and replies fit Hetzner's description of the API", async () => {
  await until('the other tests', () => simulators.some((cloud) => cloud.requests(/DELETE \/networks/).length > 0));
  expect(simulators.flatMap(({ violations }) => [...violations])).toEqual([]);
});
