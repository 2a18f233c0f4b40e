import { beforeEach, expect, jest, test } from '@jest/globals';
import { ManualClock } from '../e2e/harness/manual-clock.ts';
import { CredentialsRejected, Deferred, NoAnswer, RateLimited } from './errors.ts';
import { ALL_ENTRIES, Inventory, withID } from './inventory.ts';

const PERIOD_MS = 180_000;
const elapse = (ms: number) => clock.advance(ms);

let clock: ManualClock;
beforeEach(() => {
  clock = new ManualClock();
});

function setUp({ paceMs = 0, restMs = 0, syncPeriodMs = PERIOD_MS } = {}) {
  const hetzner = { entries: [1, 2].map((id) => ({ id, state: 'on' })) };
  const list = jest.fn(async () => hetzner.entries);
  const inventory = new Inventory({
    api: 'Robot',
    clock,
    list,
    idOf: ({ id }) => id,
    termsOf: ({ state }) => [state],
    syncPeriodMs,
    paceMs: () => paceMs,
    restMs: () => restMs,
  });
  return { hetzner, list, inventory };
}

function watcher() {
  const [wake, subscriptions] = [jest.fn(), []];
  const leave = () => {
    for (const unsubscribe of subscriptions.splice(0)) unsubscribe();
  };
  return { wake, leave, watch: (source) => void subscriptions.push(source(wake)) };
}

test('twenty readers share one list, and a changed entry wakes only its own', async () => {
  const { hetzner, list, inventory } = setUp();
  const readers = Array.from({ length: 20 }, watcher);
  await Promise.all(readers.map((reader, id) => inventory.get(reader, id)));
  expect(list).toHaveBeenCalledTimes(1);

  hetzner.entries = [
    { id: 1, state: 'on' },
    { id: 3, state: 'on' },
  ];
  await elapse(PERIOD_MS);
  expect(list).toHaveBeenCalledTimes(2);
  expect(readers.flatMap(({ wake }, id) => (wake.mock.calls.length > 0 ? [id] : []))).toEqual([2, 3]);
});

test('an entry is found under its present terms, and a change wakes the readers of the old and the new', async () => {
  const { inventory } = setUp();
  const readers = { on: watcher(), off: watcher(), broken: watcher() };
  for (const [term, reader] of Object.entries(readers)) await inventory.read(reader, [term]);
  inventory.put({ id: 2, state: 'off' });
  expect(Object.values(readers).map(({ wake }) => wake.mock.calls.length)).toEqual([1, 1, 0]);
  expect(await inventory.read(watcher(), ['on'])).toEqual([{ id: 1, state: 'on' }]);
  expect(await inventory.read(watcher(), ['off', withID(2)])).toEqual([{ id: 2, state: 'off' }]);
});

test('a long list is repeated more rarely at rest, with no reader put off, and polls are not slowed', async () => {
  const { list, inventory } = setUp({ restMs: 4 * PERIOD_MS });
  await inventory.get(watcher(), 1);
  await elapse(4 * PERIOD_MS - 1);
  await inventory.get(watcher(), 1);
  expect(list).toHaveBeenCalledTimes(1);
  await elapse(1);
  expect(list).toHaveBeenCalledTimes(2);

  await inventory.get(watcher(), 2, { pollMs: 1000 });
  await elapse(1000);
  expect(list).toHaveBeenCalledTimes(3);
});

test('it polls while something is in flight, then rests, and sends nothing once nobody watches', async () => {
  const { list, inventory } = setUp();
  const [idle, busy] = [watcher(), watcher()];
  await inventory.get(idle, 1);
  await inventory.get(busy, 2, { pollMs: 1000 });
  await elapse(5000);
  expect(list).toHaveBeenCalledTimes(6);
  busy.leave();
  await elapse(PERIOD_MS);
  expect(list).toHaveBeenCalledTimes(7);
  idle.leave();
  await elapse(10 * PERIOD_MS);
  expect(list).toHaveBeenCalledTimes(7);
});

test('the pace holds back both polls and demands for fresh facts, and the next list wakes who was put off', async () => {
  const { list, inventory } = setUp({ paceMs: 30_000 });
  await inventory.get(watcher(), 1, { pollMs: 1000 });
  await elapse(10_000);
  const [eager, notBefore] = [watcher(), clock.now()];
  const refusal = await inventory.get(eager, 1, { notBefore }).catch((error) => error);
  expect(refusal).toBeInstanceOf(Deferred);
  expect([refusal.retryAfterMs, list.mock.calls.length]).toEqual([20_000, 1]);

  await elapse(20_000);
  expect(eager.wake).toHaveBeenCalled();
  await inventory.get(eager, 1, { notBefore });
  expect(list).toHaveBeenCalledTimes(2);
});

test('a list that was already under way does not count as fresh', async () => {
  const { list, inventory } = setUp();
  list.mockImplementationOnce(() => new Promise((resolve) => setTimeout(resolve, 1000, [])));
  const early = inventory.get(watcher(), 1);
  await elapse(500);
  const late = inventory.get(watcher(), 1, { notBefore: clock.now() });
  await elapse(500);
  await early;
  expect(await late).toEqual({ id: 1, state: 'on' });
});

test('our own writes outlast a list that began before them, but not the next', async () => {
  const { hetzner, list, inventory } = setUp();
  const everything = () => inventory.read(watcher(), ALL_ENTRIES);
  list.mockImplementationOnce(() => new Promise((resolve) => setTimeout(resolve, 1000, hetzner.entries)));
  const reading = everything();
  inventory.put({ id: 3, state: 'new' });
  inventory.remove(1);
  await elapse(1000);
  expect((await reading).map(({ id }) => id).sort((a, b) => a - b)).toEqual([2, 3]);
  await elapse(PERIOD_MS);
  expect((await everything()).map(({ id }) => id).sort((a, b) => a - b)).toEqual([1, 2]);
});

test('one failed list disturbs nobody; an outage is reported, never read as "gone", and ends by itself', async () => {
  const { hetzner, list, inventory } = setUp();
  const reader = watcher();
  await inventory.get(reader, 1);
  list.mockRejectedValue(new NoAnswer('Robot', 'down'));
  await elapse(PERIOD_MS);
  expect(await inventory.get(reader, 1)).toBeDefined();
  expect(reader.wake).not.toHaveBeenCalled();

  await elapse(3 * PERIOD_MS);
  expect(reader.wake).toHaveBeenCalled();
  expect(list.mock.calls.length).toBeLessThan(20);
  reader.leave();
  await expect(inventory.get(reader, 1)).rejects.toThrow('down');

  reader.wake.mockClear();
  list.mockResolvedValue(hetzner.entries);
  await elapse(60_000);
  expect(reader.wake).toHaveBeenCalledTimes(1);
  expect(await inventory.get(reader, 1)).toBeDefined();
});

test('a spent budget pauses every caller for as long as it says', async () => {
  const { list, inventory } = setUp();
  list.mockRejectedValueOnce(new RateLimited('Robot', 'spent', 300_000));
  await expect(inventory.get(watcher(), 1, { pollMs: 1000 })).rejects.toBeInstanceOf(RateLimited);
  await elapse(290_000);
  await expect(inventory.get(watcher(), 2)).rejects.toBeInstanceOf(RateLimited);
  expect(list).toHaveBeenCalledTimes(1);
  await elapse(10_000);
  expect(list).toHaveBeenCalledTimes(2);
});

test('rejected credentials wake every reader at once, and are not polled', async () => {
  const { list, inventory } = setUp();
  const reader = watcher();
  await inventory.get(reader, 1);
  list.mockRejectedValue(new CredentialsRejected('Robot', 'refused'));
  await elapse(10 * PERIOD_MS);
  expect([list.mock.calls.length, reader.wake.mock.calls.length]).toEqual([2, 1]);
  await expect(inventory.get(reader, 1)).rejects.toBeInstanceOf(CredentialsRejected);
});
