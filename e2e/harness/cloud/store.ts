import type { Reply, Request, Routes } from '../simulator.ts';
import { bodyOf, type Labels, matchesSelector, paged, refuse, refuseInput, validLabels } from './replies.ts';

export interface Stored {
  id: number;
  name: string | null;
  labels: Labels;
  created: string;
  protection?: { delete: boolean };
}

/** Past 32 bits, as Hetzner's IDs may be. */
let lastID = 5_000_000_000;

export function nextID(): number {
  return ++lastID;
}

/** The resources of one kind, in the shape of Hetzner's replies. Tests may change them in place. */
export abstract class Store<T extends Stored> {
  readonly all = new Map<number, T>();
  protected abstract readonly singular: string;
  protected readonly hasUniqueNames: boolean = true;

  get list(): T[] {
    return [...this.all.values()];
  }

  named(name: string): T | undefined {
    return this.list.find((entry) => entry.name === name);
  }

  find(id: unknown): T {
    return this.all.get(Number(id)) ?? refuse(404, 'not_found', `${this.singular} not found`);
  }

  /** Adds what follows from other resources. */
  describe(entry: T): object {
    return entry;
  }

  /** Whether it passes the list's filters, other than name and labels. */
  protected isListed(_entry: T, _query: URLSearchParams): boolean {
    return true;
  }

  protected isValidName(name: string): boolean {
    return name.length <= 128;
  }

  /** What every new resource starts from. */
  protected identity(request: { name: string; labels?: Labels }): Stored & { name: string } {
    this.#checkName(request.name);
    return { id: nextID(), name: request.name, labels: validLabels(request.labels), created: new Date().toISOString() };
  }

  protected keep(entry: T): T {
    this.all.set(entry.id, entry);
    return entry;
  }

  protected reply(status: number, entry: T, rest: object = {}): Reply {
    return { status, body: { [this.singular]: this.describe(entry), ...rest } };
  }

  protected deletable(id: string): T {
    const entry = this.find(id);
    return entry.protection?.delete ? refuse(423, 'protected', `${this.singular} is delete protected`) : entry;
  }

  /** Listing, reading and renaming. */
  get routes(): Routes {
    const plural = `${this.singular}s`;
    return {
      [`GET /${plural}`]: (request) => paged(request, plural, this.#filter(request), (entry) => this.describe(entry)),
      [`GET /${plural}/{}`]: (_request, id) => this.reply(200, this.find(id)),
      [`PUT /${plural}/{}`]: (request, id) => {
        const entry = this.find(id);
        const { name, labels } = bodyOf<{ name?: string; labels?: Labels }>(request);
        if (name && name !== entry.name) this.#checkName(name);
        return this.reply(200, Object.assign(entry, labels && { labels: validLabels(labels) }, name ? { name } : {}));
      },
    };
  }

  /** Routes for `POST /<kind>/{id}/actions/<verb>`. Each handler gives the reply's body. */
  protected verbs(handlers: Record<string, (entry: T, body: never) => object>): Routes {
    const routes = Object.entries(handlers).map(([verb, handle]) => [
      `POST /${this.singular}s/{}/actions/${verb}`,
      (request: Request, id: string) => ({ status: 201, body: handle(this.find(id), bodyOf<never>(request)) }),
    ]);
    return Object.fromEntries(routes);
  }

  #checkName(name: string): void {
    if (!name || !this.isValidName(name)) refuseInput('name');
    if (!this.hasUniqueNames || !this.named(name)) return;
    refuse(409, 'uniqueness_error', 'name is already used', { fields: [{ name: 'name' }] });
  }

  #filter({ query }: Request): T[] {
    const [name, selector] = [query.get('name'), query.get('label_selector') ?? ''];
    return this.list.filter(
      (entry) =>
        (!name || entry.name === name) && matchesSelector(entry.labels, selector) && this.isListed(entry, query),
    );
  }
}
