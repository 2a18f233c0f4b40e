import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { Clock } from '../../time/clock.ts';
import { nextRebootStep, rebootOf } from './reboot-ladder.ts';

const TIMEOUT_MS = 600_000;
const ALL = ['power', 'sw', 'hw'];

const announced = (rebootMethod) => ({ rebootMethod });
const sent = (rebootMethod, agoMs) => ({ rebootMethod, agoMs });
const timedOut = (method) => sent(method, TIMEOUT_MS);

function stepFor({ agoMs, ...state }, { isInService = false, ...offer }, clock) {
  let now = 0;
  clock ??= new Clock({ wallMs: () => now, monotonicMs: () => now, setTimer: () => () => {} });
  if (agoMs !== undefined) state.rebootTriggeredAt = clock.stamp();
  now += agoMs ?? 0;
  const defaults = { hasShell: false, resetTypes: ALL, isOff: false, wasJustSwitchedOn: false, failed: [] };
  return nextRebootStep(state, clock, { ...defaults, ...offer }, { timeoutMs: TIMEOUT_MS, isInService });
}

test.each([
  ['SSH comes first, and needs no Robot', {}, { hasShell: true, resetTypes: undefined }, 'ssh'],
  ['with no SSH, Robot is asked', {}, { resetTypes: undefined }, 'ask Robot'],
  ['a power button needs the power state', {}, { isOff: undefined }, 'ask Robot'],
  ['other resets do not', {}, { resetTypes: ['sw', 'hw'], isOff: undefined }, 'sw'],
  ['a server that is on gets a soft reset', {}, {}, 'sw'],
  ['one that is off is switched on', {}, { isOff: true }, 'power'],
  ['but not just after a press', {}, { isOff: true, wasJustSwitchedOn: true }, 'sw'],
  ['a node in service skips the soft reset', {}, { isInService: true }, 'hw'],
  ['unless there is no other', {}, { isInService: true, resetTypes: ['sw'] }, 'sw'],
  ['a reboot gets its time', sent('ssh', TIMEOUT_MS - 1), { hasShell: true }, 'wait'],
  ['then a harder one follows', timedOut('ssh'), { hasShell: true }, 'sw'],
  ['and the hardest', timedOut('sw'), {}, 'hw'],
  ['and no more', timedOut('hw'), { resetTypes: undefined }, 'give up'],
  ['one that was cut short is sent again', announced('sw'), { hasShell: true }, 'sw'],
  ['one that could not be sent gives way', {}, { hasShell: true, failed: ['ssh', 'sw'] }, 'hw'],
  ['a press that did nothing is made once more', timedOut('power'), { isOff: true }, 'power-again'],
  ['but not on a server that is on by now', timedOut('power'), {}, 'sw'],
  ['nor a third time', timedOut('power-again'), { isOff: true }, 'sw'],
  ['a manual reset is never ordered', {}, { resetTypes: ['man'] }, 'give up'],
])('%s', (_what, state, offer, step) => {
  expect(stepFor(state, offer)).toBe(step);
});

test('whatever is on offer, no method is used twice, and a running server is never switched off', () => {
  const offers = fc.record({
    hasShell: fc.boolean(),
    resetTypes: fc.subarray([...ALL, 'man']),
    isOff: fc.boolean(),
    wasJustSwitchedOn: fc.boolean(),
    isInService: fc.boolean(),
  });
  const property = fc.property(fc.array(offers, { minLength: 6, maxLength: 6 }), (sequence) => {
    const used = [];
    for (const offer of sequence) {
      const step = stepFor(used.length > 0 ? timedOut(used.at(-1)) : {}, offer);
      if (step === 'give up') return true;
      if (used.includes(step) || (step.startsWith('power') && !offer.isOff)) return false;
      used.push(step);
    }
    return false;
  });
  fc.assert(property, { seed: 8140, numRuns: 500 });
});

test('a reboot counts as sent only once it has a time', async () => {
  const clock = new ManualClock();
  const state = { rebootMethod: 'hw', rebootTriggeredAt: clock.stamp() };
  await clock.advance(5000);
  expect(rebootOf(announced('hw'), clock)).toMatchObject({ method: 'hw', elapsedMs: undefined });
  expect(rebootOf(state, clock)).toMatchObject({ method: 'hw', elapsedMs: 5000 });
});

test.each([
  ['an hour forward', 3_600_000],
  ['ten minutes back', -600_000],
])('a step of the wall clock by %s does not move the harder reboot', async (_what, stepMs) => {
  const clock = new ManualClock();
  const state = { rebootMethod: 'sw', rebootTriggeredAt: clock.stamp() };
  clock.stepWallClock(stepMs);
  await clock.advance(TIMEOUT_MS - 1);
  expect(stepFor(state, {}, clock)).toBe('wait');
  await clock.advance(1);
  expect(stepFor(state, {}, clock)).toBe('hw');
});

test('an operator that starts with its clock an hour ahead does not reset a booting server at once', () => {
  const [before, after] = [new ManualClock(), new ManualClock()];
  after.stepWallClock(3_600_000);
  expect(stepFor({ rebootMethod: 'sw', rebootTriggeredAt: before.stamp() }, {}, after)).toBe('wait');
});
