import { Backoff } from '../../time/backoff.ts';
import type { Clock } from '../../time/clock.ts';
import { Deferred, isRefusal, type Refused } from '../errors.ts';
import type { Inventory, Watcher } from '../inventory.ts';
import type { RobotBudget } from './budget.ts';
import type { RobotClient } from './client.ts';
import { UNKNOWN_MEMBERSHIP } from './replies.ts';
import type { VSwitch } from './schemas.ts';

export type MemberChange = 'add' | 'remove';

/** Refusals of a whole batch that a single server can cause. Robot does not say which server it was. */
export const SERVER_REFUSALS = [
  'SERVER_NOT_FOUND',
  'VSWITCH_NOT_AVAILABLE',
  'VSWITCH_VLAN_NOT_UNIQUE',
  'VSWITCH_SERVER_LIMIT_REACHED',
  'VSWITCH_PER_SERVER_LIMIT_REACHED',
];

const ALLOWANCES = { add: 'POST /vswitch', remove: 'DELETE /vswitch' } as const;
const GATHER_MS = 1000;
const [SHORTEST_POLL_MS, LONGEST_POLL_MS] = [1000, 20_000];
export const FIRST_REFUSAL_PAUSE_MS = 30_000;
const AFTER_REFUSAL = { firstMs: FIRST_REFUSAL_PAUSE_MS, longestMs: 30 * 60_000 };

/** Undefined for a server that is no member. An entry with no number may be any server's. */
export function membershipOf(vSwitch: VSwitch | undefined, serverNumber: number): string | undefined {
  const entryOf = (number?: number): { status: string } | undefined =>
    vSwitch?.server.find((member) => member.server_number === number);
  return (entryOf(serverNumber) ?? entryOf(undefined))?.status;
}

/** Robot has several words for a change that is under way, and refuses every other change meanwhile. */
function isChanging({ server }: VSwitch): boolean {
  return server.some(({ status }) => !['ready', 'failed', UNKNOWN_MEMBERSHIP].includes(status));
}

/** Changes to one vSwitch's members: one at a time, with all servers that ask together in one request. */
export class VSwitchMembers {
  readonly #id: number;
  readonly #inventory: Inventory<VSwitch>;
  readonly #client: RobotClient;
  readonly #budget: RobotBudget;
  readonly #clock: Clock;
  readonly #refusals: Backoff<Refused>;
  #batch?: { change: MemberChange; numbers: Set<number>; sent: Promise<void> };
  #wroteAt = 0;

  constructor(id: number, inventory: Inventory<VSwitch>, client: RobotClient, budget: RobotBudget, clock: Clock) {
    this.#clock = clock;
    this.#refusals = new Backoff(clock);
    this.#id = id;
    this.#inventory = inventory;
    this.#client = client;
    this.#budget = budget;
  }

  /** How often to look while waiting: a change that has taken long is unlikely to end in the next second. */
  get pollMs(): number {
    return Math.min(Math.max((this.#clock.now() - this.#wroteAt) / 4, SHORTEST_POLL_MS), LONGEST_POLL_MS);
  }

  /** The vSwitch as it is after our last write, whose reply tells nothing and may have been lost. */
  read(watcher: Watcher, notBefore = 0): Promise<VSwitch | undefined> {
    return this.#inventory.get(watcher, this.#id, { notBefore: Math.max(notBefore, this.#wroteAt + 1) });
  }

  /** Keeps reading for as long as the caller watches. */
  async poll(watcher: Watcher): Promise<void> {
    await this.#inventory.get(watcher, this.#id, { pollMs: this.pollMs });
  }

  /**
   * Asks for a change if the vSwitch, as `seen` by `read`, can take one. Returning promises nothing: read again, and
   * ask again if need be. `beforeWrite` runs first, and the request has ended when this does.
   */
  async request(change: MemberChange, number: number, seen: VSwitch, beforeWrite: () => Promise<void>): Promise<void> {
    this.#throwIfRefused(change, number);
    if (isChanging(seen)) return;
    const waitMs = this.#wroteAt + this.#budget.paceMs(ALLOWANCES[change]) - this.#clock.now();
    if (waitMs > GATHER_MS) throw new Deferred('Robot', `Waiting for the next change to vSwitch ${this.#id}`, waitMs);
    await beforeWrite();
    // Another batch has gone since the caller's read.
    if (this.#inventory.readAt <= this.#wroteAt) return;
    this.#batch ??= this.#gather(change);
    if (this.#batch.change !== change) return;
    this.#batch.numbers.add(number);
    await this.#batch.sent;
    this.#throwIfRefused(change, number);
  }

  #gather(change: MemberChange): { change: MemberChange; numbers: Set<number>; sent: Promise<void> } {
    const numbers = new Set<number>();
    const sent = this.#clock
      .sleep(GATHER_MS)
      .then(() => this.#send(change, [...numbers]))
      .finally(() => {
        [this.#batch, this.#wroteAt] = [undefined, this.#clock.now()];
      });
    return { change, numbers, sent };
  }

  /** A refused batch is halved until it passes or the server at fault stands alone. The rest ask again. */
  async #send(change: MemberChange, numbers: number[]): Promise<void> {
    try {
      if (change === 'add') await this.#client.addVSwitchMembers(this.#id, numbers);
      else await this.#client.removeVSwitchMembers(this.#id, numbers);
      for (const number of numbers) this.#refusals.clear(`${change} ${number}`);
    } catch (error) {
      if (isRefusal(error, ...SERVER_REFUSALS)) {
        if (numbers.length > 1) await this.#send(change, numbers.slice(0, numbers.length / 2));
        else this.#refusals.fail(`${change} ${numbers[0]}`, AFTER_REFUSAL, () => error);
      } else if (!isRefusal(error, 'VSWITCH_IN_PROCESS')) throw error;
    }
  }

  #throwIfRefused(change: MemberChange, number: number): void {
    const refusal = this.#refusals.pending(`${change} ${number}`);
    if (refusal) throw refusal.cause;
  }
}
