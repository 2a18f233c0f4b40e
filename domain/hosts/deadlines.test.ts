import { expect, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { enteredAt, isOverdue } from './deadlines.ts';

const MINUTE_MS = 60_000;
const TIMEOUT_MS = 30 * MINUTE_MS;

test.each([
  ['no step', 0],
  ['a step of an hour forward', 60 * MINUTE_MS],
])('a deadline ends on time after %s', async (_what, stepMs) => {
  const clock = new ManualClock();
  const [state, entry] = [{ lastUpdated: clock.stamp() }, clock.now()];
  clock.stepWallClock(stepMs);

  await clock.advance(TIMEOUT_MS - 1);
  expect([isOverdue(state, clock, TIMEOUT_MS), enteredAt(state, clock)]).toEqual([false, entry]);
  await clock.advance(1);
  expect(isOverdue(state, clock, TIMEOUT_MS)).toBe(true);
});

test('a step of ten minutes back moves no deadline', async () => {
  const clock = new ManualClock();
  const state = { lastUpdated: clock.stamp() };
  clock.stepWallClock(-10 * MINUTE_MS);

  await clock.advance(TIMEOUT_MS - 1);
  expect(isOverdue(state, clock, TIMEOUT_MS)).toBe(false);
  await clock.advance(1);
  expect(isOverdue(state, clock, TIMEOUT_MS)).toBe(true);
});

test('restarting a deadline leaves the time of entry alone', async () => {
  const clock = new ManualClock();
  const [lastUpdated, entry] = [clock.stamp(), clock.now()];
  await clock.advance(TIMEOUT_MS);
  const state = { lastUpdated, deadlineStartedAt: clock.stamp() };

  expect([isOverdue(state, clock, TIMEOUT_MS), enteredAt(state, clock)]).toEqual([false, entry]);
  await clock.advance(TIMEOUT_MS);
  expect(isOverdue(state, clock, TIMEOUT_MS)).toBe(true);
});

test('an operator that starts with its clock an hour ahead fails no host at once, and does in the end', async () => {
  const [state, clock] = [{ lastUpdated: new ManualClock().stamp() }, new ManualClock()];
  clock.stepWallClock(60 * MINUTE_MS);

  expect(isOverdue(state, clock, TIMEOUT_MS)).toBe(false);
  await clock.advance(TIMEOUT_MS);
  expect(isOverdue(state, clock, TIMEOUT_MS)).toBe(true);
});

test('an entry in the future asks for no listing from the future', () => {
  const [state, clock] = [{ lastUpdated: new ManualClock().stamp() }, new ManualClock()];
  clock.stepWallClock(-10 * MINUTE_MS);
  expect(enteredAt(state, clock)).toBe(clock.now());
});
