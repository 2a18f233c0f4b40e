import { Type } from 'typebox';
import type { Clock } from '../../time/clock.ts';
import { afterAcceptance, Deferred, ignoring, isRefusal, NoAnswer } from '../errors.ts';
import { type Freshness, Inventory, type Term, type Watcher, withID } from '../inventory.ts';
import { type Actions, type Started, started } from './actions.ts';
import type { CloudBudget } from './budget.ts';
import { type Kind, listAll, listPages, PER_PAGE } from './kind.ts';
import type { CloudSession } from './session.ts';

export type Labels = Record<string, string>;

/** What every resource that users create has. */
export const resourceFields = {
  id: Type.Integer(),
  name: Type.String(),
  labels: Type.Record(Type.String(), Type.String(), { default: {} }),
};
export const protection = Type.Object({ delete: Type.Boolean() });

export function withName(name: string): Term {
  return `name ${name}`;
}

export function withLabel(key: string, value: string): Term {
  return `label ${key}=${value}`;
}

export interface Connection {
  clock: Clock;
  session: CloudSession;
  budget: CloudBudget;
  actions: Actions;
  syncPeriodMs: number;
}

type Entry = { id: number; name?: string | null; labels?: Labels };

/** The pages that hold these IDs in a list sorted by ID, unless others have created or deleted something since. */
function pagesWith(ids: unknown[], all: Entry[]): Set<number> {
  const wanted = new Set(ids);
  const sorted = all.map(({ id }) => id).sort((a, b) => a - b);
  return new Set(sorted.flatMap((id, index) => (wanted.has(id) ? Math.floor(index / PER_PAGE) + 1 : [])));
}

/** The inventory of one kind of Cloud resource. Writes go through it, so that it shows them at once. */
export class Collection<T extends Entry> extends Inventory<T> {
  protected readonly connection: Connection;
  readonly #kind: Kind<T>;
  readonly #lastList: { pages: number; faults: NoAnswer[] };
  /** The names of creates that may or may not have taken effect. */
  readonly #unanswered = new Set<string>();
  #gone = { readAt: 0, ids: new Set<number>() };

  constructor(connection: Connection, kind: Kind<T>, furtherTermsOf?: (entry: T) => Term[]) {
    const { clock, session, budget, syncPeriodMs } = connection;
    const lastList = { pages: 1, faults: [] };
    const list = async (): Promise<T[]> => {
      const { entries, ...rest } = await session.trackFailures(`list ${kind.plural}`, listAll(session, kind));
      Object.assign(lastList, rest);
      return entries;
    };
    const termsOf = (entry: T): Term[] => [
      withName(entry.name ?? ''),
      ...Object.entries(entry.labels ?? {}).map(([key, value]) => withLabel(key, value)),
      ...(furtherTermsOf?.(entry) ?? []),
    ];
    const pageCount = (): number => Math.max(lastList.pages, Math.ceil(this.entries.size / PER_PAGE));
    const listAround = (ids: unknown[]): Promise<T[]> | undefined => {
      if (kind.query.sort !== 'id:asc') return undefined;
      const pages = pagesWith(ids, [...this.entries.values()]);
      return pages.size < pageCount() ? listPages(session, kind, pages) : undefined;
    };
    const paceMs = (): number => budget.paceMs(pageCount());
    const restMs = (): number => budget.restMs(pageCount());
    super({ api: 'Cloud', clock, list, listAround, idOf: ({ id }) => id, termsOf, syncPeriodMs, paceMs, restMs });
    this.connection = connection;
    this.#kind = kind;
    this.#lastList = lastList;
  }

  /** What the API calls one, such as `load_balancer`. */
  get singular(): string {
    return this.#kind.singular;
  }

  /** Why entries of the last list were left out. Such an entry is not gone: a direct read of it fails. */
  get faults(): NoAnswer[] {
    return this.#lastList.faults;
  }

  /** The entries with these IDs or terms. An ID that the list lacks is read directly. */
  async readConfirmed(watcher: Watcher, ids: number[], terms: Term[] = [], freshness?: Freshness): Promise<T[]> {
    return this.complete(await this.read(watcher, [...ids.map(withID), ...terms], freshness), ids);
  }

  /** Adds those of `ids` that `entries` lack and a direct read finds. */
  async complete(entries: T[], ids: number[]): Promise<T[]> {
    const all = [...entries];
    const present = new Set(entries.map(({ id }) => id));
    for (const id of new Set(ids)) {
      const missed = present.has(id) ? undefined : await this.reread(id);
      if (missed) all.push(missed);
    }
    return all;
  }

  /** A direct read. Undefined means that Hetzner said "no such thing", never that the call failed. */
  async reread(id: number): Promise<T | undefined> {
    const reply = await this.#send('GET', `/${id}`).catch(ignoring('not_found'));
    if (reply) return reply.entry;
    this.remove(id);
    if (this.#gone.readAt !== this.readAt) this.#gone = { readAt: this.readAt, ids: new Set() };
    this.#gone.ids.add(id);
    return undefined;
  }

  /** Whether a direct read has said so since the last list. */
  isKnownGone(id: number): boolean {
    return this.#gone.readAt === this.readAt && this.#gone.ids.has(id);
  }

  /** A direct search by `name` or `label_selector`. It finds what a paged list of everything has skipped. */
  async search(filter: { name: string } | { label_selector: string }): Promise<T[]> {
    const { session } = this.connection;
    const whole = listAll(session, this.#kind, filter).then(({ entries, faults: [fault] }) =>
      fault ? Promise.reject(fault) : entries,
    );
    const entries = await session.trackFailures(`search ${this.#kind.plural} ${JSON.stringify(filter)}`, whole);
    for (const entry of entries) this.put(entry);
    return entries;
  }

  /** `labels` replaces the whole set. */
  async update(id: number, changes: { name?: string; labels?: Labels; auto_delete?: boolean }): Promise<T> {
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
    return (await this.#send('GET', `/${id}`).catch(afterAcceptance)).entry;
  }

  async #send(method: string, path: string, body?: object): Promise<Started & { entry: T }> {
    const { singular, plural, one, tidy } = this.#kind;
    const reply = await this.connection.session.request(method, `/${plural}${path}`, one, body);
    const entry = tidy((reply as Record<string, never>)[singular] as never);
    this.put(entry);
    return { ...(reply as Started), entry };
  }
}
