import { beforeEach, expect, test } from '@jest/globals';
import { ManualClock } from '../e2e/harness/manual-clock.ts';
import { Allowance } from './token-bucket.ts';

let clock: ManualClock;
beforeEach(() => {
  clock = new ManualClock();
});

/** How many calls get through at once. */
async function callsThrough(allowance, call) {
  let count = 0;
  for (; allowance.waitMs === 0; count++) await allowance.count(call()).catch(() => {});
  return count;
}

test('failed calls are bounded, and one period later the whole allowance is still there', async () => {
  const allowance = new Allowance(clock, [60, 30_000], [5, 1000]);
  expect(await callsThrough(allowance, () => Promise.reject(new Error('down')))).toBe(5);
  await clock.advance(1000);
  expect(await callsThrough(allowance, () => Promise.resolve())).toBe(60);
});

test('a call that does not wait for its turn is paid for later', async () => {
  const allowance = new Allowance(clock, [1, 1000], [1, 1000]);
  for (const call of [1, 2, 3]) await allowance.count(Promise.resolve(call));
  expect(allowance.waitMs).toBe(3000);
});
