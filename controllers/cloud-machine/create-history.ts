import { COMMON_REMEDIES, isFinalRefusal, keepsFailing, type Remedies } from '../../domain/failures/cloud-refusals.ts';
import { SOLD_OUT } from '../../hetzner/cloud/servers.ts';
import { ActionFailed, isRefusal, type NoAnswer, Refused } from '../../hetzner/errors.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { Backoff } from '../../time/backoff.ts';
import type { Clock } from '../../time/clock.ts';
import type { Order } from './stock.ts';

const RETRIES = { firstMs: 5000, longestMs: 5 * 60_000 };
/** Even a final refusal is retried, since it may be fixed at Hetzner without our seeing it, as by a raised limit. */
const STALLED_RETRY_MS = 10 * 60_000;

const REMEDIES: Remedies = {
  ...COMMON_REMEDIES,
  uniqueness_error: [
    'ServerNameTaken',
    'Another server in the project has this name: rename it, or delete the Machine',
  ],
  resource_limit_exceeded: [
    'ServerLimitReached',
    "Free some of the project's resources, or have Hetzner raise the limit",
  ],
};

interface FailedWrite {
  error: Refused | NoAnswer;
  isLasting: boolean;
}

function outcomeOf({ error, isLasting }: FailedWrite, waitMs: number): NotReady {
  const known = error instanceof Refused ? REMEDIES[error.code] : undefined;
  if (known || isFinalRefusal(error, SOLD_OUT)) {
    const otherwise = ['ServerCreateFailedIrrecoverableError', 'Correct the cause, or roll out a new machine'] as const;
    const [reason, remedy] = known ?? otherwise;
    return new Stalled(reason, `${error.message}. ${remedy}`, waitMs);
  }
  const { message } = error;
  if (isRefusal(error, ...SOLD_OUT)) {
    const advice = `${message}. Trying again; spec.fallbackTypes and spec.fallbackLocations can name other types and locations`;
    return isLasting
      ? new Stalled('ServerTypeUnavailable', advice, waitMs)
      : new Waiting('ServerTypeUnavailable', advice, waitMs);
  }
  return isLasting
    ? keepsFailing(message, waitMs)
    : new Waiting('ServerCreateFailed', `${message}. Trying again`, waitMs);
}

/** A machine's failed creates, and when to try again. Many events reconcile it sooner, and each try costs a request. */
export class CreateHistory {
  /** Of the last create that Hetzner accepted. */
  actionID?: number;
  /** What that create asked for. */
  order?: Order;
  /** Servers that Hetzner accepted and then found no room for. */
  lateSellOuts = 0;
  readonly #syncPeriodMs: number;
  #input?: string;
  readonly #backoff: Backoff<FailedWrite>;

  constructor(clock: Clock, syncPeriodMs: number) {
    this.#backoff = new Backoff(clock);
    this.#syncPeriodMs = syncPeriodMs;
  }

  get hasFailed(): boolean {
    return this.#backoff.last('create') !== undefined;
  }

  /** Throws until the next try is due. `input` is a digest of that try: with other input, there is no reason to wait. */
  assertDue(input: string): void {
    if (input !== (this.#input ?? input)) this.#backoff.clearAll();
    this.#input = input;
    const pending = this.#backoff.pending('create');
    if (pending) throw outcomeOf(pending.cause, pending.waitMs);
  }

  /** Call when the machine stalls for another cause: the fix for that may also fix what Hetzner last refused. */
  forgetFailures(): void {
    this.#backoff.clearAll();
  }

  /** Remembers the failure, schedules the next try, and returns the outcome to report. */
  noteFailure(error: Refused | NoAnswer): NotReady {
    if (error instanceof ActionFailed && SOLD_OUT.includes(error.code)) this.lateSellOuts++;
    const pause = isFinalRefusal(error, SOLD_OUT) ? STALLED_RETRY_MS : RETRIES;
    const { cause, pauseMs } = this.#backoff.fail('create', pause, ({ lastingMs }) => ({
      error,
      isLasting: lastingMs >= this.#syncPeriodMs,
    }));
    return outcomeOf(cause, pauseMs);
  }
}
