import { randomUUID } from 'node:crypto';
import { type Reply, type Request, type Routes, route, Simulator } from '../simulator.ts';
import { ERRORS_BY_CALL, FAILOVER_ERRORS, GENERAL_ERRORS, linesOf } from './errors.ts';
import { FailoverIPs } from './failover.ts';
import { failure } from './replies.ts';
import { type ListedServer, type StoredKey, serverRoutes } from './servers.ts';
import { VSwitches } from './vswitches.ts';

const HOUR_MS = 3_600_000;
const LOCK_OUT_MS = 600_000;
const FAILED_LOGINS_UNTIL_LOCK_OUT = 3;

function loginOf({ headers }: Request): [user: string, password: string] {
  const [user = '', ...rest] = Buffer.from(headers.authorization?.replace(/^Basic /, '') ?? '', 'base64')
    .toString()
    .split(':');
  return [user, rest.join(':')];
}

/** One Robot account. */
export class RobotSimulator extends Simulator {
  readonly user = `#ws+${randomUUID().slice(0, 8)}`;
  password: string = randomUUID();
  readonly servers = new Map<number, ListedServer>();
  /** By fingerprint. */
  readonly keys = new Map<string, StoredKey>();
  readonly vSwitches = new VSwitches(this.servers);
  readonly failoverIPs = new FailoverIPs(this.servers);
  /** Requests an hour, by method and first path segment. The rest have 500. */
  readonly limits: Record<string, number> = {
    'GET /server': 200,
    'POST /server': 200,
    'POST /key': 200,
    'POST /vswitch': 100,
    'DELETE /vswitch': 100,
    'POST /reset': 50,
    'GET /failover': 100,
    'POST /failover': 50,
    'DELETE /failover': 50,
  };
  readonly #routes: Routes = {
    ...serverRoutes(this.servers, this.keys),
    ...this.vSwitches.routes,
    ...this.failoverIPs.routes,
  };
  readonly #countedAt = new Map<string, number[]>();

  /** Robot blocks the caller's address. Here each account has its own count, so that tests can share a listener. */
  get isLockedOut(): boolean {
    const failed = this.log.filter(({ status, at }) => status === 401 && at > Date.now() - LOCK_OUT_MS);
    return failed.length >= FAILED_LOGINS_UNTIL_LOCK_OUT;
  }

  limitOf(counter: string): number {
    return this.limits[counter] ?? 500;
  }

  /** Answers a call, such as `POST /reset/{}`, with one of its errors, until the returned function is called. */
  fail(call: string, code: string): () => void {
    const status = (ERRORS_BY_CALL[call] ?? FAILOVER_ERRORS[call])?.[code] ?? GENERAL_ERRORS[code];
    if (!status) throw new Error(`Robot does not answer ${call} with ${code}`);
    return this.intercept(({ method, path }, proceed) =>
      linesOf(call).test(`${method} ${path}`) ? failure(status, code) : proceed(),
    );
  }

  protected answer(request: Request): Reply {
    if (this.isLockedOut || loginOf(request)[1] !== this.password) return failure(401, 'UNAUTHORIZED');
    const counter = `${request.method} /${request.path.split('/')[1]}`;
    const counted = (this.#countedAt.get(counter) ?? []).filter((at) => at > Date.now() - HOUR_MS);
    const limit = this.limitOf(counter);
    if (counted.length >= limit) return failure(403, 'RATE_LIMIT_EXCEEDED', { max_requests: limit, interval: 3600 });
    this.#countedAt.set(counter, [...counted, Date.now()]);
    return route(this.#routes, request) ?? failure(404, 'NOT_FOUND');
  }
}

/** The webservice: hands each request to its user's account. */
export function answerAsRobot(accounts: RobotSimulator[], request: Request): Reply | Promise<Reply> {
  return accounts.find(({ user }) => user === loginOf(request)[0])?.handle(request) ?? failure(401, 'UNAUTHORIZED');
}
