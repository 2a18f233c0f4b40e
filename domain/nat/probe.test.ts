import { Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, jest, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { Prober, probe } from './probe.ts';

test('health is known only while the last three probes agree', async () => {
  const clock = new ManualClock();
  const results = ['up', 'up', 'up', 'down', 'up', 'down', 'down', 'down', 'up'];
  const prober = new Prober(async () => results.shift() ?? 'up', clock);
  const seen = [];
  await clock.advance(0);
  for (let round = 0; round < 9; round++) {
    seen.push(prober.health);
    await clock.advance(3000);
  }
  prober.stop();
  expect(seen).toEqual(['unknown', 'unknown', 'up', 'unknown', 'unknown', 'unknown', 'unknown', 'down', 'unknown']);
});

test('a probe that gets no answer ends, even across a garbage collection', async () => {
  const silence = jest.spyOn(Socket.prototype, 'connect').mockReturnThis();
  const result = probe('127.0.0.1');
  silence.mockRestore();
  await setImmediate();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(await result).toBe('down');
}, 20_000);
