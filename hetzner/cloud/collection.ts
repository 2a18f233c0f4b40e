import { type Static, type TSchema, Type } from 'typebox';
import { Deferred, ignoring, isRefusal, NoAnswer } from '../errors.ts';
import { Inventory } from '../inventory.ts';
import { nullable } from '../validation.ts';
import { type Actions, type Started, started } from './actions.ts';
import type { CloudBudget } from './budget.ts';
import type { CloudSession } from './session.ts';

export type Labels = Record<string, string>;

/** What every resource that users create has. */
export const resourceFields = {
  id: Type.Integer(),
  name: Type.String(),
  labels: Type.Record(Type.String(), Type.String()),
};
export const protection = Type.Object({ delete: Type.Boolean() });

export interface Connection {
  session: CloudSession;
  budget: CloudBudget;
  actions: Actions;
  syncPeriodMs: number;
}

const PER_PAGE = 50;
const meta = Type.Object({ pagination: Type.Object({ next_page: nullable(Type.Integer()) }) });
type Page<T> = Record<string, T[]> & { meta: Static<typeof meta> };

/** Where one kind of resource lives, and the schemas of its replies. */
export interface Kind {
  singular: string;
  plural: string;
  one: TSchema;
  page: TSchema;
  /** Sent with every list. */
  query: object;
}

export function kindOf(singular: string, schema: TSchema, query: object = {}): Kind {
  const plural = `${singular}s`;
  const one = Type.Object({ ...started.properties, [singular]: schema });
  return { singular, plural, one, page: Type.Object({ [plural]: Type.Array(schema), meta }), query };
}

async function listAll<T>(session: CloudSession, kind: Kind, filter: object = {}): Promise<T[]> {
  const entries: T[] = [];
  for (let page: number | null = 1; page !== null; ) {
    const query: object = { ...kind.query, ...filter, page, per_page: PER_PAGE };
    const reply = (await session.request('GET', `/${kind.plural}`, kind.page, query)) as Page<T>;
    const next = reply.meta.pagination.next_page;
    if (next !== null && next <= page) throw new NoAnswer('Cloud', `Cloud's pages of ${kind.plural} run in a circle`);
    entries.push(...(reply[kind.plural] ?? []));
    page = next;
  }
  return entries;
}

/** The inventory of one kind of Cloud resource. Writes go through it, so that it shows them at once. */
export class Collection<T extends { id: number }> extends Inventory<T> {
  protected readonly connection: Connection;
  readonly #kind: Kind;
  /** The names of creates that may or may not have taken effect. */
  readonly #unanswered = new Set<string>();

  constructor(connection: Connection, kind: Kind) {
    const { session, budget, syncPeriodMs } = connection;
    let pages = 1;
    const list = async (): Promise<T[]> => {
      const entries = await listAll<T>(session, kind);
      pages = Math.max(Math.ceil(entries.length / PER_PAGE), 1);
      return entries;
    };
    super({ api: 'Cloud', list, idOf: ({ id }) => id, syncPeriodMs, paceMs: () => budget.paceMs(pages) });
    this.connection = connection;
    this.#kind = kind;
  }

  /** A direct read. Undefined means that Hetzner said "no such thing", never that the call failed. */
  async reread(id: number): Promise<T | undefined> {
    const reply = await this.#send('GET', `/${id}`).catch(ignoring('not_found'));
    if (!reply) this.remove(id);
    return reply?.entry;
  }

  /** A direct search by `name` or `label_selector`. Unlike a paged list of everything, it proves absence. */
  async search(filter: { name: string } | { label_selector: string }): Promise<T[]> {
    const entries = await listAll<T>(this.connection.session, this.#kind, filter);
    for (const entry of entries) this.put(entry);
    return entries;
  }

  /** `labels` replaces the whole set. */
  async update(id: number, changes: { name?: string; labels?: Labels }): Promise<T> {
    return (await this.#send('PUT', `/${id}`, changes)).entry;
  }

  /** Resolves once Hetzner has confirmed that the resource is gone. */
  async delete(id: number): Promise<void> {
    const { session, actions } = this.connection;
    const reply = await session.request('DELETE', `/${this.#kind.plural}/${id}`, started).catch(ignoring('not_found'));
    if (reply) await actions.finish(reply);
    this.remove(id);
  }

  /** Starts a create. If an earlier one of this name got no answer, it first looks whether that took effect. */
  protected async post(request: { name: string }): Promise<Started & { entry: T }> {
    const { name } = request;
    if (this.#unanswered.has(name)) {
      const found = await this.search({ name });
      this.#unanswered.delete(name);
      if (found.length > 0) throw new Deferred('Cloud', `Found ${name}, whose creation had got no answer`, 0);
    }
    try {
      return await this.#send('POST', '', request);
    } catch (error) {
      if (error instanceof NoAnswer) this.#unanswered.add(name);
      // The holder of the name may be ours and not listed yet. If so, this wakes its owner.
      if (isRefusal(error, 'uniqueness_error')) await this.search({ name });
      throw error;
    }
  }

  /** Creates a resource, and resolves to it once it is complete. */
  protected async postAndWait(request: { name: string }): Promise<T> {
    const reply = await this.post(request);
    if (!reply.action && !reply.actions?.length) return reply.entry;
    return this.#settle(reply.entry.id, () => this.connection.actions.finish(reply));
  }

  /** Starts an action, without waiting for it. */
  protected start(id: number, verb: string, body?: object): Promise<Started> {
    return this.connection.session.request('POST', `/${this.#kind.plural}/${id}/actions/${verb}`, started, body);
  }

  /** Runs an action to its end, and resolves to the changed resource. */
  protected act(id: number, verb: string, body?: object): Promise<T> {
    return this.#settle(id, async () => this.connection.actions.finish(await this.start(id, verb, body)));
  }

  async #settle(id: number, work: () => Promise<void>): Promise<T> {
    try {
      await work();
    } catch (error) {
      // A refusal hints that our entry is out of date, and a lost reply may hide a change.
      if (!(error instanceof Deferred)) await this.reread(id).catch(() => {});
      throw error;
    }
    return (await this.#send('GET', `/${id}`)).entry;
  }

  async #send(method: string, path: string, body?: object): Promise<Started & { entry: T }> {
    const { singular, plural, one } = this.#kind;
    const reply = await this.connection.session.request(method, `/${plural}${path}`, one, body);
    const entry = (reply as Record<string, T>)[singular] as T;
    this.put(entry);
    return { ...(reply as Started), entry };
  }
}
