import { randomBytes } from 'node:crypto';
import type { RobotSimulator } from '../robot/robot.ts';
import { type Reply, type Request, type Routes, route, Simulator } from '../simulator.ts';
import { Actions } from './actions.ts';
import { Images, ServerTypes, SshKeys } from './catalogue.ts';
import { Certificates } from './certificates.ts';
import { callOf, documentedErrors } from './error-codes.ts';
import { Firewalls } from './firewalls.ts';
import { LoadBalancers } from './load-balancers.ts';
import { Networks } from './networks.ts';
import { violationsOf } from './openapi.ts';
import { PlacementGroups } from './placement-groups.ts';
import { PrimaryIPs } from './primary-ips.ts';
import { failure, paged } from './replies.ts';
import { illTyped } from './request-types.ts';
import { Servers } from './servers.ts';
import { Volumes } from './volumes.ts';

const HOUR_MS = 3_600_000;

/** One Cloud project. The paths in its log have no `/v1`. */
export class CloudSimulator extends Simulator {
  token = randomBytes(32).toString('hex');
  /** They work too, as during a rotation. */
  earlierTokens: string[] = [];
  access: 'read-write' | 'read-only' | 'revoked' = 'read-write';
  /** Requests an hour. */
  limit = 3600;
  /** Where a request or a reply departed from Hetzner's description of the API. */
  readonly violations = new Set<string>();
  /** Off in the benchmark, where the check would take more time than the operator. */
  checksDescription = true;
  /** The same owner's dedicated servers and vSwitches. */
  readonly robot: RobotSimulator;
  readonly actions = new Actions();
  readonly serverTypes = new ServerTypes();
  readonly images = new Images();
  readonly sshKeys = new SshKeys();
  readonly servers: Servers = new Servers(this);
  readonly networks: Networks = new Networks(this);
  readonly loadBalancers: LoadBalancers = new LoadBalancers(this);
  readonly placementGroups: PlacementGroups = new PlacementGroups(this);
  readonly firewalls: Firewalls = new Firewalls(this);
  readonly certificates: Certificates = new Certificates(this);
  readonly volumes: Volumes = new Volumes(this);
  readonly primaryIPs = new PrimaryIPs();
  readonly #routes: Routes;
  #budget = { remaining: this.limit, at: 0 };

  constructor(robot: RobotSimulator) {
    super();
    this.robot = robot;
    const { actions, serverTypes, images, sshKeys, servers, networks, loadBalancers, placementGroups, firewalls } =
      this;
    const parts = [servers, actions, serverTypes, images, sshKeys, networks, loadBalancers, placementGroups, firewalls];
    this.#routes = Object.assign(
      {},
      ...[...parts, this.certificates, this.volumes, this.primaryIPs].map((part) => part.routes),
    );
  }

  /** It refills evenly. Set it to stand for the project's other clients. */
  get remaining(): number {
    return Math.min(this.#budget.remaining + ((Date.now() - this.#budget.at) * this.limit) / HOUR_MS, this.limit);
  }

  set remaining(remaining: number) {
    this.#budget = { remaining, at: Date.now() };
  }

  /** Answers a call, such as `DELETE /servers/{id}`, with one of its errors until the returned function is called. */
  failCall(call: string, code: string): () => void {
    const reply = documentedErrors(call).get(code);
    if (!reply) throw new Error(`Hetzner documents no ${code} for ${call}`);
    return this.intercept((request, proceed) => (callOf(request) === call ? reply : proceed()));
  }

  /** Answers every list and search of these kinds, such as `networks`, with nothing, until the result is called. */
  listNothing(...plurals: string[]): () => void {
    return this.intercept((request, proceed) => {
      const plural = request.path.slice(1);
      return request.method === 'GET' && plurals.includes(plural) ? paged(request, plural, [], Object) : proceed();
    });
  }

  protected answer(request: Request): Reply {
    if (this.access === 'revoked') return failure(401, 'unauthorized');
    const reply = this.#spendOn(request);
    for (const violation of this.checksDescription ? violationsOf(request, reply) : []) this.violations.add(violation);
    const fullAt = Date.now() + ((this.limit - this.remaining) * HOUR_MS) / this.limit;
    const headers = {
      'RateLimit-Limit': String(this.limit),
      'RateLimit-Remaining': String(Math.floor(this.remaining)),
      'RateLimit-Reset': String(Math.ceil(fullAt / 1000)),
    };
    // An interceptor may hold the reply back while the resource changes.
    return { status: reply.status, body: reply.body && JSON.parse(JSON.stringify(reply.body)), headers };
  }

  #spendOn(request: Request): Reply {
    if (this.remaining < 1) return failure(429, 'rate_limit_exceeded');
    this.remaining--;
    if (this.access === 'read-only' && request.method !== 'GET') return failure(401, 'token_readonly');
    return illTyped(request) ?? route(this.#routes, request) ?? failure(404, 'not_found', 'no such endpoint');
  }
}

/** The API: hands each request to its token's project. */
export function answerAsCloud(projects: CloudSimulator[], request: Request): Reply | Promise<Reply> {
  const project = projects.find(({ token, earlierTokens }) =>
    [token, ...earlierTokens].some((one) => request.headers.authorization === `Bearer ${one}`),
  );
  return project?.handle({ ...request, path: request.path.replace(/^\/v1/, '') }) ?? failure(401, 'unauthorized');
}
