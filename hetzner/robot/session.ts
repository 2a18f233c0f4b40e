import pLimit from 'p-limit';
import type { Static, TSchema } from 'typebox';
import type { Clock } from '../../time/clock.ts';
import { CredentialsRejected, NoAnswer, Refused, Unavailable } from '../errors.ts';
import { type Endpoint, Transport } from '../transport.ts';
import { checked } from '../validation.ts';
import { RequestBackoff } from './backoff.ts';
import type { Allowance, RobotBudget } from './budget.ts';
import type { LoginGuard } from './login-guard.ts';
import { failure } from './schemas.ts';

export interface RobotLogin {
  user: string;
  password: string;
}

type Form = Record<string, string | number | (string | number)[]>;

/** Three failed logins lock the caller's address out, so a password change must never meet three requests. */
const MAX_IN_FLIGHT = 2;
/** Robot refuses a login at once, so a slow call that has lasted this long need not hold up the others. */
const LOGIN_VERDICT_MS = 3000;

function allowanceOf(method: string, path: string): Allowance {
  return `${method} /${path.split('/')[1]}` as Allowance;
}

/** What restores service goes first: a cluster's endpoint, and then a server that hangs. Robot allows few of either. */
function rankOf(allowance: Allowance): number {
  if (allowance.endsWith(' /failover')) return 0;
  return allowance === 'POST /reset' ? 1 : 2;
}

/** Requests under one Robot login: the budget, the lock-out, and the shapes of errors. */
export class RobotSession {
  readonly clock: Clock;
  readonly #transport: Transport;
  readonly #budget: RobotBudget;
  readonly #logins: LoginGuard;
  readonly #backoff: RequestBackoff;
  readonly #limit = pLimit(1);
  /** The most urgent first. */
  readonly #waiting: { rank: number; run: () => Promise<void> }[] = [];
  #login: 'untried' | 'accepted' | 'rejected' = 'untried';

  constructor(
    endpoint: Endpoint,
    { user, password }: RobotLogin,
    budget: RobotBudget,
    logins: LoginGuard,
    clock: Clock,
  ) {
    this.clock = clock;
    this.#backoff = new RequestBackoff(clock);
    this.#transport = new Transport(
      'Robot',
      endpoint,
      `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`,
    );
    this.#budget = budget;
    this.#logins = logins;
  }

  /** Allows one more try after a 401. */
  forgetRejection(): void {
    if (this.#login === 'rejected') this.#login = 'untried';
  }

  /** Throws if Robot has refused this login. */
  assertNotRejected(): void {
    if (this.#login !== 'rejected') return;
    throw new CredentialsRejected('Robot', 'Robot refused the webservice user or password');
  }

  /** `slowMs` is the time that a call gets which is known to take long. */
  async request<T extends TSchema>(
    method: string,
    path: string,
    schema: T,
    form?: Form,
    slowMs?: number,
  ): Promise<Static<T>> {
    const body = form && encode(form);
    const request = `${method} ${path} ${body?.toString() ?? ''}`;
    this.#backoff.throwIfHeldBack(request);
    try {
      const reply = await this.#exchange(method, path, schema, body, slowMs);
      this.#backoff.noteSuccess(request);
      return reply;
    } catch (error) {
      if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
      if (error instanceof Unavailable) this.#budget.refund(allowanceOf(method, path));
      const noted = this.#backoff.noteFailure(request, error);
      if (noted instanceof NoAnswer) noted.hadNoEffect ||= method === 'GET';
      throw noted;
    }
  }

  async #exchange<T extends TSchema>(
    method: string,
    path: string,
    schema: T,
    body?: URLSearchParams,
    slowMs?: number,
  ): Promise<Static<T>> {
    const allowance = allowanceOf(method, path);
    const send = async (): Promise<{ status: number; data: unknown }> => {
      this.#budget.spend(allowance);
      const reply = await this.#transport.send(method, path, { data: body }, slowMs);
      if (reply.status === 401) {
        this.#login = 'rejected';
        this.#logins.noteFailure();
      } else if (reply.status < 500 && this.#login === 'untried') this.#login = 'accepted';
      return reply;
    };
    const { status, data } = await this.#limited(allowance, slowMs !== undefined, async () => {
      this.assertNotRejected();
      return this.#login === 'accepted' ? send() : this.#logins.trial(send);
    });
    if (status === 401) this.assertNotRejected();

    const unusable = (problem: string): Error =>
      new NoAnswer('Robot', `Robot's answer to ${method} ${path} (status ${status}) is unusable: ${problem}`);
    if (status < 300) return checked(schema, data, unusable);
    const Failure = status === 503 ? Unavailable : NoAnswer;
    const unnamed = (): Error => new Failure('Robot', unusable('it names no error').message);
    const { code, message, missing, invalid } = checked(failure, data, unnamed).error;
    if (code === 'RATE_LIMIT_EXCEEDED') throw this.#budget.pause(allowance);
    const fields = [...(missing ?? []), ...(invalid ?? [])].join(', ');
    const detail = [code, message, fields].filter(Boolean).join(': ');
    if (status >= 500) throw new Failure('Robot', `Robot failed at ${method} ${path} (status ${status}): ${detail}`);
    throw new Refused('Robot', code, `Robot refused ${method} ${path}: ${detail}`);
  }

  /** The limit is set again as each request ends, before the next one starts. */
  #limited<R>(allowance: Allowance, isSlow: boolean, send: () => Promise<R>): Promise<R> {
    const setLimit = (): void => {
      this.#limit.concurrency = this.#login === 'accepted' && !this.#logins.hasRecentFailure ? MAX_IN_FLIGHT : 1;
    };
    setLimit();
    return new Promise((resolve) => {
      const run = async (): Promise<void> => {
        const reply = send().finally(setLimit);
        resolve(reply);
        const ended = reply.catch(() => {});
        await (isSlow ? Promise.race([ended, this.clock.sleep(LOGIN_VERDICT_MS)]) : ended);
      };
      const rank = rankOf(allowance);
      this.#waiting.splice(this.#waiting.findLastIndex((each) => each.rank <= rank) + 1, 0, { rank, run });
      // Each turn goes to the most urgent request that is waiting by then.
      void this.#limit(() => this.#waiting.shift()?.run());
    });
  }
}

function encode(form: Form): URLSearchParams {
  const pairs = Object.entries(form).flatMap(([name, value]): [string, string][] =>
    Array.isArray(value) ? value.map((item) => [`${name}[]`, String(item)]) : [[name, String(value)]],
  );
  return new URLSearchParams(pairs);
}
