import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { expect, jest, test } from '@jest/globals';
import type { KubeClient } from '../../../operator/client.ts';
import { LeaderElection, Lease } from '../../../operator/lease.ts';
import { Store } from '../../../operator/store.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { until } from '../../harness/until.ts';
import { addWidget, recordingLog, useWorkshop, Widget } from './widgets.ts';

const workshop = useWorkshop();

/** A cache of three widgets. `changeAll` edits one, deletes one and adds one. */
async function setUp(client: KubeClient, watchSeconds?: number) {
  const kube = await workshop.addNamespace();
  for (const name of ['same', 'edited', 'deleted']) await addWidget(kube, name);
  const { log, lines } = recordingLog();
  const store = new Store(client, log, kube.namespace);
  workshop.sandbox.onStop(() => store.close());
  const resource = { ...Widget, caching: { watchSeconds } };
  const cache = store.cache(resource);
  await cache.synced;
  const changed: string[] = [];
  cache.onChange((key) => changed.push(key.split('/')[1]));

  const changeAll = async () => {
    await kube.patch(Widget, 'edited', { spec: { size: 2 } });
    await kube.delete(Widget, 'deleted');
    await addWidget(kube, 'added');
  };
  const expectCaughtUp = async () => {
    await until('the cache', () => changed.includes('added') && !cache.failure);
    const specs = Object.fromEntries(cache.list().map(({ metadata, spec }) => [metadata.name, spec]));
    expect(specs).toEqual({ same: {}, edited: { size: 2 }, added: {} });
    expect(changed.sort()).toEqual(['added', 'deleted', 'edited']);
  };
  return { kube, store, resource, cache, lines, changeAll, expectCaughtUp };
}

/** A client whose next requests can be held back before they are sent. */
async function holdableClient() {
  const state = { held: undefined as Promise<undefined> | undefined, isWaiting: false, release: () => {} };
  const authorization = async () => {
    state.isWaiting = state.held !== undefined;
    return state.held;
  };
  const hold = () => {
    state.held = new Promise((resolve) => (state.release = () => resolve(undefined)));
  };
  return { client: await workshop.connect({ authorization }), state, hold };
}

/** A way to the API server that can lose the packets of its open connections, as a NAT gateway does. */
async function lossyRoute() {
  const { hostname, port } = new URL(workshop.plane.url);
  const sockets: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(Number(port), hostname);
    sockets.push(...[near, far].map((socket) => socket.on('error', () => {})));
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, hostname), 'listening');
  workshop.sandbox.onStop(() => server.close() && sockets.map((socket) => socket.destroy()));
  return {
    server: `https://${hostname}:${server.address().port}`,
    goSilent: () => sockets.map((socket) => socket.unpipe()),
  };
}

test.concurrent('a cache catches up after all of its connections have gone silent', async () => {
  const { server, goSilent } = await lossyRoute();
  const client = await workshop.connect({ server });
  const { lines, changeAll, expectCaughtUp } = await setUp(client, 3);
  // Enough idle connections that trying each in turn would outlast the test.
  await Promise.all(Array.from({ length: 10 }, () => client.list(Widget)));

  goSilent();
  await changeAll();
  await expectCaughtUp();
  expect(lines.join()).toContain('went silent');
});

test.concurrent('a write is read at once, and the watch that lags behind it never undoes it', async () => {
  const { kube, store, resource, cache } = await setUp(await workshop.connect());
  const seen: unknown[] = [];
  cache.onChange((_key, _before, after) => seen.push(after?.spec.size));
  const read = () => cache.get(`${kube.namespace}/edited`);
  const stale = read();

  for (let size = 0; size < 20; size++) {
    await store.update(resource, read(), (draft) => void (draft.spec.size = size));
    expect(read().spec.size).toBe(size);
  }
  await expect(store.update(resource, stale, (draft) => void (draft.spec.size = -1))).rejects.toMatchObject({
    code: 409,
  });
  await kube.delete(Widget, 'edited');
  await until('the deletion', () => !read());
  expect(seen).toEqual([...Array(20).keys(), undefined]);
});

test.concurrent('a cache holds a list of more than one page', async () => {
  const kube = await workshop.addNamespace();
  await Promise.all(Array.from({ length: 501 }, (_, index) => addWidget(kube, `widget-${index}`)));
  const store = new Store(await workshop.connect(), recordingLog().log, kube.namespace);
  await store.cache(Widget).synced;
  expect(store.cache(Widget).list()).toHaveLength(501);
  store.close();
});

async function leaderIn(kube: Kube, client: KubeClient, renewDeadlineMs: number) {
  const times = { durationMs: 2 * renewDeadlineMs, renewDeadlineMs, retryMs: 100 };
  const election = new LeaderElection(client, { namespace: kube.namespace, name: 'lease' }, recordingLog().log, times);
  const onLost = jest.fn();
  await election.acquire(new AbortController().signal, onLost);
  return { election, onLost };
}

test.concurrent('a leader that is cut off stops before another takes over', async () => {
  const kube = await workshop.addNamespace();
  const { client, state, hold } = await holdableClient();
  const first = await leaderIn(kube, client, 2000);
  hold();
  const second = await leaderIn(kube, await workshop.connect(), 60_000);
  expect(first.onLost).toHaveBeenCalled();
  expect([first.election.isLeader, second.election.isLeader]).toEqual([false, true]);

  state.release();
  await first.election.resign();
  expect((await kube.get(Lease, 'lease')).spec.holderIdentity).not.toBe('');
  await second.election.resign();
});

test.concurrent('a leader that finds its Lease in other hands stops at once', async () => {
  const kube = await workshop.addNamespace();
  const { election, onLost } = await leaderIn(kube, await workshop.connect(), 600_000);
  await kube.patch(Lease, 'lease', { spec: { holderIdentity: 'another' } });
  await until('the loss', () => onLost.mock.calls.length);
  await election.resign();
});

test('a cache lists again, with no alarm, when its version has been compacted away (410)', async () => {
  const { client, state, hold } = await holdableClient();
  const { kube, lines, changeAll, expectCaughtUp } = await setUp(client, 12);
  const pages = jest.spyOn(client, 'pages');
  hold();
  await until('the next watch', () => state.isWaiting);

  await changeAll();
  const revision = (await kube.get(Widget, 'added')).metadata.resourceVersion;
  await fetch(`${workshop.plane.etcdUrl}/v3/kv/compaction`, { method: 'POST', body: JSON.stringify({ revision }) });
  state.release();
  await expectCaughtUp();
  expect(pages).toHaveBeenCalledTimes(1);
  expect(lines).toEqual([]);
});

test('a cache keeps its objects while the API server is down, and then learns what it missed', async () => {
  const { client, state, hold } = await holdableClient();
  const { kube, cache, changeAll, expectCaughtUp } = await setUp(client);
  await workshop.plane.apiServer.stop();
  await until('the failure', () => cache.failure);
  expect(cache.list()).toHaveLength(3);

  hold();
  await workshop.plane.startApiServer();
  await until('Widgets', () => kube.list(Widget));
  await changeAll();
  state.release();
  await expectCaughtUp();
});
