import type { Clock } from '../time/clock.ts';

/** A token bucket: `burst` uses at once, and then one in each `refillMs`. */
export class TokenBucket {
  readonly #clock: Clock;
  readonly #burst: number;
  readonly #refillMs: number;
  #fullAt = 0;

  constructor(clock: Clock, burst: number, refillMs: number) {
    this.#clock = clock;
    this.#burst = burst;
    this.#refillMs = refillMs;
  }

  get waitMs(): number {
    return Math.max(this.#fullAt - (this.#burst - 1) * this.#refillMs - this.#clock.now(), 0);
  }

  take(): boolean {
    if (this.waitMs > 0) return false;
    this.charge();
    return true;
  }

  /** Takes a token even if there is none. The debt lengthens the next wait. */
  charge(): void {
    this.#fullAt = Math.max(this.#fullAt, this.#clock.now()) + this.#refillMs;
  }
}

export type Rate = readonly [burst: number, refillMs: number];

/**
 * Limits the calls that someone else can make us send. Calls that fail have a bucket of their own, so they are bounded
 * too, and yet an outage costs nothing afterwards: one token there lets any number of successful calls through.
 */
export class Allowance {
  readonly successes: TokenBucket;
  readonly failures: TokenBucket;

  constructor(clock: Clock, successes: Rate, failures: Rate) {
    this.successes = new TokenBucket(clock, ...successes);
    this.failures = new TokenBucket(clock, ...failures);
  }

  get waitMs(): number {
    return Math.max(this.successes.waitMs, this.failures.waitMs);
  }

  /** Counts a call by how it ends. Check `waitMs` before starting it. */
  async count<T>(call: Promise<T>): Promise<T> {
    try {
      const result = await call;
      this.successes.charge();
      return result;
    } catch (error) {
      this.failures.charge();
      throw error;
    }
  }
}
