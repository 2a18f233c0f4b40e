import { Backoff, type BackoffPolicy } from '../../time/backoff.ts';
import type { Clock } from '../../time/clock.ts';
import { NoAnswer, Refused, Unavailable } from '../errors.ts';

/** A refusal by Robot. The more often the same request has met it, the longer the pause before the next. */
export class RobotRefusal extends Refused {
  readonly retryAfterMs: number;

  constructor(code: string, message: string, retryAfterMs: number) {
    super('Robot', code, message);
    this.retryAfterMs = retryAfterMs;
  }
}

/** The same request has failed too often in a row to count as transient. */
export class RobotKeepsFailing extends NoAnswer {
  readonly retryAfterMs: number;
  /** Robot as a whole was unavailable, so another request would have fared no better. */
  readonly isOutage: boolean;

  constructor(message: string, retryAfterMs: number, isOutage = false) {
    super('Robot', message);
    this.retryAfterMs = retryAfterMs;
    this.isOutage = isOutage;
    this.hadNoEffect = isOutage;
  }
}

const USUAL: BackoffPolicy = { firstMs: 2000, longestMs: 300_000 };
/** A whole account has 50 resets an hour, and one server that cannot be reset must not use them up. */
const OF_RESETS: BackoffPolicy = { firstMs: 10_000, longestMs: 1_800_000, factor: 4 };
/** During an outage a request uses up no allowance, and a failover may be waiting for the end of it. */
export const DURING_OUTAGE: BackoffPolicy = { firstMs: 2000, longestMs: 60_000 };
/** This many unanswered requests in a row count as transient. */
const FREE_FAILURES = 2;
const FORGET_MS = 3_600_000;

/** Each has its own streak, since an outage says nothing about the request. */
const FAILURE_KINDS = ['refusal', 'no answer', 'outage'] as const;

function isReset(request: string): boolean {
  return request.startsWith('POST /reset/');
}

/** How each request, named by its method, path and form, has fared since it last succeeded. */
export class RequestBackoff {
  readonly #backoff: Backoff<Refused | NoAnswer>;

  constructor(clock: Clock) {
    this.#backoff = new Backoff(clock, FORGET_MS);
  }

  /** A reset is not sent again during its pause, whatever wakes its caller. */
  throwIfHeldBack(request: string): void {
    for (const kind of isReset(request) ? FAILURE_KINDS : []) {
      const error = this.#backoff.pending(`${kind} ${request}`)?.cause;
      if (error instanceof RobotRefusal) throw error;
      if (!(error instanceof RobotKeepsFailing)) continue;
      // The earlier call may have had an effect, but this one is not sent.
      throw Object.assign(new RobotKeepsFailing(error.message, error.retryAfterMs, error.isOutage), {
        hadNoEffect: true,
      });
    }
  }

  noteSuccess(request: string): void {
    for (const kind of FAILURE_KINDS) this.#backoff.clear(`${kind} ${request}`);
  }

  /** Returns the error to throw, which tells how long to wait unless the failure counts as transient. */
  noteFailure(request: string, error: Refused | NoAnswer): Refused | NoAnswer {
    const policy = isReset(request) ? OF_RESETS : USUAL;
    if (error instanceof Refused) {
      return this.#backoff.fail(
        `refusal ${request}`,
        policy,
        ({ pauseMs }) => new RobotRefusal(error.code, error.message, pauseMs),
      ).cause;
    }
    const isOutage = error instanceof Unavailable;
    const pause = { ...(isOutage ? DURING_OUTAGE : policy), freeFailures: FREE_FAILURES };
    return this.#backoff.fail(`${isOutage ? 'outage' : 'no answer'} ${request}`, pause, ({ pauseMs }) =>
      pauseMs > 0 ? new RobotKeepsFailing(error.message, pauseMs, isOutage) : error,
    ).cause;
  }
}
