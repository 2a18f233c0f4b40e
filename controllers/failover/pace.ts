import type { FailoverRecord } from '../../domain/failover/record.ts';

// When the next routing call may go. It depends only on the stored failover state, so a restart resets no limit.

const HOUR_MS = 3_600_000;
const CLOCK_SKEW_MS = 60_000;
/** Enough for a start and a rolling upgrade, and a failure besides. */
const CALLS_WITH_NO_PAUSE = 6;
const FIRST_PAUSE_MS = 30_000;
/** A call that showed no effect may still be at work, and Robot refuses another meanwhile. */
const FIRST_RETRY_MS = 20_000;
const LONGEST_PAUSE_MS = 10 * 60_000;
/** A call that Robot did not take up costs only the read before it, of which there are 100 an hour. */
const FIRST_OUTAGE_RETRY_MS = 2000;
const LONGEST_OUTAGE_PAUSE_MS = 60_000;
/** Of the 50 routing calls an hour that Robot allows. The rest is left for people. */
const CALLS_OF_AN_ACCOUNT = 40;

type Calls = Pick<FailoverRecord, 'calledAt' | 'intent' | 'outage'>;

/** The last hour's calls, oldest first. A time far ahead is from a wrong clock, and is dropped lest it block moves. */
export function recentCalls(calledAt: number[], now: number): number[] {
  return calledAt.filter((at) => at > now - HOUR_MS && at < now + CLOCK_SKEW_MS).sort((a, b) => a - b);
}

function doubling(firstMs: number, times: number): number {
  return times < 0 ? 0 : Math.min(firstMs * 2 ** times, LONGEST_PAUSE_MS);
}

/** `others` are the clusters that share the Robot login. */
export function waitMsForNextCall({ calledAt, intent, outage }: Calls, others: Calls[], now: number): number {
  const own = recentCalls(calledAt, now);
  const pauseMs = Math.max(
    doubling(FIRST_PAUSE_MS, own.length - CALLS_WITH_NO_PAUSE),
    doubling(FIRST_RETRY_MS, (intent?.attempts ?? 0) - 1),
  );
  const all = recentCalls([...own, ...others.flatMap((other) => other.calledAt)], now);
  const untilPauseEnds = (own.at(-1) ?? -Infinity) + pauseMs - now;
  const untilAccountHasRoom = (all.at(-CALLS_OF_AN_ACCOUNT) ?? -Infinity) + HOUR_MS - now;
  const outagePauseMs = Math.min(doubling(FIRST_OUTAGE_RETRY_MS, (outage?.calls ?? 0) - 1), LONGEST_OUTAGE_PAUSE_MS);
  const untilRobotIsTried = (recentCalls(outage ? [outage.lastAt] : [], now)[0] ?? -Infinity) + outagePauseMs - now;
  return Math.max(untilPauseEnds, untilAccountHasRoom, untilRobotIsTried, 0);
}
