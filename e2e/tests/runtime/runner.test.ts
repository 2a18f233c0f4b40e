import { expect, jest, test } from '@jest/globals';
import { conditionOf } from '../../../operator/conditions.ts';
import { Event, EventRecorder } from '../../../operator/events.ts';
import { EVERYTHING } from '../../../operator/indexes.ts';
import { Stalled, Waiting } from '../../../operator/outcomes.ts';
import { BLOCK_MOVE_ANNOTATION } from '../../../operator/scope.ts';
import { until } from '../../harness/until.ts';
import { barrier, run } from './controllers.ts';
import { addWidget, recordingLog, useWorkshop, Widget } from './widgets.ts';

const workshop = useWorkshop();

test.concurrent('conditions follow the generation, a stall gives one Event, and a reconcile that changes nothing writes nothing', async () => {
  const reconcile = jest.fn(async (scope) => {
    scope.get(Widget, 'other');
    await scope.step('Sized', () => {
      if (!scope.object.spec.size) throw new Stalled('NoSize', 'Set spec.size');
    });
  });
  const { kube, store } = await run(workshop, { conditions: ['Sized'], reconcile });
  const reconciles = () => reconcile.mock.calls.filter(([scope]) => scope.object.metadata.name === 'widget').length;
  const patch = jest.spyOn(store.client, 'patch');
  await addWidget(kube, 'widget');
  expect(await kube.untilReason(Widget, 'widget', 'NoSize')).toMatchObject({
    status: 'False',
    message: 'Set spec.size',
  });
  await kube.untilEvent('NoSize');

  await addWidget(kube, 'other', { size: 1 });
  await kube.untilReady(Widget, 'other');
  await until('another reconcile', () => reconciles() > 1);
  await kube.patch(Widget, 'widget', { spec: { size: 1 } });
  const { status } = await kube.untilReady(Widget, 'widget');
  expect(status.conditions.map(({ type, observedGeneration }) => `${type} ${observedGeneration}`)).toEqual([
    'Ready 2',
    'Paused 2',
    'Sized 2',
  ]);
  expect(patch.mock.calls.filter(([, { name }]) => name === 'widget')).toHaveLength(2);
  expect(await kube.events('NoSize')).toHaveLength(1);
});

test.concurrent('a repeated Event is counted in one object, and a flood is cut off without hiding other reasons', async () => {
  const { kube, store } = await run(workshop, { reconcile: async () => {} });
  await addWidget(kube, 'widget');
  const [widget, events] = [
    await kube.get(Widget, 'widget'),
    new EventRecorder(store.client, 'test', recordingLog().log),
  ];
  const send = async (reason: string, messages: string[]) => {
    for (const message of messages) events.send(widget, { type: 'Warning', reason, message });
    await events.flush();
    return (await kube.list(Event)).filter((event) => event.reason === reason);
  };
  const repeated = await send('Repeated', ['same', 'same', 'same']);
  expect(repeated).toMatchObject([{ count: 3 }]);
  // As when it has expired.
  await kube.delete(Event, repeated[0].metadata.name);
  expect(await send('Repeated', ['same'])).toMatchObject([{ count: 4 }]);
  expect(
    await send(
      'Flood',
      Array.from({ length: 40 }, (_, index) => `message ${index}`),
    ),
  ).toHaveLength(25);
  expect(await send('Rare', ['news'])).toHaveLength(1);
});

test.concurrent("CAPH's conditions go at the first reconcile", async () => {
  const { kube } = await run(workshop, { reconcile: async () => {} });
  await addWidget(kube, 'widget');
  const conditions = [{ type: 'HetznerAPIReachable', status: 'True' }];
  await kube.patch(Widget, 'widget', { status: { conditions, v1beta2: { conditions } } }, 'status');
  const { status } = await kube.untilReady(Widget, 'widget');
  expect([Object.keys(status), status.conditions.map(({ type }) => type)]).toEqual([
    ['conditions', 'observedGeneration'],
    ['Ready', 'Paused'],
  ]);
});

test.concurrent('an error is reported and retried, and holds up no other object', async () => {
  let isBroken = true;
  const reconcile = async ({ object }) => {
    if (isBroken && object.metadata.name === 'broken') throw new Error('it broke');
  };
  const { kube } = await run(workshop, { concurrency: 1, reconcile });
  await addWidget(kube, 'broken');
  expect((await kube.untilReason(Widget, 'broken', 'Retrying')).message).toBe('it broke');
  await addWidget(kube, 'sound');
  await kube.untilReady(Widget, 'sound');
  isBroken = false;
  await kube.untilReady(Widget, 'broken');
});

test.concurrent('a 404 that does not pass is reported in the end', async () => {
  const { kube } = await run(workshop, {
    reconcile: async ({ runtime }) => runtime.store.client.patch(Widget, { namespace: 'default', name: 'absent' }, {}),
  });
  await addWidget(kube, 'widget');
  expect((await kube.untilReason(Widget, 'widget', 'Retrying')).message).toContain('absent');
});

test.concurrent('a filter that throws on one object fails its own reconcile, and not the cache', async () => {
  const reconcile = async (scope) =>
    scope.object.spec.lists && scope.list(Widget, EVERYTHING, ({ spec }) => spec.name.length > 0);
  const { kube, store } = await run(workshop, { reconcile });
  await addWidget(kube, 'reader', { lists: true, name: 'a' });
  await kube.untilReady(Widget, 'reader');
  await addWidget(kube, 'nameless');
  await kube.untilReason(Widget, 'reader', 'Retrying');
  await kube.untilReady(Widget, 'nameless');
  expect(store.cache(Widget).failure).toBeUndefined();
});

test.concurrent('a paused object is not finalized; then both spellings of our finalizer go, and no other', async () => {
  const finalize = jest.fn(async () => {});
  const { kube } = await run(workshop, {
    finalizers: ['a.io/new', 'a.io/old'],
    reconcile: (scope) => scope.addFinalizer(),
    finalize,
  });
  await addWidget(kube, 'widget');
  await kube.untilReady(Widget, 'widget');
  await kube.patch(Widget, 'widget', {
    spec: { paused: true },
    metadata: { finalizers: ['a.io/new', 'a.io/old', 'b.io/other'] },
  });
  await kube.delete(Widget, 'widget');
  await kube.untilReason(Widget, 'widget', 'Paused', 'Paused');
  expect(finalize).not.toHaveBeenCalled();

  await kube.patch(Widget, 'widget', { spec: { paused: false } });
  const { metadata } = await kube.until(Widget, 'widget', ({ metadata }) => metadata.finalizers.length < 3);
  expect(metadata.finalizers).toEqual(['b.io/other']);
});

test.concurrent('a pause in mid-reconcile stops the next outside write, and a move is blocked until then', async () => {
  const [between, secondWrite] = [barrier(), jest.fn()];
  const reconcile = async (scope) => {
    await scope.beforeOutsideWrite();
    await between.reached();
    await scope.beforeOutsideWrite();
    secondWrite();
  };
  const { kube, store } = await run(workshop, { reconcile });
  await addWidget(kube, 'widget');
  await between.untilReached();
  const { metadata } = await kube.patch(Widget, 'widget', { spec: { paused: true } });
  expect(metadata.annotations).toHaveProperty([BLOCK_MOVE_ANNOTATION]);
  await until('the cache', () => store.cache(Widget).list()[0].spec.paused);

  between.open();
  await kube.untilReason(Widget, 'widget', 'Paused', 'Paused');
  expect((await kube.get(Widget, 'widget')).metadata.annotations).toBeUndefined();
  expect(secondWrite).not.toHaveBeenCalled();
});

test.concurrent('a stale reconcile gets no outside write through, even with nothing left to store', async () => {
  const [read, sizes] = [barrier(), []];
  const reconcile = async (scope) => {
    await read.reached();
    await scope.beforeOutsideWrite();
    sizes.push(scope.object.spec.size);
  };
  const { kube } = await run(workshop, { reconcile });
  // As a process that was killed in mid-write leaves it.
  const metadata = { namespace: kube.namespace, name: 'widget', annotations: { [BLOCK_MOVE_ANNOTATION]: 'true' } };
  await kube.client.create(Widget, { metadata, spec: { size: 1 } });
  await read.untilReached();
  await kube.patch(Widget, 'widget', { spec: { size: 2 } });

  read.open();
  await kube.untilReady(Widget, 'widget');
  expect(sizes).not.toContain(1);
});

test.concurrent('a reconcile that a change of the spec has overtaken does not report Ready', async () => {
  const [first, second] = [barrier(), barrier()];
  const { kube, store } = await run(workshop, {
    reconcile: ({ object }) => (object.spec.size ? second : first).reached(),
  });
  await addWidget(kube, 'widget');
  await first.untilReached();
  await kube.patch(Widget, 'widget', { spec: { size: 2 } });
  await until('the cache', () => store.cache(Widget).list()[0].spec.size);

  first.open();
  await second.untilReached();
  const ready = conditionOf(await kube.get(Widget, 'widget'), 'Ready');
  second.open();
  expect(ready).toBeUndefined();
  await kube.untilReady(Widget, 'widget');
});

test.concurrent("a kind's second controller keeps its own condition, and its block on a move", async () => {
  const writing = barrier();
  let isDone = false;
  const second = async (scope) => {
    if (isDone) return;
    await scope.beforeOutsideWrite();
    await writing.reached();
    isDone = true;
  };
  const { kube } = await run(workshop, { reconcile: async () => {} }, { summary: 'Second', reconcile: second });
  await addWidget(kube, 'widget');
  await writing.untilReached();
  await kube.patch(Widget, 'widget', { spec: { size: 2 } });
  expect((await kube.untilReady(Widget, 'widget')).metadata.annotations).toHaveProperty([BLOCK_MOVE_ANNOTATION]);

  writing.open();
  await kube.untilReason(Widget, 'widget', 'Ready', 'Second');
  const widget = await kube.get(Widget, 'widget');
  expect([widget.metadata.annotations, conditionOf(widget, 'Ready').status]).toEqual([undefined, 'True']);
});

test.concurrent('what a reconcile has done stays in the status though its write meets a conflict', async () => {
  const reboot = jest.fn();
  const reconcile = async (scope) => {
    if (scope.status.isRebooted) return;
    reboot();
    scope.status.isRebooted = true;
  };
  const { kube, store } = await run(workshop, { reconcile });
  const patch = store.client.patch.bind(store.client);
  jest.spyOn(store.client, 'patch').mockImplementationOnce(async (...args) => {
    await kube.annotate(Widget, 'widget', 'touched');
    return patch(...args);
  });
  await addWidget(kube, 'widget');
  await kube.untilReady(Widget, 'widget');
  expect(reboot).toHaveBeenCalledTimes(1);
});

test.concurrent("a kind's controllers take turns to write, so none loses what it has done", async () => {
  const names = ['A', 'B', 'C', 'D', 'E', 'F', 'G', 'H'];
  const [start, done] = [barrier(), []];
  const controllers = names.map((name) => ({
    summary: name,
    reconcile: async (scope) => {
      if (done.includes(name)) return;
      await start.reached();
      done.push(name);
      await scope.amend(({ metadata }) => (metadata.labels = { ...metadata.labels, [name]: 'done' }));
      scope.status[name] = 'done';
    },
  }));
  const { kube, store } = await run(workshop, ...controllers, {
    summary: 'Idle',
    reconcile: async (scope) => scope.setCondition('Idle'),
  });
  const patch = jest.spyOn(store.client, 'patch');
  await addWidget(kube, 'widget');
  await start.untilReached();
  start.open();

  const { metadata } = await kube.until(Widget, 'widget', ({ status }) => names.every((name) => status?.[name]));
  expect(Object.keys(metadata.labels)).toEqual(names);
  const writes = await Promise.allSettled(patch.mock.results.map(({ value }) => value));
  expect(writes.map(({ status }) => status)).toEqual(Array(2 * names.length).fill('fulfilled'));
});

test.concurrent('shutdown lets a running reconcile finish and write its status', async () => {
  const working = barrier();
  const { kube, stop } = await run(workshop, { reconcile: working.reached });
  await addWidget(kube, 'widget');
  await working.untilReached();
  const stopped = stop();
  working.open();
  await stopped;
  expect(conditionOf(await kube.get(Widget, 'widget'), 'Ready').status).toBe('True');
});

test('the end of an API server outage cuts a long backoff short', async () => {
  let [isBroken, reconciles] = [true, 0];
  const reconcile = async () => {
    reconciles++;
    if (isBroken) throw new Error('it broke');
  };
  const { kube } = await run(workshop, { reconcile });
  await addWidget(kube, 'widget');
  // Each change fails one more reconcile, until the backoff is longer than this test may last.
  for (let size = 1; reconciles < 15; size++) await kube.patch(Widget, 'widget', { spec: { size } });
  const { generation } = (await kube.get(Widget, 'widget')).metadata;
  await kube.until(Widget, 'widget', (widget) => conditionOf(widget, 'Ready')?.observedGeneration === generation);

  await workshop.plane.apiServer.stop();
  isBroken = false;
  await workshop.plane.startApiServer();
  await until('Widgets', () => kube.list(Widget));
  expect(conditionOf(await kube.untilReady(Widget, 'widget'), 'Ready').observedGeneration).toBe(generation);
});

test.concurrent('a new object that only waits gets no status at first, and in a burst for longer', async () => {
  const [quietStartMs, scopes] = [600_000, []];
  const reconcile = async (scope) => {
    scopes.push(scope);
    throw new Waiting('Starting', 'Starting');
  };
  const { kube } = await run(workshop, { quietStartMs, reconcile });
  const names = Array.from({ length: 51 }, (_, index) => `w-${index}`);
  await Promise.all(names.map((name) => addWidget(kube, name)));
  await until('all to be requeued', () => scopes.filter((scope) => scope.requeueAfterMs < Infinity).length === 51);
  expect(scopes.filter(({ requeueAfterMs }) => requeueAfterMs > quietStartMs)).toHaveLength(1);
  expect((await kube.list(Widget)).filter(({ status }) => status)).toEqual([]);
});
