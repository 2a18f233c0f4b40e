import { expect, test } from '@jest/globals';
import { ManualClock } from '../e2e/harness/manual-clock.ts';
import { mergeConditions } from './conditions.ts';

const LONG_AGO = '2020-01-01T00:00:00Z';
const waiting = { type: 'Ready', status: 'False', reason: 'Waiting', lastTransitionTime: LONG_AGO };

test('the transition time moves with the status alone', () => {
  const [same] = mergeConditions(
    new ManualClock(),
    [waiting],
    new Map([['Ready', { isTrue: false, reason: 'Stuck' }]]),
    3,
  );
  expect(same).toEqual({ ...waiting, reason: 'Stuck', message: '', observedGeneration: 3 });
  const [changed] = mergeConditions(
    new ManualClock(),
    [waiting],
    new Map([['Ready', { isTrue: true, reason: 'Ready' }]]),
    3,
  );
  expect(changed.lastTransitionTime).not.toBe(LONG_AGO);
});

test('Ready comes first, a condition with no verdict stays, and an undefined verdict removes one', () => {
  const existing = ['Kept', 'Removed'].map((type) => ({ ...waiting, type }));
  const verdicts = new Map([
    ['Removed', undefined],
    ['Ready', { isTrue: false, reason: 'Stuck', message: 'x'.repeat(100_000) }],
  ]);
  const [ready, ...rest] = mergeConditions(new ManualClock(), existing, verdicts, 1);
  expect(ready.message).toHaveLength(2048);
  expect(rest).toEqual([existing[0]]);
});

test('a provisional state replaces only a condition of an earlier generation', () => {
  const existing = [{ ...waiting, observedGeneration: 3 }];
  const states = new Map([['Ready', { isTrue: false, reason: 'Listing', isProvisional: true }]]);
  expect(mergeConditions(new ManualClock(), existing, states, 3)).toEqual(existing);
  expect(mergeConditions(new ManualClock(), existing, states, 4)).toMatchObject([{ reason: 'Listing' }]);
  expect(mergeConditions(new ManualClock(), [], states, 3)).toMatchObject([{ reason: 'Listing' }]);
});
