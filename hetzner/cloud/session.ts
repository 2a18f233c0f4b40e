import { type Static, type TSchema, Type } from 'typebox';
import { Backoff } from '../../time/backoff.ts';
import type { Clock } from '../../time/clock.ts';
import { CredentialsRejected, NoAnswer, type RefusalDetails, Refused, Unavailable } from '../errors.ts';
import { type Endpoint, Transport } from '../transport.ts';
import { checked, trimmed } from '../validation.ts';
import type { CloudBudget, Purpose } from './budget.ts';

const failure = Type.Object({
  error: Type.Object({ code: Type.String(), message: Type.String(), details: Type.Optional(Type.Unknown()) }),
});
const named = Type.Array(Type.Object({ name: Type.String(), messages: Type.Optional(Type.Array(Type.String())) }));
const knownDetails = Type.Object({ fields: Type.Optional(named), limits: Type.Optional(named) });
const anything = Type.Object({});
const LONGEST_DETAILS = 500;
/** Longer than any pause between two tries. */
const FORGET_MS = 3_600_000;

/** Refusals that end by themselves. */
export const TEMPORARY_CODES = ['conflict', 'locked', 'maintenance', 'robot_unavailable'];

/** For the budget check that every request gets. Callers with less urgent requests make a stricter check first. */
function purposeOf(method: string, path: string): Purpose {
  if (method === 'GET') return 'read';
  if (/\/actions\/add_(target|route)$/.test(path)) return 'restore';
  return method === 'DELETE' || /\/actions\/(delete_|remove_|detach_|shutdown)/.test(path) ? 'delete' : 'change';
}

/** Details of an unknown shape are left out: the request was refused all the same. */
function detailsIn(details: unknown): RefusalDetails {
  try {
    return trimmed(knownDetails, details, (problem) => new Error(problem));
  } catch {
    return {};
  }
}

/** Such as " (ip_range: is too small; name)". */
function describe({ fields = [], limits = [] }: RefusalDetails): string {
  const parts = [
    ...fields.map(({ name, messages }) => (messages?.length ? `${name}: ${messages.join(', ')}` : name)),
    ...limits.map(({ name }) => name),
  ];
  return parts.length > 0 ? ` (${parts.join('; ').slice(0, LONGEST_DETAILS)})` : '';
}

/** Requests under one Cloud token: the budget, a rejected token, and the shapes of errors. */
export class CloudSession {
  readonly #clock: Clock;
  readonly #failures: Backoff;
  readonly #transport: Transport;
  readonly #budget: CloudBudget;
  readonly #retryMs: number;
  readonly #wakers = new Set<() => void>();
  /** Set while the token counts as rejected. It cancels the timer that ends that. */
  #rejection?: () => void;
  #isProven = false;
  #probe?: Promise<unknown>;

  constructor(endpoint: Endpoint, token: string, budget: CloudBudget, retryMs: number, clock: Clock) {
    this.#transport = new Transport('Cloud', endpoint, `Bearer ${token}`);
    this.#budget = budget;
    this.#retryMs = retryMs;
    this.#clock = clock;
    this.#failures = new Backoff(clock, FORGET_MS);
  }

  /** For `watch`: wakes when a rejected token gets another try. Inventories do not poll until then. */
  readonly retries = (wake: () => void): (() => void) => {
    const waker = (): void => wake();
    this.#wakers.add(waker);
    return () => this.#wakers.delete(waker);
  };

  /** Allows one more try after a 401. */
  forgetRejection(): void {
    if (!this.#rejection) return;
    this.#rejection();
    this.#rejection = undefined;
    for (const wake of this.#wakers) wake();
  }

  /** Throws if Hetzner has refused this token. */
  assertNotRejected(): void {
    if (this.#rejection) throw new CredentialsRejected('Cloud', 'Hetzner refused the Cloud API token');
  }

  /** Asks Hetzner whether it takes the token now. A read-only one passes. */
  async assertAccepted(): Promise<void> {
    await this.request('GET', '/ssh_keys', anything, { per_page: 1 });
  }

  /** Only a write tells. This one has no field, and so changes nothing, whether or not the group exists. */
  isReadOnly(): Promise<boolean> {
    return this.request('PUT', '/placement_groups/1', anything, {}).then(
      () => false,
      (error: unknown) => (error instanceof Refused ? error.code === 'token_readonly' : Promise.reject(error)),
    );
  }

  /** `input` is the query of a GET, and the body of any other request. The reply keeps only what `schema` names. */
  async request<T extends TSchema>(method: string, path: string, schema: T, input?: object): Promise<Static<T>> {
    // Until Hetzner has accepted the token, requests go one at a time, so that a bad token costs only one.
    while (this.#probe) await this.#probe;
    this.assertNotRejected();
    const exchange = this.trackFailures(`${method} ${path}`, this.#exchange(method, path, schema, input));
    if (!this.#isProven) {
      const release = (): void => {
        this.#probe = undefined;
      };
      this.#probe = exchange.then(release, release);
    }
    return exchange;
  }

  /** Tells a persistent failure of a call from a transient one, by setting `lastingForMs` on the former's error. */
  async trackFailures<R>(call: string, attempt: Promise<R>): Promise<R> {
    try {
      const result = await attempt;
      this.#failures.clear(call);
      return result;
    } catch (error) {
      if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
      const { lastingMs } = this.#failures.fail(call, 0);
      if (lastingMs >= this.#retryMs) error.lastingForMs = lastingMs;
      throw error;
    }
  }

  async #exchange<T extends TSchema>(method: string, path: string, schema: T, input?: object): Promise<Static<T>> {
    const config = method === 'GET' ? { params: input, paramsSerializer: { indexes: null } } : { data: input };
    const send = (): ReturnType<Transport['send']> => this.#transport.send(method, path, config);
    const { status, data } = await this.#budget.spend(purposeOf(method, path), send);

    const unusable = (problem: string): Error =>
      new NoAnswer('Cloud', `Cloud's answer to ${method} ${path} (status ${status}) is unusable: ${problem}`);
    if (status < 300) {
      this.#isProven = true;
      return trimmed(schema, status === 204 ? {} : data, unusable);
    }
    if (status === 429) throw this.#budget.exhaust();
    const failed = (problem: string): Error =>
      status === 503 ? new Unavailable('Cloud', unusable(problem).message) : unusable(problem);
    const { error } = checked(failure, data, () => failed('it names no error'));
    const { code, message } = error;
    if (status >= 500) throw failed(code);
    // A read-only token gets a 401 too, but still serves for reads.
    if (status === 401 && code !== 'token_readonly') this.#reject();
    const details = detailsIn(error.details);
    throw new Refused(
      'Cloud',
      code,
      `Cloud refused ${method} ${path}: ${code}: ${message}${describe(details)}`,
      details,
    );
  }

  #reject(): void {
    this.#isProven = false;
    this.#rejection ??= this.#clock.after(this.#retryMs, () => this.forgetRejection());
    this.assertNotRejected();
  }
}
