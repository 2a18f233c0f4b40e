import { expect, test } from '@jest/globals';
import { ManualClock } from '../e2e/harness/manual-clock.ts';
import { Backoff, backoffMs } from './backoff.ts';

const POLICY = { firstMs: 1000, longestMs: 5000 };

test('pauses double from the first failure that is not free, up to the longest', () => {
  expect([0, 1, 2, 3, 4, 2000].map((failures) => backoffMs(failures, POLICY))).toEqual([
    0, 1000, 2000, 4000, 5000, 5000,
  ]);
  expect([2, 3, 4].map((failures) => backoffMs(failures, { ...POLICY, freeFailures: 2, factor: 4 }))).toEqual([
    0, 1000, 4000,
  ]);
});

test('a failure holds its own key back for its pause, less up to a fifth', async () => {
  const clock = new ManualClock();
  const backoff = new Backoff(clock);
  backoff.fail('a', POLICY, () => 'first');
  await clock.advance(1000);
  expect(backoff.fail('a', POLICY, () => 'second')).toMatchObject({ failures: 2, lastingMs: 1000 });
  await clock.advance(1599);
  expect([backoff.pending('a')?.cause, backoff.pending('b')]).toEqual(['second', undefined]);
  await clock.advance(401);
  expect([backoff.pending('a'), backoff.last('a')?.cause]).toEqual([undefined, 'second']);
});

test('a streak ends with a success, or ten minutes after its next try was due', async () => {
  const clock = new ManualClock();
  const backoff = new Backoff(clock);
  for (const key of ['a', 'b']) backoff.fail(key, 3_600_000, () => {});
  backoff.clear('a');
  await clock.advance(3_600_000 + 599_999);
  expect([backoff.last('a'), backoff.last('b')?.failures]).toEqual([undefined, 1]);
  await clock.advance(1);
  expect(backoff.fail('b', POLICY, () => {}).failures).toBe(1);
});
