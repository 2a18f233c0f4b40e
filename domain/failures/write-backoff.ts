import { isRefusal, NoAnswer, Refused, Unavailable } from '../../hetzner/errors.ts';
import type { Secret } from '../../operator/objects.ts';
import { type NotReady, Waiting } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { Backoff } from '../../time/backoff.ts';
import type { Clock } from '../../time/clock.ts';
import { keepsFailing, LIMIT_REACHED, type Remedy, stallOf } from './cloud-refusals.ts';

/** A write to the Cloud API, apart from how it is made. */
export interface CloudWrite {
  /** Such as "add service 443 to load balancer 7". */
  what: string;
  /** The reason of the Event that reports it. Writes with the same reason run into the same limits. */
  reason?: string;
  /** A removal may use the budget's reserve. A new resource is retried more slowly, and may lose a race for its name. */
  effect?: 'creates' | 'removes';
  /** For a final refusal that has no remedy of its own. */
  remedy?: Remedy;
}

type Retrier = Pick<BaseScope, 'requeueAfter'>;

const FIRST_RETRY_MS = 1000;
const FIRST_CREATE_RETRY_MS = 5000;
/** A load balancer may be waiting for a target when the outage ends. */
const LAST_OUTAGE_RETRY_MS = 30_000;

/** An object's failed writes. Much can wake it before one is due again, and each try costs requests. */
export class WriteBackoff {
  readonly #syncPeriodMs: number;
  readonly #backoff: Backoff<NotReady>;

  constructor(clock: Clock, syncPeriodMs: number) {
    this.#backoff = new Backoff(clock);
    this.#syncPeriodMs = syncPeriodMs;
  }

  /** Why this write must not be tried yet, if it must not. */
  heldBack(scope: Retrier, { what, reason = '' }: CloudWrite): NotReady | undefined {
    const failed = this.#backoff.pending(what) ?? this.#backoff.pending(reason);
    if (failed) scope.requeueAfter(failed.waitMs);
    return failed?.cause;
  }

  /** Makes the write unless it is held back. Its failure is thrown as a reason. */
  async attempt<T>(scope: Retrier, intent: CloudWrite, write: () => Promise<T>): Promise<T> {
    const earlier = this.heldBack(scope, intent);
    if (earlier) throw earlier;
    try {
      const result = await write();
      this.#backoff.clear(intent.what);
      // A removal may have made room for what was refused.
      if (intent.effect === 'removes') this.#backoff.clearAll(({ reason }) => reason === LIMIT_REACHED);
      return result;
    } catch (error) {
      if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
      const { cause, pauseMs } = this.#noteFailure(intent, error);
      // If one route finds no room, neither will the next fifty.
      if (intent.reason && isRefusal(error, 'resource_limit_exceeded', 'token_readonly')) {
        this.#backoff.fail(intent.reason, pauseMs, () => cause);
      }
      scope.requeueAfter(pauseMs);
      throw cause;
    }
  }

  /** Whether `attempt` threw this for the write itself. */
  isOutcomeOf({ what }: CloudWrite, error: unknown): boolean {
    return error === this.#backoff.last(what)?.cause;
  }

  /** Holds a write back for a sync period. */
  postpone(what: string, outcome: NotReady): void {
    this.#backoff.clear(what);
    this.#backoff.fail(what, this.#syncPeriodMs, () => outcome);
  }

  #noteFailure({ what, effect, remedy }: CloudWrite, error: Refused | NoAnswer): { cause: NotReady; pauseMs: number } {
    // Another cluster was quicker. The next try takes the other name.
    const hasLostRace = effect === 'creates' && isRefusal(error, 'uniqueness_error');
    const stall = hasLostRace ? undefined : stallOf(what, error, remedy);
    if (stall) return this.#backoff.fail(what, this.#syncPeriodMs, () => stall);
    const firstMs = effect === 'creates' ? FIRST_CREATE_RETRY_MS : FIRST_RETRY_MS;
    const lastMs = Math.min(this.#syncPeriodMs, error instanceof Unavailable ? LAST_OUTAGE_RETRY_MS : Infinity);
    const failure = `Failed to ${what}: ${error.message}`;
    return this.#backoff.fail(what, { firstMs, longestMs: Math.max(lastMs, firstMs) }, ({ lastingMs }) =>
      lastingMs >= this.#syncPeriodMs
        ? keepsFailing(failure)
        : new Waiting('HCloudChangeFailed', `${failure}. Trying again`),
    );
  }
}

const byInput = new RefCounted<WriteBackoff>();

/** The failed writes of the reconcile's object. A change to its spec or to the credentials clears them. */
export function writeBackoffOf(scope: BaseScope, credentials: Secret, syncPeriodMs: number): WriteBackoff {
  const { uid, generation } = scope.object.metadata;
  const input = `${uid} ${generation} ${credentials.metadata.resourceVersion}`;
  return byInput.use(input, () => new WriteBackoff(scope.clock, syncPeriodMs), scope.watch);
}
