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

interface Streak {
  refusals: number;
  failures: number;
  /** Counted apart, since they use up no allowance and say nothing about the request. */
  outages: number;
  lastAt: number;
  error?: RobotRefusal | RobotKeepsFailing;
}

const HICCUPS = 2;
/** A failover may be waiting for the end of the outage. */
const LONGEST_OUTAGE_PAUSE_MS = 60_000;
const MEMORY_MS = 3_600_000;

/** A whole account has 50 resets an hour, and one server that cannot be reset must not use them up. */
function isReset(request: string): boolean {
  return request.startsWith('POST /reset/');
}

function pauseMs(request: string, earlier: number): number {
  return isReset(request) ? Math.min(10_000 * 4 ** earlier, 1_800_000) : shortPauseMs(earlier);
}

function shortPauseMs(earlier: number): number {
  return Math.min(2000 * 2 ** earlier, 300_000);
}

/** How each request, named by its method, path and form, has fared since it last succeeded. */
export class RequestBackoff {
  readonly #streaks = new Map<string, Streak>();

  /** A reset is not sent again during its pause, whatever wakes its caller. */
  throwIfHeldBack(request: string): void {
    const { error, lastAt = 0 } = this.#streaks.get(request) ?? {};
    if (!error || !isReset(request) || Date.now() >= lastAt + error.retryAfterMs) return;
    if (error instanceof RobotRefusal) throw error;
    // The earlier call may have had an effect, but this one is not sent.
    throw Object.assign(new RobotKeepsFailing(error.message, error.retryAfterMs, error.isOutage), {
      hadNoEffect: true,
    });
  }

  noteSuccess(request: string): void {
    this.#streaks.delete(request);
  }

  noteRefusal(request: string, { code, message }: Refused): RobotRefusal {
    const streak = this.#extend(request);
    const refusal = new RobotRefusal(code, message, pauseMs(request, streak.refusals++));
    streak.error = refusal;
    return refusal;
  }

  noteFailure(request: string, error: NoAnswer): NoAnswer {
    const streak = this.#extend(request);
    const isOutage = error instanceof Unavailable;
    const earlier = (isOutage ? streak.outages++ : streak.failures++) - HICCUPS;
    const waitMs = isOutage ? Math.min(shortPauseMs(earlier), LONGEST_OUTAGE_PAUSE_MS) : pauseMs(request, earlier);
    streak.error = earlier < 0 ? undefined : new RobotKeepsFailing(error.message, waitMs, isOutage);
    return streak.error ?? error;
  }

  #extend(request: string): Streak {
    for (const [each, { lastAt }] of this.#streaks) if (lastAt < Date.now() - MEMORY_MS) this.#streaks.delete(each);
    const streak = { refusals: 0, failures: 0, outages: 0, ...this.#streaks.get(request), lastAt: Date.now() };
    this.#streaks.set(request, streak);
    return streak;
  }
}
