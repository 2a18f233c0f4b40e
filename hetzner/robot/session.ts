import type { Static, TSchema } from 'typebox';
import { CredentialsRejected, NoAnswer, Refused } from '../errors.ts';
import { type Endpoint, Transport } from '../transport.ts';
import { checked } from '../validation.ts';
import type { Allowance, RobotBudget } from './budget.ts';
import { failure } from './schemas.ts';

export interface RobotLogin {
  user: string;
  password: string;
}

type Form = Record<string, string | number | (string | number)[]>;

/** Three failed logins lock the caller's address out, so a password change must never meet three requests. */
const MAX_IN_FLIGHT = 2;

/** Requests under one Robot login: the budget, the lock-out, and the shapes of errors. */
export class RobotSession {
  readonly #transport: Transport;
  readonly #budget: RobotBudget;
  readonly #waiting: (() => void)[] = [];
  #login: 'untried' | 'accepted' | 'rejected' = 'untried';
  #inFlight = 0;

  constructor(endpoint: Endpoint, { user, password }: RobotLogin, budget: RobotBudget) {
    this.#transport = new Transport(
      'Robot',
      endpoint,
      `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`,
    );
    this.#budget = budget;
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

  async request<T extends TSchema>(method: string, path: string, schema: T, form?: Form): Promise<Static<T>> {
    const allowance = `${method} /${path.split('/')[1]}` as Allowance;
    const { status, data } = await this.#inTurn(async () => {
      this.assertNotRejected();
      this.#budget.spend(allowance);
      const reply = await this.#transport.send(method, path, { data: form && encode(form) });
      if (reply.status === 401) this.#login = 'rejected';
      else if (reply.status < 500 && this.#login === 'untried') this.#login = 'accepted';
      return reply;
    });
    if (status === 401) this.assertNotRejected();

    const unusable = (problem: string): Error =>
      new NoAnswer('Robot', `Robot's answer to ${method} ${path} (status ${status}) is unusable: ${problem}`);
    if (status < 300) return checked(schema, data, unusable);
    const { code, message, missing, invalid } = checked(failure, data, () => unusable('it names no error')).error;
    if (code === 'RATE_LIMIT_EXCEEDED') throw this.#budget.pause(allowance);
    if (status >= 500) throw unusable(code);
    const fields = [...(missing ?? []), ...(invalid ?? [])].join(', ');
    const detail = [code, message, fields].filter(Boolean).join(': ');
    throw new Refused('Robot', code, `Robot refused ${method} ${path}: ${detail}`);
  }

  async #inTurn<R>(send: () => Promise<R>): Promise<R> {
    while (this.#inFlight >= (this.#login === 'accepted' ? MAX_IN_FLIGHT : 1)) {
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    this.#inFlight++;
    try {
      return await send();
    } finally {
      this.#inFlight--;
      for (const resume of this.#waiting.splice(0)) resume();
    }
  }
}

function encode(form: Form): URLSearchParams {
  const pairs = Object.entries(form).flatMap(([name, value]): [string, string][] =>
    Array.isArray(value) ? value.map((item) => [`${name}[]`, String(item)]) : [[name, String(value)]],
  );
  return new URLSearchParams(pairs);
}
