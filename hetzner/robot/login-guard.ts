import pLimit from 'p-limit';
import type { Clock } from '../../time/clock.ts';
import { Deferred } from '../errors.ts';

const WINDOW_MS = 600_000;
/** One more locks the caller's address out, whichever accounts they were for. */
const MAX_FAILURES = 2;

/** A login that has never worked was not sent, since it might be the failure that locks every account out. */
export class LoginPostponed extends Deferred {}

/** The failed logins of one process, under all of its credentials. */
export class LoginGuard {
  readonly #clock: Clock;
  #failedAt: number[] = [];
  readonly #oneAtATime = pLimit(1);

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get hasRecentFailure(): boolean {
    return this.#recentFailures().length > 0;
  }

  noteFailure(): void {
    this.#failedAt = [...this.#recentFailures(), this.#clock.now()];
  }

  /** Runs the first request of a login. Such requests go one at a time, so that each knows how the last one ended. */
  trial<R>(send: () => Promise<R>): Promise<R> {
    return this.#oneAtATime(() => {
      this.#assertFailureAffordable();
      return send();
    });
  }

  #assertFailureAffordable(): void {
    const decisive = this.#recentFailures().at(-MAX_FAILURES);
    if (decisive === undefined) return;
    const dueAt = decisive + WINDOW_MS;
    const cause = 'Robot has refused two logins within ten minutes, and a third would lock this address out';
    const message = `${cause}. This login is tried at ${this.#clock.stampInSeconds(dueAt)}; those that have worked go on`;
    throw new LoginPostponed('Robot', message, dueAt - this.#clock.now());
  }

  #recentFailures(): number[] {
    return this.#failedAt.filter((at) => at > this.#clock.now() - WINDOW_MS);
  }
}
