import { type Static, Type } from 'typebox';
import { Inventory, NO_WATCH } from '../inventory.ts';
import { prices } from './catalogue.ts';
import type { Connection } from './collection.ts';

const DAY_MS = 86_400_000;
/** After a failure too: nothing waits for a price. */
const PACE_MS = 15 * 60_000;

const reply = Type.Object({
  pricing: Type.Object({
    currency: Type.String(),
    primary_ips: Type.Array(Type.Object({ type: Type.String(), prices })),
    load_balancer_types: Type.Array(Type.Object({ name: Type.String(), prices })),
    volume: Type.Object({ price_per_gb_month: Type.Object({ net: Type.String() }) }),
    /** A surcharge on the server's price. */
    server_backup: Type.Object({ percentage: Type.String() }),
  }),
});
export type PriceList = Static<typeof reply>['pricing'];

/** The project's price list, as an inventory of one entry. A server brings the price of its own type along. */
export class Pricing extends Inventory<PriceList> {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    const { clock, session } = connection;
    const list = async (): Promise<PriceList[]> => [(await session.request('GET', '/pricing', reply)).pricing];
    super({ api: 'Cloud', clock, list, idOf: () => 0, syncPeriodMs: DAY_MS, paceMs: () => PACE_MS });
    this.#connection = connection;
  }

  /** It sends one request a day. */
  async ofToday(): Promise<PriceList | undefined> {
    return this.get(NO_WATCH, 0, { notBefore: this.#connection.clock.now() - DAY_MS });
  }
}
