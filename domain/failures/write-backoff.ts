import { isRefusal, NoAnswer, Refused, Unavailable } from '../../hetzner/errors.ts';
import type { Secret } from '../../operator/objects.ts';
import { type NotReady, Waiting } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { keepsFailing, LIMIT_REACHED, type Remedy, retryDelayMs, stallOf } from './cloud-refusals.ts';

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

interface FailedWrite {
  outcome: NotReady;
  count: number;
  /** When the first of these failures in a row came. */
  since: number;
  retryAt: number;
}

type Retrier = Pick<BaseScope, 'requeueAfter'>;

const FIRST_RETRY_MS = 1000;
const FIRST_CREATE_RETRY_MS = 5000;
/** A load balancer may be waiting for a target when the outage ends. */
const LAST_OUTAGE_RETRY_MS = 30_000;
/** A write that was not repeated for this long after it was due had ceased to be needed. */
const FORGET_MS = 10 * 60_000;

/** An object's failed writes. Much can wake it before one is due again, and each try costs requests. */
export class WriteBackoff {
  readonly #syncPeriodMs: number;
  readonly #all = new Map<string | undefined, FailedWrite>();

  constructor(syncPeriodMs: number) {
    this.#syncPeriodMs = syncPeriodMs;
  }

  /** Why this write must not be tried yet, if it must not. */
  heldBack(scope: Retrier, { what, reason }: CloudWrite): NotReady | undefined {
    const failed = [what, reason].map((key) => this.#all.get(key)).find((each) => each && each.retryAt > Date.now());
    if (failed) scope.requeueAfter(failed.retryAt - Date.now());
    return failed?.outcome;
  }

  /** Makes the write unless it is held back. Its failure is thrown as a reason. */
  async attempt<T>(scope: Retrier, intent: CloudWrite, write: () => Promise<T>): Promise<T> {
    const earlier = this.heldBack(scope, intent);
    if (earlier) throw earlier;
    try {
      const result = await write();
      // A removal may have made room for what was refused.
      for (const [key, { outcome }] of this.#all) {
        const hasRoom = intent.effect === 'removes' && outcome.reason === LIMIT_REACHED;
        if (key === intent.what || hasRoom) this.#all.delete(key);
      }
      return result;
    } catch (error) {
      if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
      const failed = this.#failedWriteAfter(intent, error);
      this.#all.set(intent.what, failed);
      // If one route finds no room, neither will the next fifty.
      if (intent.reason && isRefusal(error, 'resource_limit_exceeded', 'token_readonly')) {
        this.#all.set(intent.reason, failed);
      }
      scope.requeueAfter(failed.retryAt - Date.now());
      throw failed.outcome;
    }
  }

  /** Whether `attempt` threw this for the write itself. */
  isOutcomeOf({ what }: CloudWrite, error: unknown): boolean {
    return error === this.#all.get(what)?.outcome;
  }

  /** Holds a write back for a sync period. */
  postpone(what: string, outcome: NotReady): void {
    this.#all.set(what, { outcome, count: 0, since: Date.now(), retryAt: Date.now() + this.#syncPeriodMs });
  }

  #failedWriteAfter({ what, effect, remedy }: CloudWrite, error: Refused | NoAnswer): FailedWrite {
    const now = Date.now();
    const last = this.#all.get(what);
    const { count, since } = last && now < last.retryAt + FORGET_MS ? last : { count: 0, since: now };
    // Another cluster was quicker. The next try takes the other name.
    const hasLostRace = effect === 'creates' && isRefusal(error, 'uniqueness_error');
    const stall = hasLostRace ? undefined : stallOf(what, error, remedy);
    const firstMs = effect === 'creates' ? FIRST_CREATE_RETRY_MS : FIRST_RETRY_MS;
    const lastMs = Math.min(this.#syncPeriodMs, error instanceof Unavailable ? LAST_OUTAGE_RETRY_MS : Infinity);
    const waitMs = stall ? this.#syncPeriodMs : retryDelayMs(count, firstMs, lastMs);
    const failure = `Failed to ${what}: ${error.message}`;
    const isLasting = now - since >= this.#syncPeriodMs;
    const passing = isLasting ? keepsFailing(failure) : new Waiting('HCloudChangeFailed', `${failure}. Trying again`);
    return { outcome: stall ?? passing, count: count + 1, since, retryAt: now + waitMs };
  }
}

const byInput = new RefCounted<WriteBackoff>();

/** The failed writes of the reconcile's object. A change to its spec or to the credentials clears them. */
export function writeBackoffOf(scope: BaseScope, credentials: Secret, syncPeriodMs: number): WriteBackoff {
  const { uid, generation } = scope.object.metadata;
  const input = `${uid} ${generation} ${credentials.metadata.resourceVersion}`;
  return byInput.use(input, () => new WriteBackoff(syncPeriodMs), scope.watch);
}
