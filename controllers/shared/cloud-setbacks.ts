import { isRefusal, NoAnswer, Refused } from '../../hetzner/errors.ts';
import type { Secret } from '../../operator/objects.ts';
import { type NotReady, Waiting } from '../../operator/outcomes.ts';
import type { Reader } from '../../operator/pass.ts';
import { Shared } from '../../operator/shared.ts';
import { keepsFailing, LIMIT_REACHED, type Remedy, retryDelayMs, stallOf } from './cloud-refusals.ts';

/** A write to the Cloud API, apart from how it is made. */
export interface Intent {
  /** Such as "add service 443 to balancer 7". */
  what: string;
  /** The reason of the Event that reports it. Writes with the same reason run into the same limits. */
  reason?: string;
  /** A removal may use the budget's reserve. A new resource is retried more slowly, and may lose a race for its name. */
  effect?: 'creates' | 'removes';
  /** For a final refusal that has no remedy of its own. */
  remedy?: Remedy;
}

interface Setback {
  outcome: NotReady;
  count: number;
  /** When the first of these failures in a row came. */
  since: number;
  retryAt: number;
}

type Retrier = Pick<Reader, 'retryAfter'>;

const FIRST_RETRY_MS = 1000;
const FIRST_CREATE_RETRY_MS = 5000;
/** A write that was not repeated for this long after it was due had ceased to be needed. */
const FORGET_MS = 10 * 60_000;

/** An object's failed writes. Much can wake it before one is due again, and each try costs requests. */
export class Setbacks {
  readonly #syncPeriodMs: number;
  readonly #all = new Map<string | undefined, Setback>();

  constructor(syncPeriodMs: number) {
    this.#syncPeriodMs = syncPeriodMs;
  }

  /** Why this write must not be tried yet, if it must not. */
  heldBack(pass: Retrier, { what, reason }: Intent): NotReady | undefined {
    const setback = [what, reason].map((key) => this.#all.get(key)).find((each) => each && each.retryAt > Date.now());
    if (setback) pass.retryAfter(setback.retryAt - Date.now());
    return setback?.outcome;
  }

  /** Makes the write unless it is held back. Its failure is thrown as a reason. */
  async attempt<T>(pass: Retrier, intent: Intent, write: () => Promise<T>): Promise<T> {
    const earlier = this.heldBack(pass, intent);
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
      const setback = this.#setbackAfter(intent, error);
      this.#all.set(intent.what, setback);
      // If one route finds no room, neither will the next fifty.
      if (intent.reason && isRefusal(error, 'resource_limit_exceeded', 'token_readonly')) {
        this.#all.set(intent.reason, setback);
      }
      pass.retryAfter(setback.retryAt - Date.now());
      throw setback.outcome;
    }
  }

  /** Whether `attempt` threw this for the write itself. */
  isOutcomeOf({ what }: Intent, error: unknown): boolean {
    return error === this.#all.get(what)?.outcome;
  }

  /** Holds a write back for a sync period. */
  postpone(what: string, outcome: NotReady): void {
    this.#all.set(what, { outcome, count: 0, since: Date.now(), retryAt: Date.now() + this.#syncPeriodMs });
  }

  #setbackAfter({ what, effect, remedy }: Intent, error: Refused | NoAnswer): Setback {
    const now = Date.now();
    const last = this.#all.get(what);
    const { count, since } = last && now < last.retryAt + FORGET_MS ? last : { count: 0, since: now };
    // Another cluster was quicker. The next try takes the other name.
    const hasLostRace = effect === 'creates' && isRefusal(error, 'uniqueness_error');
    const stall = hasLostRace ? undefined : stallOf(what, error, remedy);
    const firstMs = effect === 'creates' ? FIRST_CREATE_RETRY_MS : FIRST_RETRY_MS;
    const waitMs = stall ? this.#syncPeriodMs : retryDelayMs(count, firstMs, this.#syncPeriodMs);
    const failure = `Failed to ${what}: ${error.message}`;
    const isLasting = now - since >= this.#syncPeriodMs;
    const passing = isLasting ? keepsFailing(failure) : new Waiting('HCloudChangeFailed', `${failure}. Trying again`);
    return { outcome: stall ?? passing, count: count + 1, since, retryAt: now + waitMs };
  }
}

const byInput = new Shared<Setbacks>();

/** Those of the pass's object. A change to its spec or to the credentials clears them. */
export function setbacksOf(pass: Reader, credentials: Secret, syncPeriodMs: number): Setbacks {
  const { uid, generation } = pass.object.metadata;
  const input = `${uid} ${generation} ${credentials.metadata.resourceVersion}`;
  return byInput.use(input, () => new Setbacks(syncPeriodMs), pass.follow);
}
