import type { Clock } from '../../time/clock.ts';
import { RateLimited } from '../errors.ts';

const HOUR_MS = 3_600_000;
const SHORTEST_PACE_MS = 500;

/** Requests an hour. Robot counts by method and first path segment. */
const LIMITS = {
  'GET /server': 200,
  'POST /server': 200,
  'GET /reset': 500,
  'POST /reset': 50,
  'GET /boot': 500,
  'POST /boot': 500,
  'DELETE /boot': 500,
  'GET /key': 500,
  'POST /key': 200,
  'GET /failover': 100,
  'POST /failover': 50,
  'DELETE /failover': 50,
  'GET /firewall': 500,
  'GET /vswitch': 500,
  'POST /vswitch': 100,
  'DELETE /vswitch': 100,
};
export type Allowance = keyof typeof LIMITS;

/** One account's requests of the last hour. Robot sends no rate-limit headers, so we count for ourselves. */
export class RobotBudget {
  readonly #clock: Clock;
  readonly #sentAt = new Map<Allowance, number[]>();
  readonly #pausedUntil = new Map<Allowance, number>();
  readonly #pauseMs: number;

  constructor(pauseMs: number, clock: Clock) {
    this.#clock = clock;
    this.#pauseMs = pauseMs;
  }

  /** Counts a request, or throws if it must not be sent. */
  spend(allowance: Allowance): void {
    this.assertRoom(allowance);
    this.#recent(allowance).push(this.#clock.now());
  }

  /** Takes back a request that Robot did not take up. If Robot has counted it all the same, it will say so. */
  refund(allowance: Allowance): void {
    this.#recent(allowance).pop();
  }

  assertRoom(allowance: Allowance): void {
    const sent = this.#recent(allowance);
    const spentUntil = sent.length < LIMITS[allowance] ? 0 : (sent[0] ?? 0) + HOUR_MS;
    const waitMs = Math.max(spentUntil, this.#pausedUntil.get(allowance) ?? 0) - this.#clock.now();
    if (waitMs > 0) throw rateLimited(allowance, waitMs);
  }

  /** Robot refused: others spend from this account too. It does not say for how long, so we ask again after a pause. */
  pause(allowance: Allowance): RateLimited {
    this.#pausedUntil.set(allowance, this.#clock.now() + this.#pauseMs);
    return rateLimited(allowance, this.#pauseMs);
  }

  /** The time between polls. It is short until a quarter of the allowance is spent; then polls get half its rate. */
  paceMs(allowance: Allowance): number {
    const limit = LIMITS[allowance];
    return this.#recent(allowance).length < limit / 4 ? SHORTEST_PACE_MS : (2 * HOUR_MS) / limit;
  }

  /** Whether a request that can be done without should be sent. */
  hasHalfLeft(allowance: Allowance): boolean {
    return this.#recent(allowance).length < LIMITS[allowance] / 2;
  }

  remaining(): [Allowance, number][] {
    return (Object.keys(LIMITS) as Allowance[]).map((allowance) => {
      const isPaused = (this.#pausedUntil.get(allowance) ?? 0) > this.#clock.now();
      return [allowance, isPaused ? 0 : LIMITS[allowance] - this.#recent(allowance).length];
    });
  }

  #recent(allowance: Allowance): number[] {
    const sent = (this.#sentAt.get(allowance) ?? []).filter((at) => at > this.#clock.now() - HOUR_MS);
    this.#sentAt.set(allowance, sent);
    return sent;
  }
}

function rateLimited(allowance: Allowance, waitMs: number): RateLimited {
  const message = `Robot's ${LIMITS[allowance]} requests an hour for ${allowance} are spent`;
  return new RateLimited('Robot', message, waitMs);
}
