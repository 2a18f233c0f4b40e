import { beforeEach, expect, jest, test } from '@jest/globals';
import { ManualClock } from '../e2e/harness/manual-clock.ts';
import { WorkQueue } from './queue.ts';

let clock: ManualClock;
beforeEach(() => {
  clock = new ManualClock();
});

/** Each run takes a second. */
function queueOf(concurrency: number) {
  const started: string[] = [];
  const work = (key: string) => started.push(key) && clock.sleep(1000);
  return { queue: new WorkQueue(clock, work, concurrency), started };
}

test('requests for a waiting key merge, and those for a running key give one more run after it', async () => {
  const { queue, started } = queueOf(5);
  for (const key of 'aab') queue.add(key);
  await clock.advance(10);
  for (const key of 'aaa') queue.add(key);
  await clock.advance(10);
  expect(started).toEqual(['a', 'b']);
  await clock.advance(60_000);
  expect(started).toEqual(['a', 'b', 'a']);
});

test('no more than the concurrency run at once, and a busy key does not jump the queue', async () => {
  const { queue, started } = queueOf(2);
  for (const key of 'abcd') queue.add(key);
  await clock.advance(10);
  queue.add('a');
  expect([started.join(''), queue.depth]).toEqual(['ab', 3]);
  await clock.advance(60_000);
  expect(started.join('')).toBe('abcda');
});

test('an urgent key does not wait for a backlog, and a flood of urgent keys does not hold the backlog up', async () => {
  const { queue, started } = queueOf(1);
  for (const key of 'abc') queue.add(key);
  await clock.advance(10);
  for (const key of 'xyz') queue.addUrgent(key);
  await clock.advance(10);
  expect(started.join('')).toBe('ax');
  await clock.advance(60_000);
  expect(started.join('')).toBe('axbycz');
});

test('a run cancels the timer of its key, and a very long timer does not fire at once', async () => {
  const { queue, started } = queueOf(5);
  queue.addAfter('early', 5000);
  queue.addAfter('late', 5000);
  queue.addAfter('never', 2 ** 40);
  queue.add('early');
  await clock.advance(60_000);
  expect(started).toEqual(['early', 'late']);
});

test('stopping waits for the running keys and starts no other', async () => {
  const { queue, started } = queueOf(1);
  for (const key of 'ab') queue.add(key);
  await clock.advance(10);
  const onStopped = jest.fn();
  void queue.stop().then(onStopped);
  await clock.advance(500);
  expect(onStopped).not.toHaveBeenCalled();
  await clock.advance(60_000);
  expect(onStopped).toHaveBeenCalled();
  expect(started).toEqual(['a']);
});
