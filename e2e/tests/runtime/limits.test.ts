import { once } from 'node:events';
import { createServer } from 'node:https';
import { Readable } from 'node:stream';
import { expect, test } from '@jest/globals';
import { LimitExceeded, MIB, WORKLOAD_LIMITS } from '../../../operator/limits.ts';
import { Store } from '../../../operator/store.ts';
import { until } from '../../harness/until.ts';
import { addWidget, recordingLog, useWorkshop, Widget } from './widgets.ts';

// The real limits, scaled down. e2e/tests/cloud-provider/limits.test.ts has them as they are.
const workshop = useWorkshop();

const connect = (limits, changes) => workshop.connect({ limits: { ...WORKLOAD_LIMITS, ...limits }, ...changes });
const filler = (bytes) => ({ filler: 'x'.repeat(bytes) });
const namesIn = (cache) =>
  cache
    .list()
    .map(({ metadata }) => metadata.name)
    .sort();

/** A cache that has the widget `old`. `gone` gets what it takes for deleted. */
async function cacheWith(caching, limits = {}) {
  const kube = await workshop.addNamespace();
  await addWidget(kube, 'old', { author: 'modest' });
  const store = new Store(await connect(limits), recordingLog().log, kube.namespace);
  workshop.sandbox.onStop(() => store.close());
  const cache = store.cache({ ...Widget, caching });
  await cache.synced;
  const gone = [];
  cache.onChange((_key, before, after) => after || gone.push(before.metadata.name));
  return { kube, store, cache, gone };
}

test.concurrent('a list that is larger than a reply may be is read in smaller pages', async () => {
  const kube = await workshop.addNamespace();
  await Promise.all(Array.from({ length: 20 }, (_, index) => addWidget(kube, `large-${index}`, filler(100_000))));
  const client = await connect({ replyBytes: MIB / 4 });
  expect(await client.list(Widget, { namespace: kube.namespace })).toHaveLength(20);
});

test.concurrent.each([
  ['one piece', { replyBytes: MIB / 4 }],
  ['at once', { unfinishedBytes: MIB / 4 }],
])('an object past the limit for %s is refused in a watch, a list and a read', async (cause, limits) => {
  const { kube, store, cache, gone } = await cacheWith({}, limits);
  const { metadata } = await addWidget(kube, 'huge', filler(MIB / 2));

  expect(await until('the failure', () => cache.failure)).toBeInstanceOf(LimitExceeded);
  await expect(store.client.list(Widget, metadata)).rejects.toThrow(cause);
  await expect(store.client.get(Widget, metadata)).rejects.toThrow(cause);

  await kube.delete(Widget, 'huge');
  await until('the recovery', () => !cache.failure);
  expect([namesIn(cache), gone]).toEqual([['old'], []]);
});

test.concurrent('an error that is too long to read keeps its status, and does not mean "gone"', async () => {
  const client = await connect({ errorBytes: 10 });
  await expect(client.get(Widget, { namespace: 'default', name: 'absent' })).rejects.toMatchObject({ code: 404 });
});

test.concurrent('a list is given up at its deadline', async () => {
  await expect((await connect({ listMs: 0 })).list(Widget)).rejects.toThrow('to list its widgets');
});

test.concurrent.each([
  ['objects', { objects: 2, bytes: MIB }],
  ['bytes', { objects: 100, bytes: MIB / 8 }],
])('a cache with too many %s fails as a whole, and takes nothing for deleted', async (_what, capacity) => {
  const { kube, store, cache, gone } = await cacheWith({ capacity });
  for (const name of ['first', 'second']) await addWidget(kube, name, filler(100_000));

  expect((await until('the failure', () => cache.failure)).message).toContain('has more widgets than the limit');
  const restarted = store.cache({ ...Widget, caching: { capacity } });
  expect(await until('the failure of a list', () => restarted.failure)).toBeInstanceOf(LimitExceeded);
  expect(restarted.isSynced).toBe(false);

  await kube.delete(Widget, 'second');
  await until('the recovery', () => !cache.failure && restarted.isSynced);
  expect([namesIn(cache), namesIn(restarted), gone]).toEqual([['first', 'old'], ['first', 'old'], []]);
});

test.concurrent("a cache that may make room leaves out a flood's oldest objects, until there is room again", async () => {
  const caching = { watchSeconds: 2, capacity: { objects: 4, bytes: MIB, authorOf: ({ spec }) => spec.author } };
  const { kube, store, cache } = await cacheWith(caching);
  for (const name of ['a', 'b', 'c', 'd', 'e']) await addWidget(kube, name, { author: 'greedy' });

  await until('the last one', () => namesIn(cache).includes('e'));
  const restarted = store.cache({ ...Widget, caching });
  await restarted.synced;
  for (const each of [cache, restarted]) {
    expect(namesIn(each)).toEqual(['c', 'd', 'e', 'old']);
    expect(each.overflow.message).toContain('the oldest of greedy');
  }

  for (const name of ['c', 'd', 'e']) await kube.delete(Widget, name);
  await until('a new list', () => !cache.overflow);
  expect(namesIn(cache)).toEqual(['a', 'b', 'old']);
});

test.concurrent('a change wakes only those who read the part that has changed', async () => {
  const { kube, cache } = await cacheWith({ wakesOn: ({ spec }) => spec.size });
  const key = `${kube.namespace}/old`;
  const woken = [];
  cache.changesTo(key)(() => woken.push('reader'));
  cache.changesTo(key, (widget) => widget.spec.colour)(() => woken.push('colour'));

  for (const spec of [{ weight: 1 }, { colour: 'red' }, { size: 2 }]) await kube.patch(Widget, 'old', { spec });
  await until('the last change', () => cache.get(key).spec.size);
  expect(woken).toEqual(['colour', 'reader']);
});

async function serverThat(answer) {
  const { address } = workshop.sandbox.surroundings;
  const identity = await workshop.plane.authority.issue('CN=broken', [address]);
  const server = createServer(identity, (_request, response) => answer(response));
  await once(server.listen(0, address), 'listening');
  workshop.sandbox.onStop(() => server.close().closeAllConnections());
  return `https://${address}:${server.address().port}`;
}

/** What no real API server does: a reply with no end. */
function endlessServer(status, chunk) {
  return serverThat((response) => {
    response.writeHead(status).flushHeaders();
    new Readable({
      read() {
        if (chunk) this.push(chunk);
      },
    }).pipe(response);
  });
}

test.concurrent.each([
  [200, 'in one piece'],
  [500, 'answered 500'],
])('an endless reply with the status %d is cut off', async (status, cause) => {
  const client = await connect({ replyBytes: MIB }, { server: await endlessServer(status, 'x'.repeat(4096)) });
  const from = { resourceVersion: '1', timeoutSeconds: 60 };
  await expect(client.list(Widget)).rejects.toThrow(cause);
  await expect(client.watch(Widget, {}, from, new AbortController().signal).next()).rejects.toThrow(cause);
});

const LONG_TEXT = 'x'.repeat(100_000);

test.concurrent.each([
  ['text', { code: 500, message: LONG_TEXT, reason: LONG_TEXT }],
  ['lists', { code: [LONG_TEXT], message: [LONG_TEXT] }],
])('of an error in a watch that is made of long %s, little is kept', async (_what, object) => {
  const client = await connect(
    {},
    { server: await endlessServer(200, `${JSON.stringify({ type: 'ERROR', object })}\n`) },
  );
  const events = client.watch(Widget, {}, { resourceVersion: '1', timeoutSeconds: 60 }, new AbortController().signal);
  const error = await events.next().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(Error);
  expect(JSON.stringify([error, error.message]).length).toBeLessThan(3000);
});

test.concurrent('an error whose fields are not text keeps only its status', async () => {
  const body = JSON.stringify({ code: 200, reason: ['NotFound'], message: { toString: 1 } });
  const client = await connect({}, { server: await serverThat((response) => response.writeHead(404).end(body)) });
  await expect(client.get(Widget, { namespace: 'default', name: 'any' })).rejects.toMatchObject({
    code: 404,
    reason: undefined,
    message: 'the API server answered 404',
  });
});

test.concurrent('a reply that stops halfway is given up', async () => {
  const client = await connect({}, { server: await endlessServer(200), timeoutMs: 500 });
  await expect(client.list(Widget)).rejects.toThrow('it timed out');
});
