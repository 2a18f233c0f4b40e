import { expect, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { Unavailable } from '../../hetzner/errors.ts';
import { WriteBackoff } from './write-backoff.ts';

test('however long the Cloud API has been down, a write is tried again within half a minute', async () => {
  const clock = new ManualClock();
  const backoff = new WriteBackoff(clock, 180_000);
  const pauses = [];
  const scope = { requeueAfter: (ms) => pauses.push(ms) };
  for (let round = 0; round < 12; round++) {
    const write = () => Promise.reject(new Unavailable('Cloud', '503'));
    await expect(backoff.attempt(scope, { what: 'add a target' }, write)).rejects.toThrow('503');
    await clock.advance(pauses.at(-1) + 1);
  }
  expect(Math.max(...pauses)).toBeLessThanOrEqual(30_000);
});
