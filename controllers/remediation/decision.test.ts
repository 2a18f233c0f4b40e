import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { decide, type Facts } from './decision.ts';

const MINUTE = 60_000;
const clock = new ManualClock();
// The operator has watched the last hour, in which all of these reboots were ordered.
for (let minute = 0; minute < 60; minute++) {
  clock.stamp();
  await clock.advance(MINUTE);
}
const NOW = clock.now();
const ago = (minutes: number) => NOW - minutes * MINUTE;
const rebooted = (reboots: number, minutes: number) => ({
  reboots,
  waitingSince: new Date(ago(minutes)).toISOString(),
});

function facts({ strategy = {}, health = {}, ...rest }): Facts {
  return {
    clock,
    strategy: { retryLimit: 2, timeoutMs: 5 * MINUTE, cooldownMs: 30 * MINUTE, ...strategy },
    health: { check: 'failed', watchedSince: ago(600), isOutOfSight: false, isAnnotated: false, ...health },
    progress: { reboots: 0 },
    hasResumed: false,
    ...rest,
  };
}

const spent = rebooted(2, 6);
test.each([
  ['a new request', {}, { action: 'reboot' }],
  ['a request that is ahead of the verdict', { health: { check: 'passed' } }, { action: 'wait' }],
  ['a Machine that has just been resumed', { health: { watchedSince: NOW } }, { until: NOW + MINUTE }],
  ['no reboots allowed', { strategy: { retryLimit: 0 } }, { action: 'giveUp', blame: 'exhausted' }],
  ['the same, marked by hand', { strategy: { retryLimit: 0 }, health: { isAnnotated: true } }, { blame: undefined }],
  ['a relapse', { lastRecoveryAt: ago(29) }, { action: 'giveUp', blame: 'relapse' }],
  ['a failure after the cooldown', { lastRecoveryAt: ago(31) }, { action: 'reboot' }],
  ['a reboot that still has time', { progress: rebooted(1, 4) }, { reason: 'WaitingForNode', until: NOW + MINUTE }],
  ['a reboot that has not helped', { progress: rebooted(1, 6) }, { action: 'reboot' }],
  ['the last reboot has not helped', { progress: spent }, { action: 'giveUp', blame: 'exhausted' }],
  ['a slow host', { progress: spent, rebootTakesMs: 10 * MINUTE }, { reason: 'Rebooting' }],
  ['a host that never acts', { progress: spent, rebootTakesMs: 0 }, { cause: expect.stringContaining('not carried') }],
  [
    'a host that Robot holds up',
    { progress: rebooted(1, 6), rebootTakesMs: 0, holdUp: '503' },
    { reason: 'Rebooting' },
  ],
  ['time spent paused', { progress: spent, hasResumed: true }, { action: 'restartTimeout' }],
  ['a cluster out of reach', { progress: spent, health: { isOutOfSight: true } }, { action: 'wait' }],
  ['a passed check', { progress: rebooted(1, 1), health: { check: 'passed' } }, { action: 'noteRecovery' }],
  ['a late recovery', { progress: spent, health: { nodeHealthySince: NOW } }, { reason: 'WaitingForHealthCheck' }],
  ['a check that wants more', { progress: spent, health: { nodeHealthySince: ago(9) } }, { action: 'giveUp' }],
  [
    'a marked Machine',
    { progress: spent, health: { nodeHealthySince: ago(1), isAnnotated: true } },
    { action: 'removeAnnotation' },
  ],
  ['no check', { progress: spent, health: { nodeHealthySince: ago(1), check: 'unknown' } }, { action: 'noteRecovery' }],
  ['a recovery that did not last', { progress: { ...spent, isCured: true } }, { action: 'startOver' }],
])('%s', (_what, changes, expected) => {
  expect(decide(facts(changes))).toMatchObject(expected);
});

test('a step of the wall clock by an hour does not end the wait for a reboot', async () => {
  const stepped = new ManualClock();
  const progress = { reboots: 2, waitingSince: stepped.stamp() };
  const decision = () => decide(facts({ clock: stepped, progress, health: { watchedSince: 0 } }));
  stepped.stepWallClock(60 * MINUTE);
  expect(decision()).toMatchObject({ reason: 'WaitingForNode' });
  await stepped.advance(5 * MINUTE);
  expect(decision()).toMatchObject({ action: 'giveUp' });
});

test('no facts lead to a reboot that is forbidden, or to the end of a Machine that passes its check', () => {
  const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 2 });
  const time = fc.nat(60).map(ago);
  const anything = fc.record({
    strategy: fc.record({ retryLimit: fc.nat(3) }),
    health: fc.record({
      check: fc.constantFrom('passed', 'failed', 'unknown'),
      watchedSince: time,
      nodeHealthySince: maybe(time),
      isOutOfSight: fc.boolean(),
      isAnnotated: fc.boolean(),
    }),
    progress: fc
      .tuple(fc.nat(4), fc.nat(20), maybe(fc.constant('tried')))
      .map(([reboots, minutes, givenUpBecause]) => ({ ...rebooted(reboots, minutes), givenUpBecause })),
    obstacle: maybe(fc.constant('in maintenance')),
    rebootTakesMs: maybe(fc.constant(MINUTE)),
    hasResumed: fc.boolean(),
    lastRecoveryAt: maybe(time),
  });
  const property = fc.property(anything, (changes) => {
    const { strategy, progress, health, obstacle } = changes;
    const { action } = decide(facts(changes));
    if (health.check === 'passed') return action === 'wait' || action === 'noteRecovery';
    return action !== 'reboot' || (progress.reboots < strategy.retryLimit && !obstacle && !progress.givenUpBecause);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
