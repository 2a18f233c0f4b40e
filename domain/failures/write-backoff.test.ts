import { afterEach, expect, jest, test } from '@jest/globals';
import { Unavailable } from '../../hetzner/errors.ts';
import { WriteBackoff } from './write-backoff.ts';

afterEach(() => {
  jest.useRealTimers();
});

test('however long the Cloud API has been down, a write is tried again within half a minute', async () => {
  jest.useFakeTimers();
  const backoff = new WriteBackoff(180_000);
  const pauses = [];
  const scope = { requeueAfter: (ms) => pauses.push(ms) };
  for (let round = 0; round < 12; round++) {
    const write = () => Promise.reject(new Unavailable('Cloud', '503'));
    await expect(backoff.attempt(scope, { what: 'add a target' }, write)).rejects.toThrow('503');
    jest.advanceTimersByTime(pauses.at(-1) + 1);
  }
  expect(Math.max(...pauses)).toBeLessThanOrEqual(30_000);
});
