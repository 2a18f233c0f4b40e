import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { CreateHistory } from '../../../controllers/cloud-machine/create-history.ts';
import { explain } from '../../../domain/failures/explain.ts';
import { WriteBackoff } from '../../../domain/failures/write-backoff.ts';
import { ALL_ENTRIES } from '../../../hetzner/inventory.ts';
import { NotReady } from '../../../operator/outcomes.ts';
import { callOf, documentedErrors } from '../../harness/cloud/error-codes.ts';
import { hasDescription, introduction, operationOf } from '../../harness/cloud/openapi.ts';
import { SYNC_PERIOD_MS, Worlds, WRITES } from './calls.ts';

// Every call with every error that Hetzner documents for it, through the client and what judges its failures.
// failures.test.ts shows, for each call, that the controller goes this way.

const LATER_MS = 10 * 60_000;
/** Long enough for a client to forget the last code. */
const MUCH_LATER_MS = 2 * 3_600_000;
const worlds = new Worlds();
beforeAll(() => worlds.start());
afterAll(() => worlds.stop());

const nobody = { watch: () => {}, requeueAfter: () => {} };
const KINDS = {
  servers: 'server',
  networks: 'net',
  loadBalancers: 'lb',
  firewalls: 'wall',
  placementGroups: 'group',
  certificates: 'certificate',
  volumes: 'volume',
};
const READS = [
  ...[...Object.keys(KINDS), 'sshKeys', 'images', 'serverTypes'].map((kind) => ({
    command: `list ${kind}`,
    send: (project) => project[kind].read(nobody, ALL_ENTRIES, { notBefore: project[kind].readAt + 1 }),
  })),
  ...Object.entries(KINDS).flatMap(([kind, name]) => [
    { command: `search ${kind}`, send: (project) => project[kind].search({ name }) },
    { command: `read ${kind}`, send: (project, id) => project[kind].reread(id(name)) },
  ]),
  { command: 'read an action', send: ({ actions }) => actions.read(1) },
  { command: "read a server's actions", send: ({ actions }, id) => actions.creationOf(id('server')) },
  { command: 'poll actions', send: ({ session }) => session.request('GET', '/actions', {}, { id: [1] }) },
];

/** The first request that a call makes. */
async function callMadeBy({ send }, { cloud, project, id }) {
  const stop = cloud.intercept(() => documentedErrors('').get('forbidden'));
  await send(project, id).catch(() => {});
  stop();
  return callOf(cloud.log[0]);
}

/** What the object reports after ten minutes of `code`. */
async function outcomeOf(world, call, { send }, code) {
  const { cloud, project, id, clock } = world;
  const [backoff, creates] = [new WriteBackoff(clock, SYNC_PERIOD_MS), new CreateHistory(clock, SYNC_PERIOD_MS)];
  const attempt = () => {
    if (call === 'POST /servers') {
      return send(project, id).catch((error) => Promise.reject(explain(error) ?? creates.noteFailure(error)));
    }
    // A reboot for a remediation and a shutdown are not repeated after a pause, and neither is a read.
    if (/^GET|reset$|shutdown$/.test(call)) return send(project, id);
    const effect = /^POST \/\w+$/.test(call) ? 'creates' : undefined;
    return backoff.attempt(nobody, { what: call, effect }, () => send(project, id));
  };
  const stop = cloud.failCall(call, code);
  world.skippedMs += MUCH_LATER_MS;
  project.session.forgetRejection();
  await attempt().catch(() => {});
  world.skippedMs += LATER_MS;
  return attempt()
    .then(() => 'done', reportOf)
    .finally(stop);
}

function expectedOf(call, code) {
  if (code === 'not_found' && /^(GET|DELETE) .*\{id\}$/.test(call)) return /^done$/;
  if (code === 'rate_limit_exceeded') return /^Waiting RateLimitExceeded/;
  return new RegExp(`^Stalled .*${code === 'unauthorized' ? 'token' : code}`);
}

function reportOf(error) {
  const known = error instanceof NotReady ? error : explain(error);
  return known ? `${known.constructor.name} ${known.reason}: ${known.message}` : `Retrying: ${error.message}`;
}

test.each([...WRITES, ...READS])('no error of "$command" is retried for ever with no reason', async (row) => {
  const world = worlds.add();
  const call = await callMadeBy(row, world);
  for (const code of documentedErrors(call).keys()) {
    expect([code, await outcomeOf(world, call, row, code)]).toEqual([
      code,
      expect.stringMatching(expectedOf(call, code)),
    ]);
  }
});

(hasDescription ? test : test.skip)("the simulator's errors are those of Hetzner's description", async () => {
  const codesIn = (text = '') =>
    [...text.matchAll(/^\| `(\d+)` +\| `(\w+)`/gm)].map(([, status, code]) => `${status} ${code}`);
  for (const row of [...WRITES, ...READS]) {
    const call = await callMadeBy(row, worlds.add());
    const simulated = [...documentedErrors(call)].map(([code, { status }]) => `${status} ${code}`);
    const described = [...codesIn(introduction()), ...codesIn(operationOf(call).description)];
    expect([call, simulated.sort()]).toEqual([call, described.sort()]);
  }
});
