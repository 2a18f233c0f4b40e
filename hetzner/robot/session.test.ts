import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { CredentialsRejected, NoAnswer, RateLimited } from '../errors.ts';
import { NO_WATCH } from '../inventory.ts';
import { MAX_REPLY_BYTES } from '../transport.ts';
import { RobotAccount } from './account.ts';
import { RobotBudget } from './budget.ts';
import { RobotClient } from './client.ts';
import { LoginGuard, LoginPostponed } from './login-guard.ts';
import { RobotSession } from './session.ts';
import { membershipOf } from './vswitch-members.ts';

const HOUR_MS = 3_600_000;
let clock: ManualClock;
beforeEach(() => {
  clock = new ManualClock();
});

const servers = [];
afterEach(() => {
  jest.restoreAllMocks();
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

const json = (status: number, body: unknown) => (response) => response.writeHead(status).end(JSON.stringify(body));
const failure = (status: number, code: string, rest = {}) =>
  json(status, { error: { status, code, message: '', ...rest } });
const UNAUTHORIZED = failure(401, 'UNAUTHORIZED');

/** A client whose every request gets the same answer. */
async function robotThatAnswers(first, hooks = {}, logins = new LoginGuard(clock)) {
  const answer = jest.fn(first);
  const server = createServer((_request, response) => answer(response)).listen(0, '127.0.0.1');
  servers.push(server);
  await once(server, 'listening');
  const endpoint = { url: `http://127.0.0.1:${server.address().port}`, ...hooks };
  const session = new RobotSession(
    endpoint,
    { user: 'user', password: 'sesame' },
    new RobotBudget(300_000, clock),
    logins,
    clock,
  );
  return { answer, endpoint, session, client: new RobotClient(session) };
}

const tenAtOnce = (client: RobotClient) =>
  Promise.all(Array.from({ length: 10 }, () => client.listKeys().catch((error) => error)));

test('ten callers with a wrong password cause one failed login, one more when the latch is cleared, and then none for ten minutes', async () => {
  const { answer, session, client } = await robotThatAnswers(UNAUTHORIZED);
  for (const result of await tenAtOnce(client)) expect(result).toBeInstanceOf(CredentialsRejected);
  expect(answer).toHaveBeenCalledTimes(1);
  session.forgetRejection();
  await tenAtOnce(client);
  expect(answer).toHaveBeenCalledTimes(2);

  answer.mockImplementation(json(200, []));
  session.forgetRejection();
  for (const result of await tenAtOnce(client)) expect(result).toBeInstanceOf(LoginPostponed);
  await clock.advance(600_000);
  expect(await tenAtOnce(client)).toEqual(Array(10).fill([]));
});

test('five wrong logins at once fail twice between them, and a login that has worked goes on', async () => {
  const logins = new LoginGuard(clock);
  const working = await robotThatAnswers(json(200, []), {}, logins);
  await working.client.listKeys();
  const wrong = await Promise.all(Array.from({ length: 5 }, () => robotThatAnswers(UNAUTHORIZED, {}, logins)));
  await Promise.all(wrong.map(({ client }) => tenAtOnce(client)));

  expect(wrong.flatMap(({ answer }) => answer.mock.calls)).toHaveLength(2);
  expect(await tenAtOnce(working.client)).toEqual(Array(10).fill([]));
});

test('the power button is not pressed for a server that Robot does not call shut off', async () => {
  const { answer, client } = await robotThatAnswers(
    json(200, { reset: { type: ['power'], operating_status: 'running' } }),
  );
  expect(await client.switchOn(1, async () => {})).toBe(false);
  expect(answer).toHaveBeenCalledTimes(1);
});

test('a password that changes under load meets fewer requests than the three that lock the caller out', async () => {
  const { answer, client } = await robotThatAnswers(json(200, []));
  await client.listKeys();
  answer.mockClear().mockImplementation(UNAUTHORIZED);
  await tenAtOnce(client);
  expect(answer.mock.calls.length).toBeLessThan(3);
});

test("Robot's rate limit pauses listing and reading servers, which share an allowance, and nothing else", async () => {
  const { answer, client } = await robotThatAnswers(failure(403, 'RATE_LIMIT_EXCEEDED'));
  await expect(client.listServers()).rejects.toBeInstanceOf(RateLimited);
  answer.mockImplementation(json(200, []));
  await expect(client.getServer(1)).rejects.toBeInstanceOf(RateLimited);
  expect(await client.listKeys()).toEqual([]);
  expect(answer).toHaveBeenCalledTimes(2);
});

test('the budget slows polls after a quarter of an allowance, refuses past all of it, and refills in an hour', async () => {
  const budget = new RobotBudget(0, clock);
  const spend = (times: number) => Array.from({ length: times }, () => budget.spend('GET /server'));
  spend(49);
  expect(budget.paceMs('GET /server')).toBe(500);
  spend(1);
  expect(budget.paceMs('GET /server')).toBe(36_000);
  spend(150);
  expect(() => spend(1)).toThrow(expect.objectContaining({ retryAfterMs: HOUR_MS }));
  await clock.advance(HOUR_MS);
  expect(budget.remaining()).toContainEqual(['GET /server', 200]);
});

test('a failover, and then a reset, go before the calls that were waiting already', async () => {
  const paths = [];
  const onReply = ({ path }) => paths.push(path.split('/')[1]);
  const { client } = await robotThatAnswers(json(200, []), { onReply });
  const calls = Array.from({ length: 39 }, () => client.listKeys());
  await Promise.allSettled([...calls, client.reset(1, 'hw'), client.routeFailoverIP('192.0.2.1', '192.0.2.2')]);
  expect(paths.slice(0, 5)).toEqual(expect.arrayContaining(['failover', 'reset']));
});

test("resets during Robot's maintenance are known to have had no effect, and use up no allowance", async () => {
  const { endpoint, answer } = await robotThatAnswers(failure(503, 'MAINTENANCE'));
  const budget = new RobotBudget(0, clock);
  const client = new RobotClient(
    new RobotSession(endpoint, { user: 'user', password: 'sesame' }, budget, new LoginGuard(clock), clock),
  );
  for (let count = 0; count < 4; count++)
    await expect(client.reset(1, 'hw')).rejects.toMatchObject({ hadNoEffect: true });
  expect(budget.remaining()).toContainEqual(['POST /reset', 50]);

  answer.mockImplementation(failure(500, 'RESET_FAILED'));
  for (let count = 0; count < 3; count++)
    await expect(client.reset(2, 'hw')).rejects.toMatchObject({ hadNoEffect: false });
  // This one is held back, and so not sent.
  await expect(client.reset(2, 'hw')).rejects.toMatchObject({ hadNoEffect: true });
  expect(budget.remaining()).toContainEqual(['POST /reset', 47]);
});

const huge = `[${' '.repeat(MAX_REPLY_BYTES)}]`;

test.each([
  ['HTML', (response) => response.end('<html>Maintenance</html>')],
  ['an empty body', (response) => response.end()],
  ['another shape', json(200, [{ server: { server_number: 'one' } }])],
  ['a 404 that names no error', (response) => response.writeHead(404).end('Not Found')],
  ['a 503 that says not found', failure(503, 'SERVER_NOT_FOUND')],
  ['a redirect', (response) => response.writeHead(302, { Location: '/elsewhere' }).end()],
  ['a cut connection', (response) => response.destroy()],
  ['half a body', (response) => response.writeHead(200, { 'Content-Length': 9 }).write('[]', () => response.destroy())],
  ['an oversized body', (response) => response.end(huge)],
  [
    'a body that inflates past the limit',
    (response) => response.writeHead(200, { 'Content-Encoding': 'gzip' }).end(gzipSync(huge)),
  ],
])('%s is no answer, never an empty list, and the error holds no credential', async (_what, reply) => {
  const { answer, client } = await robotThatAnswers(reply);
  const error = await client.listServers().catch((error) => error);
  expect(error).toBeInstanceOf(NoAnswer);
  expect(JSON.stringify([error, error.stack, error.cause])).not.toMatch(/sesame|Basic/);
  expect(answer).toHaveBeenCalledTimes(1);
});

test.each(['NOT_FOUND', 'SERVER_NOT_FOUND', 'BOOT_NOT_AVAILABLE'])(
  '%s for the last rescue boot means none yet',
  async (code) => {
    const { client } = await robotThatAnswers(failure(404, code));
    expect(await client.lastRescue(1001)).toBeUndefined();
  },
);

test("a refusal keeps Robot's code and names the parameter", async () => {
  const { client } = await robotThatAnswers(failure(400, 'INVALID_INPUT', { missing: null, invalid: ['vlan'] }));
  await expect(client.createVSwitch('a', 1)).rejects.toMatchObject({
    code: 'INVALID_INPUT',
    message: expect.stringContaining('vlan'),
  });
});

test('a process that may no longer act sends no write', async () => {
  const beforeWrite = () => {
    throw new Error('not the leader');
  };
  const { answer, client } = await robotThatAnswers(json(200, {}), { beforeWrite });
  await expect(client.reset(1, 'hw')).rejects.toThrow('not the leader');
  expect(answer).not.toHaveBeenCalled();
});

const SERVER = {
  server_number: 1,
  server_name: 'a',
  server_ip: '203.0.113.1',
  product: 'AX42',
  dc: 'FSN1-DC7',
  status: 'ready',
  cancelled: false,
};

test.each([
  ['no name or product', { server_name: null, product: undefined, dc: null }, [1, 2]],
  ['a subnet with no mask', { subnet: [{ ip: '2001:db8::' }] }, [1, 2]],
  ['an address that is no text', { server_ip: 7 }, [1]],
  ['no number', { server_number: null }, [1]],
])('a listed server with %s spoils no other', async (_what, fields, numbers) => {
  const list = [{ server: SERVER }, { server: { ...SERVER, server_number: 2, ...fields } }, null];
  const { client } = await robotThatAnswers(json(200, list));
  expect((await client.listServers()).map(({ server_number }) => server_number)).toEqual(numbers);
});

test('an odd key spoils no other', async () => {
  const { client } = await robotThatAnswers(json(200, [{ key: { name: null, fingerprint: 'aa' } }, { key: {} }]));
  expect(await client.listKeys()).toEqual([{ name: '', fingerprint: 'aa' }]);
});

test('an odd vSwitch spoils only the search for its own name', async () => {
  const ours = { id: 1, name: 'ours', vlan: 4000, cancelled: false };
  const { client } = await robotThatAnswers(json(200, [ours, { id: 2, name: 'odd', vlan: null }, null]));
  expect(await client.findVSwitches('ours')).toEqual([ours]);
  await expect(client.findVSwitches('odd')).rejects.toBeInstanceOf(NoAnswer);
});

test('an odd member spoils no other, and while it is there no server counts as absent', async () => {
  const server = [{ server_number: 1, status: 'ready' }, { server_number: 2, status: null }, { server_number: null }];
  const reply = { id: 1, name: 'a', vlan: 4000, cancelled: false, server, subnet: null };
  const vSwitch = await (await robotThatAnswers(json(200, reply))).client.getVSwitch(1);
  expect([1, 2, 3].map((number) => membershipOf(vSwitch, number))).toEqual(['ready', 'unknown', 'unknown']);
  expect(vSwitch).toMatchObject({ subnet: [], cloud_network: [] });
});

const DIGEST = 'a'.repeat(43);
test.each([
  [[{ key: { fingerprint: DIGEST } }], [DIGEST]],
  [[`SHA256:${DIGEST}=`], [DIGEST]],
  [[{ type: 'RSA' }], ['{"type":"RSA"}']],
  [null, []],
])('the rescue host keys %j are read, and an odd one still counts as reported', async (host_key, hostKeys) => {
  const { client } = await robotThatAnswers(json(200, { rescue: { host_key, authorized_key: ['aa'] } }));
  expect((await client.lastRescue(1))?.hostKeys).toEqual(hostKeys);
});

test('a write whose reply we do not need succeeds with any', async () => {
  const { client } = await robotThatAnswers((response) => response.end());
  const writes = [client.armRescue(1, 'aa'), client.disarmRescue(1), client.addKey('a', 'ssh-ed25519 AAAA')];
  expect(await Promise.all(writes)).toEqual([undefined, undefined, undefined]);
});

test('a reset that fails for an hour, asked for every second, spends 8 of the 50', async () => {
  // With no jitter.
  jest.spyOn(Math, 'random').mockReturnValue(0);
  const { answer, client } = await robotThatAnswers(failure(500, 'RESET_FAILED'));
  for (let second = 0; second < 3600; second++) {
    await expect(client.reset(1, 'hw')).rejects.toBeInstanceOf(Error);
    await clock.advance(1000);
  }
  expect(answer).toHaveBeenCalledTimes(8);
});

test('two failover switches that take long hold up no other request', async () => {
  const { answer, client } = await robotThatAnswers(json(200, []));
  await client.listKeys();
  const switching = [];
  answer.mockImplementation((response) =>
    response.req.method === 'POST' ? switching.push(response) : json(200, [])(response),
  );
  const switches = ['203.0.113.200', '203.0.113.201'].map((ip) => client.routeFailoverIP(ip, '203.0.113.10'));
  const keys = client.listKeys();
  while (switching.length < 2) await clock.advance(0);
  await clock.advance(3000);
  expect(await keys).toEqual([]);

  for (const response of switching) json(200, { failover: { ip: '', active_server_ip: '203.0.113.10' } })(response);
  expect(await Promise.all(switches)).toMatchObject([{ routedTo: '203.0.113.10' }, { routedTo: '203.0.113.10' }]);
});

test('a failover reply that leaves out where the address is routed is not read as unrouted', async () => {
  const { client } = await robotThatAnswers(json(200, { failover: { ip: '203.0.113.200' } }));
  await expect(client.getFailoverIP('203.0.113.200')).rejects.toBeInstanceOf(NoAnswer);
});

test('a failover address that the account lacks costs one direct read for each listing', async () => {
  const { answer, endpoint } = await robotThatAnswers(failure(404, 'NOT_FOUND'));
  const options = { clock, endpoint, syncPeriodMs: HOUR_MS, rateLimitPauseMs: 0 };
  const account = new RobotAccount({ user: 'user', password: 'sesame' }, options);
  const ip = '203.0.113.200';
  for (let listing = 0; listing < 2; listing++) {
    await clock.advance(1000);
    await account.failoverIPs.get(NO_WATCH, ip, { notBefore: clock.now() });
    for (let ask = 0; ask < 3; ask++) expect(await account.confirmFailoverIPAbsence(ip)).toBeUndefined();
  }
  const paths = answer.mock.calls.map(([{ req }]) => req.url);
  expect(paths).toEqual(['/failover', `/failover/${ip}`, '/failover', `/failover/${ip}`]);
});
