import { expect, test } from '@jest/globals';
import { decide } from './decision.ts';
import { healthAfter } from './probe.ts';

const NOW = 10_000_000;
const ago = (seconds: number) => NOW - seconds * 1000;
const up = (seconds = 3600, failedSecondsAgo?: number) => ({
  health: { since: ago(seconds), failedAt: failedSecondsAgo && ago(failedSecondsAgo) },
});
const down = (seconds: number) => ({ health: { since: ago(seconds), problem: 'it timed out' } });
const UNPROBED = {};
const [INSTALLING, LEAVING, PAUSED] = ['installing', 'leaving', 'paused'].map((phase) => ({ phase }));

/** The control planes are a, b and c, from the oldest to the newest. */
function outcome(routedTo: string | undefined, planes: object[], isInitialized: boolean) {
  const controlPlanes = planes.map((plane, index) => {
    const name = 'abc'[index];
    return { host: name, serverIP: name, createdAt: index, phase: 'installed', ...plane };
  });
  const decision = decide({ routedTo, controlPlanes, isInitialized, now: NOW });
  if (decision.action === 'move') return `${decision.to.host}: ${decision.reason}`;
  return decision.action === 'wait' ? `wait ${decision.forMs / 1000} s` : decision.because;
}

test.each([
  ['the holder answers', 'a', [up(), up(), up()], 'holder-answers'],
  ['the holder answers again', 'a', [up(1, 14), up()], 'holder-answers'],
  ['the holder has just failed', 'a', [down(4), up()], 'wait 11 s'],
  ['the holder has failed for 15 s', 'a', [down(15), up(), up()], 'c: HolderNotAnswering'],
  ['the newest has failed too', 'a', [down(15), up(), down(1)], 'b: HolderNotAnswering'],
  ['the newest failed lately', 'a', [down(15), up(), up(60, 90)], 'b: HolderNotAnswering'],
  ['the newest failed long ago', 'a', [down(15), up(), up(900, 990)], 'c: HolderNotAnswering'],
  ['the newest has only just come up', 'a', [down(15), up(), up(1)], 'b: HolderNotAnswering'],
  ['the only other failed lately', 'a', [down(15), up(60, 90)], 'b: HolderNotAnswering'],
  ['none answers', 'a', [down(99), down(99), down(99)], 'no-successor'],
  ['an outage on our side is ending', 'a', [down(99), up(1, 99), up(2, 99)], 'wait 13 s'],
  ['the holder is not probed yet', 'a', [UNPROBED, up()], 'probing'],
  ['the others are not probed yet', 'a', [down(99), UNPROBED], 'no-successor'],
  ['the holder is leaving', 'c', [up(), up(1), LEAVING], 'b: HolderLeaving'],
  ['the last one is leaving', 'a', [LEAVING], 'no-successor'],
  ['the others cannot take it', 'a', [down(99), LEAVING, INSTALLING], 'no-successor'],
  ['the holder is being installed', 'b', [up(), INSTALLING], 'a: HolderNotAnswering'],
  ['the holder is paused', 'a', [PAUSED, up()], 'holder-paused'],
  ['the other is paused', 'a', [down(99), PAUSED], 'no-successor'],
  ['it is unrouted', undefined, [up(1), down(1)], 'a: NoHolder'],
  ['its holder has been released', 'x', [up(1)], 'a: NoHolder'],
  ['it is unrouted, and none answers', undefined, [down(99)], 'no-successor'],
])('in a running cluster, when %s', (_when, routedTo, planes, expected) => {
  expect(outcome(routedTo, planes, true)).toBe(expected);
});

test.each([
  ['there is no machine', undefined, [], 'no-successor'],
  ['the first is being installed', undefined, [INSTALLING], 'a: FirstControlPlane'],
  ['the first has booted', 'x', [down(1)], 'a: FirstControlPlane'],
  ['the first has it', 'a', [INSTALLING], 'no-successor'],
  ['the first is leaving', undefined, [LEAVING], 'no-successor'],
  ['the first is paused', undefined, [PAUSED], 'no-successor'],
  ['there are two, as when a move has dropped the status', undefined, [down(1), down(1)], 'no-successor'],
])('before the first API server, when %s', (_when, routedTo, planes, expected) => {
  expect(outcome(routedTo, planes, false)).toBe(expected);
});

/** Seconds until the address leaves a holder that fails `downFor` probes out of every `period`, if it does in an hour. */
function secondsUntilMove(downFor: number, period: number, successorSince = -NOW) {
  let health = healthAfter(undefined, undefined, -NOW);
  for (let probe = 0; probe < 1800; probe++) {
    const now = probe * 2000;
    health = healthAfter(health, probe % period < downFor ? 'it timed out' : undefined, now);
    const controlPlanes = [health, { since: Math.min(successorSince, now) }].map((each, index) => ({
      serverIP: 'ab'[index],
      createdAt: index,
      phase: 'installed',
      health: each,
    }));
    if (decide({ routedTo: 'a', controlPlanes, isInitialized: true, now }).action === 'move') return now / 1000;
  }
}

test('the address leaves a holder that keeps failing briefly, but not one that has a blip now and then', () => {
  expect(secondsUntilMove(6, 8)).toBe(38);
  expect(secondsUntilMove(3, 30)).toBeUndefined();
  // Failures from before the successor answered may have been on our side.
  expect(secondsUntilMove(6, 8, 160_000)).toBe(198);
});
