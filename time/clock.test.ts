import { expect, test } from '@jest/globals';
import { ManualClock } from '../e2e/harness/manual-clock.ts';

const MINUTE = 60_000;

test.each([60 * MINUTE, -10 * MINUTE])('a step of the wall clock by %i ms moves no duration', async (step) => {
  const clock = new ManualClock();
  const [started, stamp] = [clock.now(), clock.stamp()];
  await clock.advance(MINUTE);
  clock.stepWallClock(step);
  await clock.advance(MINUTE);
  expect(clock.now() - started).toBe(2 * MINUTE);
  expect(clock.since(stamp)).toBe(2 * MINUTE);
  expect(clock.untilDeadline(stamp, 5 * MINUTE)).toBe(3 * MINUTE);
  expect(Date.parse(clock.stamp()) - Date.parse(stamp)).toBe(2 * MINUTE + step);
});

test('a stored time from the future counts from when it was first read', async () => {
  const clock = new ManualClock();
  expect(clock.since('2027-01-01T00:00:00Z')).toBe(0);
  await clock.advance(MINUTE);
  expect(clock.untilDeadline('2027-01-01T00:00:00Z', MINUTE)).toBe(0);
});

test('a deadline from before a restart keeps its time, and one that has passed unseen gets a grace period', async () => {
  const clock = new ManualClock();
  expect(clock.untilDeadline('2025-12-31T23:51:00Z', 10 * MINUTE)).toBe(MINUTE);
  expect(clock.untilDeadline('2025-12-31T23:00:00Z', 10 * MINUTE)).toBe(5 * MINUTE);
  expect(clock.untilDeadline('2025-12-31T23:00:00Z', MINUTE)).toBe(MINUTE);
  expect(clock.since('2025-12-31T23:00:00Z')).toBe(60 * MINUTE);
  await clock.advance(5 * MINUTE);
  expect(clock.untilDeadline('2025-12-31T23:00:00Z', 10 * MINUTE)).toBe(0);
});

test('a stamp that is written again after a step back counts from the second time', async () => {
  const clock = new ManualClock();
  clock.timeOf('2026-01-01T00:00:00Z');
  await clock.advance(10 * MINUTE);
  clock.stepWallClock(-10 * MINUTE);
  expect(clock.untilDeadline('2026-01-01T00:00:00Z', 5 * MINUTE)).toBe(5 * MINUTE);
});

test('a missing or malformed stamp is no time', () => {
  const clock = new ManualClock();
  expect([clock.timeOf(undefined), clock.since('soon'), clock.untilDeadline('', MINUTE)]).toEqual([NaN, NaN, NaN]);
});

test('a sleep ends at its time, or at once when its signal aborts', async () => {
  const [clock, stop, ended] = [new ManualClock(), new AbortController(), []];
  void clock.sleep(MINUTE).then(() => ended.push('due'));
  void clock.sleep(5 * MINUTE, stop.signal).then(() => ended.push('aborted'));
  await clock.advance(MINUTE);
  expect(ended).toEqual(['due']);
  stop.abort();
  await clock.advance(0);
  expect(ended).toEqual(['due', 'aborted']);
});
