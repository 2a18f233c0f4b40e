import type { FailoverState } from '../../domain/failover/state.ts';
import { DURING_OUTAGE } from '../../hetzner/robot/backoff.ts';
import { backoffMs } from '../../time/backoff.ts';

// When the next routing call may go. It depends only on the stored failover state, so a restart resets no limit.
// Its times are wall times, as they are stored.

const HOUR_MS = 3_600_000;
const CLOCK_SKEW_MS = 60_000;
/** The calls with no pause are enough for a start and a rolling upgrade, and a failure besides. */
const BETWEEN_CALLS = { firstMs: 30_000, longestMs: 10 * 60_000, freeFailures: 5 };
/** A call that showed no effect may still be at work, and Robot refuses another meanwhile. */
const BETWEEN_ATTEMPTS = { firstMs: 20_000, longestMs: 10 * 60_000 };
/** Of the 50 routing calls an hour that Robot allows. The rest is left for people. */
const CALLS_OF_AN_ACCOUNT = 40;

type Calls = Pick<FailoverState, 'calledAt' | 'intent' | 'outage'>;

/** The last hour's calls, oldest first. A time far ahead is from a wrong clock, and is dropped lest it block moves. */
export function recentCalls(calledAt: number[], now: number): number[] {
  return calledAt.filter((at) => at > now - HOUR_MS && at < now + CLOCK_SKEW_MS).sort((a, b) => a - b);
}

/** `others` are the clusters that share the Robot login. */
export function waitMsForNextCall({ calledAt, intent, outage }: Calls, others: Calls[], now: number): number {
  const own = recentCalls(calledAt, now);
  const pauseMs = Math.max(backoffMs(own.length, BETWEEN_CALLS), backoffMs(intent?.attempts ?? 0, BETWEEN_ATTEMPTS));
  const all = recentCalls([...own, ...others.flatMap((other) => other.calledAt)], now);
  const untilPauseEnds = (own.at(-1) ?? -Infinity) + pauseMs - now;
  const untilAccountHasRoom = (all.at(-CALLS_OF_AN_ACCOUNT) ?? -Infinity) + HOUR_MS - now;
  const outagePauseMs = backoffMs(outage?.calls ?? 0, DURING_OUTAGE);
  const untilRobotIsTried = (recentCalls(outage ? [outage.lastAt] : [], now)[0] ?? -Infinity) + outagePauseMs - now;
  return Math.max(untilPauseEnds, untilAccountHasRoom, untilRobotIsTried, 0);
}
