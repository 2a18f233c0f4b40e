import type { Clock } from './clock.ts';

export interface BackoffPolicy {
  /** The pause after the first failure. */
  firstMs: number;
  longestMs: number;
  /** What each further failure multiplies the pause by. Default: 2. */
  factor?: number;
  /** This many failures get no pause, and the next counts as the first. */
  freeFailures?: number;
}

/** The pause after this many failures in a row. */
export function backoffMs(
  failures: number,
  { firstMs, longestMs, factor = 2, freeFailures = 0 }: BackoffPolicy,
): number {
  return failures > freeFailures ? Math.min(firstMs * factor ** (failures - freeFailures - 1), longestMs) : 0;
}

/** The failures in a row of one thing. */
export interface Streak {
  failures: number;
  /** From the first of them to the last. */
  lastingMs: number;
  /** From the last of them to the next try. */
  pauseMs: number;
}

interface Entry<T> {
  failures: number;
  since: number;
  retryAt: number;
  cause: T;
}

/** What was not tried again for this long after it was due is no longer needed. */
const FORGET_MS = 10 * 60_000;

/** Up to a fifth less, so that what failed together is not retried together, but never less than the first pause. */
function jittered(pauseMs: number, { firstMs }: BackoffPolicy): number {
  return Math.max(Math.round(pauseMs * (1 - Math.random() / 5)), Math.min(firstMs, pauseMs));
}

/** Failures in a row by key, each with its cause and the time of its next try. */
export class Backoff<T = void> {
  readonly #clock: Clock;
  readonly #forgetMs: number;
  readonly #entries = new Map<string, Entry<T>>();
  #sweepAt = 0;

  constructor(clock: Clock, forgetMs: number = FORGET_MS) {
    this.#clock = clock;
    this.#forgetMs = forgetMs;
  }

  /** Counts a failure. `pause` is a policy, or a fixed time. `causeOf` says what `pending` and `last` are to return. */
  fail(key: string, pause: BackoffPolicy | number, causeOf?: (streak: Streak) => T): Streak & { cause: T } {
    const now = this.#clock.now();
    this.#sweep(now);
    const earlier = this.#entry(key);
    const [failures, since] = [(earlier?.failures ?? 0) + 1, earlier?.since ?? now];
    const pauseMs = typeof pause === 'number' ? pause : jittered(backoffMs(failures, pause), pause);
    const streak = { failures, lastingMs: now - since, pauseMs };
    const cause = causeOf?.(streak) as T;
    this.#entries.set(key, { failures, since, retryAt: now + pauseMs, cause });
    return { ...streak, cause };
  }

  /** The last failure, while its pause lasts. */
  pending(key: string): { cause: T; waitMs: number } | undefined {
    const last = this.last(key);
    return last && last.waitMs > 0 ? last : undefined;
  }

  /** The last failure, even after its pause. */
  last(key: string): { cause: T; failures: number; waitMs: number } | undefined {
    const entry = this.#entry(key);
    return entry && { cause: entry.cause, failures: entry.failures, waitMs: entry.retryAt - this.#clock.now() };
  }

  /** Call after a success, or when the cause may have been fixed. */
  clear(key: string): void {
    this.#entries.delete(key);
  }

  /** Clears the streaks whose cause matches, and returns their keys. */
  clearAll(matches: (cause: T) => boolean = () => true): string[] {
    const keys = [...this.#entries].filter(([, { cause }]) => matches(cause)).map(([key]) => key);
    for (const key of keys) this.clear(key);
    return keys;
  }

  #entry(key: string): Entry<T> | undefined {
    const entry = this.#entries.get(key);
    return entry && this.#clock.now() < entry.retryAt + this.#forgetMs ? entry : undefined;
  }

  #sweep(now: number): void {
    if (now < this.#sweepAt) return;
    this.#sweepAt = now + FORGET_MS;
    for (const key of this.#entries.keys()) if (!this.#entry(key)) this.clear(key);
  }
}
