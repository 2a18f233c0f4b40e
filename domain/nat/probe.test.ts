import { expect, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { Prober } from './probe.ts';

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
