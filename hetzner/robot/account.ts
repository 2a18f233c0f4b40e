import { createHash } from 'node:crypto';
import type { Clock } from '../../time/clock.ts';
import { Inventory } from '../inventory.ts';
import type { Endpoint } from '../transport.ts';
import { type Allowance, RobotBudget } from './budget.ts';
import { RobotClient } from './client.ts';
import { LoginGuard } from './login-guard.ts';
import type { FailoverIP, RobotKey, RobotServer, VSwitch } from './schemas.ts';
import { type RobotLogin, RobotSession } from './session.ts';
import { VSwitchMembers } from './vswitch-members.ts';

interface RobotOptions {
  clock: Clock;
  endpoint: Endpoint;
  syncPeriodMs: number;
  /** How long to send nothing after Robot reports a spent allowance. */
  rateLimitPauseMs: number;
  /** Shared by all accounts of a process that has several. */
  logins?: LoginGuard;
}

/** All that is shared by the users of one Robot login. */
export class RobotAccount {
  /** Identifies the account by its webservice user alone: the password may change, but the user's account cannot. */
  readonly loginDigest: string;
  readonly budget: RobotBudget;
  readonly session: RobotSession;
  readonly client: RobotClient;
  readonly servers: Inventory<RobotServer>;
  readonly keys: Inventory<RobotKey>;
  readonly failoverIPs: Inventory<FailoverIP>;
  readonly #vSwitches = new Map<number, Inventory<VSwitch>>();
  readonly #members = new Map<number, VSwitchMembers>();
  readonly #syncPeriodMs: number;
  readonly #absentFailoverIPs = new Set<string>();
  #absentFromDoubtfulListing?: Set<number>;

  constructor(
    login: RobotLogin,
    { endpoint, syncPeriodMs, rateLimitPauseMs, clock, logins = new LoginGuard(clock) }: RobotOptions,
  ) {
    this.loginDigest = createHash('sha256').update(login.user).digest('hex').slice(0, 16);
    this.#syncPeriodMs = syncPeriodMs;
    this.budget = new RobotBudget(rateLimitPauseMs, clock);
    this.session = new RobotSession(endpoint, login, this.budget, logins, clock);
    this.client = new RobotClient(this.session);
    this.servers = this.#inventory(
      'GET /server',
      () => this.#listServers(),
      (server) => server.server_number,
    );
    this.keys = this.#inventory(
      'GET /key',
      () => this.client.listKeys(),
      (key) => key.fingerprint,
    );
    this.failoverIPs = this.#inventory(
      'GET /failover',
      () => this.client.listFailoverIPs().finally(() => this.#absentFailoverIPs.clear()),
      ({ ip }) => ip,
    );
  }

  /** A direct read, which the inventory takes in. */
  async rereadFailoverIP(ip: string): Promise<FailoverIP | undefined> {
    const found = await this.client.getFailoverIP(ip);
    if (found) this.failoverIPs.put(found);
    else this.failoverIPs.remove(ip);
    return found;
  }

  /** Reads an address that the listing lacks, once per listing, to leave requests for other clusters' failovers. */
  async confirmFailoverIPAbsence(ip: string): Promise<FailoverIP | undefined> {
    if (this.#absentFailoverIPs.has(ip)) return undefined;
    const found = await this.rereadFailoverIP(ip);
    if (!found) this.#absentFailoverIPs.add(ip);
    return found;
  }

  /**
   * For a server that the listing lacks. It is read directly, once for each listing, only if that was empty or had an
   * entry that could not be read: the hosts of other accounts must not cost a request each.
   */
  async confirmAbsence(id: number): Promise<RobotServer | undefined> {
    const absent = this.#absentFromDoubtfulListing;
    if (!absent || absent.has(id)) return undefined;
    const server = await this.client.getServer(id);
    if (server) this.servers.put(server);
    else absent.add(id);
    return server;
  }

  /** Holds this one vSwitch, or nothing if Robot does not know it. Only a direct read gives the members. */
  vSwitch(id: number): Inventory<VSwitch> {
    const read = async (): Promise<VSwitch[]> => [(await this.client.getVSwitch(id)) ?? []].flat();
    const inventory = this.#vSwitches.get(id) ?? this.#inventory('GET /vswitch', read, (vSwitch) => vSwitch.id);
    this.#vSwitches.set(id, inventory);
    return inventory;
  }

  vSwitchMembers(id: number): VSwitchMembers {
    const members =
      this.#members.get(id) ?? new VSwitchMembers(id, this.vSwitch(id), this.client, this.budget, this.session.clock);
    this.#members.set(id, members);
    return members;
  }

  async #listServers(): Promise<RobotServer[]> {
    let isWhole = true;
    const servers = await this.client.listServers(() => (isWhole = false));
    this.#absentFromDoubtfulListing = isWhole && servers.length > 0 ? undefined : new Set();
    return servers;
  }

  #inventory<T>(allowance: Allowance, list: () => Promise<T[]>, idOf: (entry: T) => number | string): Inventory<T> {
    const paceMs = (): number => this.budget.paceMs(allowance);
    return new Inventory({
      api: 'Robot',
      clock: this.session.clock,
      list,
      idOf,
      paceMs,
      syncPeriodMs: this.#syncPeriodMs,
    });
  }
}
