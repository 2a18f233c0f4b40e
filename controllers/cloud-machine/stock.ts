import type { ServerRequest } from '../../hetzner/cloud/servers.ts';
import { isRefusal } from '../../hetzner/errors.ts';
import type { Clock } from '../../time/clock.ts';

const LONGEST_MEMORY_MS = 5 * 60_000;
/** For this long after a first create, others of its kind go out side by side. */
const TRUST_MS = 30_000;
/** A first create that hangs holds up the others no longer than this. */
const LONGEST_WAIT_MS = 5000;

export type Order = Pick<ServerRequest, 'server_type' | 'location' | 'placement_group'>;

const keyOf = ({ server_type, location }: Order): string => `${server_type} in ${location}`;

/** What the creates of one project have shown to be sold out. Only a create is proof: Hetzner's listing can be wrong. */
export class Stock {
  readonly #clock: Clock;
  readonly #memoryMs: number;
  readonly #sellOuts = new Map<string, { refusal: unknown; until: number }>();
  readonly #firstCreates = new Map<string, { ended: Promise<void>; until: number }>();

  constructor(clock: Clock, syncPeriodMs: number) {
    this.#clock = clock;
    this.#memoryMs = Math.min(syncPeriodMs, LONGEST_MEMORY_MS);
  }

  /** Calls `send`, or throws Hetzner's recent refusal of the same type and location. In a burst, one create goes first. */
  async order<T>(order: Order, send: () => Promise<T>): Promise<T> {
    const key = keyOf(order);
    const first = this.#firstCreates.get(key);
    const isFirst = !first || first.until <= this.#clock.now();
    if (!isFirst) await first.ended;
    const sellOut = this.#sellOuts.get(key);
    if (sellOut && sellOut.until > this.#clock.now()) throw sellOut.refusal;

    const reply = send().catch((error: unknown) => {
      this.noteFailure(order, error);
      throw error;
    });
    if (isFirst) this.#firstCreates.set(key, { ended: this.#endOf(reply), until: this.#clock.now() + TRUST_MS });
    return reply;
  }

  noteFailure(order: Order, error: unknown): void {
    // In a placement group, a placement error may be the group's alone.
    const codes = order.placement_group ? ['resource_unavailable'] : ['resource_unavailable', 'placement_error'];
    if (!isRefusal(error, ...codes)) return;
    this.#sellOuts.set(keyOf(order), { refusal: error, until: this.#clock.now() + this.#memoryMs });
    this.#firstCreates.delete(keyOf(order));
  }

  #endOf(reply: Promise<unknown>): Promise<void> {
    return new Promise((resolve) => {
      const cancel = this.#clock.after(LONGEST_WAIT_MS, resolve);
      const end = (): void => {
        cancel();
        resolve();
      };
      reply.then(end, end);
    });
  }
}
