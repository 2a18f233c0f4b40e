import type { Clock } from '../../time/clock.ts';
import { RateLimited } from '../errors.ts';

const HOUR_MS = 3_600_000;
const USUAL_LIMIT = 3600;
const SHORTEST_PACE_MS = 250;
/** Polls of several pages are slower: they mean a large fleet, where some change is under way for long periods. */
const PACE_PER_PAGE_MS = 750;
/** Of the project's requests, the most that one list takes while no caller is polling for a change. */
const SHARE_AT_REST = 0.2;
/** Longer than one refill, so that a crowd of waiting callers does not wake for each single request. */
const SHORTEST_WAIT_MS = 5000;

/**
 * The share of the usual limit that each purpose leaves untouched, so the later ones get the last requests and the
 * first of the refill. A deletion needs reads, so they reach into its reserve.
 */
const RESERVES = {
  /** What a workload cluster asks for. */
  service: 0.5,
  /** Keeps the targets of a Service's load balancer in step with the machines. */
  target: 0.25,
  change: 0.05,
  /** Gives a target to a load balancer that is running out of them. */
  restore: 0.03,
  read: 0.025,
  delete: 0,
};
export type Purpose = keyof typeof RESERVES;

/** A project's requests. Others spend from them too, so Hetzner's headers correct our count with every reply. */
export class CloudBudget {
  readonly #clock: Clock;
  #limit = USUAL_LIMIT;
  #reported = { remaining: this.#limit, at: 0 };
  #inFlight = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Throws if a request for this purpose must not be sent now. */
  assertRoom(purpose: Purpose): void {
    const lacking = RESERVES[purpose] * Math.min(this.#limit, USUAL_LIMIT) + 1 - this.#left;
    if (lacking > 0) throw this.#rateLimited(lacking);
  }

  /** Sends a request if there is room for it, and learns from the reply's headers. */
  async spend<R extends { headers: Record<string, unknown> }>(purpose: Purpose, send: () => Promise<R>): Promise<R> {
    this.assertRoom(purpose);
    this.#inFlight++;
    let headers: Record<string, unknown> = {};
    try {
      const reply = await send();
      headers = reply.headers;
      return reply;
    } finally {
      const [limit, remaining] = [Number(headers['ratelimit-limit']), Number(headers['ratelimit-remaining'])];
      const counted = this.#refilled - 1;
      if (limit > 0) this.#limit = limit;
      this.#reported = { remaining: remaining >= 0 ? remaining : counted, at: this.#clock.now() };
      this.#inFlight--;
    }
  }

  /** Hetzner answered 429. */
  exhaust(): RateLimited {
    this.#reported = { remaining: 0, at: this.#clock.now() };
    return this.#rateLimited(1);
  }

  /** The time between polls of this many requests: short until half the limit is spent, then half the refill rate. */
  paceMs(requests: number): number {
    if (this.#left <= this.#limit / 2) return requests * 2 * this.#refillMs;
    return requests > 1 ? requests * PACE_PER_PAGE_MS : SHORTEST_PACE_MS;
  }

  /** The least time between idle lists of this many pages. One page is free, so a short list keeps its sync period. */
  restMs(pages: number): number {
    return ((pages - 1) * this.#refillMs) / SHARE_AT_REST;
  }

  remaining(): [string, number][] {
    return [['project', Math.max(Math.floor(this.#left), 0)]];
  }

  get #refillMs(): number {
    return HOUR_MS / this.#limit;
  }

  get #refilled(): number {
    return Math.min(this.#reported.remaining + (this.#clock.now() - this.#reported.at) / this.#refillMs, this.#limit);
  }

  get #left(): number {
    return this.#refilled - this.#inFlight;
  }

  #rateLimited(lacking: number): RateLimited {
    const message = `The Cloud project's ${this.#limit} requests an hour are nearly spent`;
    return new RateLimited('Cloud', message, Math.max(lacking * this.#refillMs, SHORTEST_WAIT_MS));
  }
}
