import { isDeepStrictEqual } from 'node:util';
import { Backoff } from '../time/backoff.ts';
import type { Clock } from '../time/clock.ts';
import { type Api, CredentialsRejected, Deferred } from './errors.ts';

/** Subscribes the caller to something that changes. A reconcile's scope is one. */
export interface Watcher {
  watch(source: (wake: () => void) => () => void): void;
}

export interface Freshness {
  /** A time of the clock: the entries must come from a list that was asked for at this time or later. */
  notBefore?: number;
  /** For a caller that waits for a change: list this often, budget permitting, for as long as it watches. */
  pollMs?: number;
}

type ID = number | string;

/** A key that entries are filed under. A reader gives some, and gets the entries that have any of them. */
export type Term = string;
export const ALL_ENTRIES: Term[] = ['*'];

export function withID(id: ID | undefined): Term {
  return `id ${id}`;
}

export interface InventoryOptions<T> {
  api: Api;
  clock: Clock;
  list: () => Promise<T[]>;
  /** For polls: the part of the list that should have these entries. Undefined if the whole costs no more. */
  listAround?: (ids: ID[]) => Promise<T[]> | undefined;
  idOf: (entry: T) => ID;
  /** Besides its ID. */
  termsOf?: (entry: T) => Term[];
  syncPeriodMs: number;
  /** The least time between two lists that the budget allows now. */
  paceMs: () => number;
  /** The same while no caller is polling. It stretches the sync period of a list of many pages. */
  restMs?: () => number;
}

interface Subscriber {
  wake: () => void;
  pollMs: number;
  /** The one entry that it has asked for, if it has. */
  id?: ID;
  /** Its read failed or was put off, so the next list wakes it even if no entry changes. */
  isUnserved: boolean;
}

/** A read sleeps up to this long for the next list. A longer wait ends the caller's reconcile instead. */
const PATIENCE_MS = 1500;
const AFTER_FAILURE = { firstMs: 2000, longestMs: 60_000 };
/** Entries outlast this many failed periodic lists, so that one bad reply does not disturb every object. */
const PERIODS_UNTIL_STALE = 3;

class SetsByTerm<T> {
  readonly #sets = new Map<Term, Set<T>>();

  withAny(terms: Term[]): Set<T> {
    return new Set(terms.flatMap((term) => [...(this.#sets.get(term) ?? [])]));
  }

  refile(item: T, from: Term[], to: Term[]): void {
    for (const term of from.filter((each) => !to.includes(each))) {
      const set = this.#sets.get(term);
      if (set?.delete(item) && set.size === 0) this.#sets.delete(term);
    }
    for (const term of to) this.#sets.set(term, (this.#sets.get(term) ?? new Set<T>()).add(item));
  }
}

/** One kind of Hetzner resource, listed once for all callers. It refreshes itself only while someone watches it. */
export class Inventory<T> {
  /** When the last successful list was asked for. */
  readAt = 0;

  readonly #options: InventoryOptions<T>;
  readonly #clock: Clock;
  readonly #backoff: Backoff;
  readonly #entries = new Map<ID, T>();
  /** Our own writes since the running list began. It may not have seen them. */
  readonly #written = new Set<ID>();
  readonly #entriesByTerm = new SetsByTerm<ID>();
  readonly #subscribers = new Set<Subscriber>();
  readonly #subscribersByTerm = new SetsByTerm<Subscriber>();
  #listing?: Promise<void>;
  #startedAt = 0;
  /** When a part of the list was last asked for. */
  #polledAt = 0;
  #failure?: { error: unknown; retryAt: number };
  #timer?: { cancel: () => void; at: number };

  constructor(options: InventoryOptions<T>) {
    this.#options = options;
    this.#clock = options.clock;
    this.#backoff = new Backoff(options.clock);
  }

  /** The entries that have one of the terms. The watcher is woken when one of them appears, changes or goes. */
  read(watcher: Watcher, terms: Term[], freshness?: Freshness): Promise<T[]> {
    return this.#read(watcher, terms, freshness);
  }

  /** Absence from a list proves nothing: confirm it with a direct read before calling a resource gone. */
  async get(watcher: Watcher, id: ID, freshness?: Freshness): Promise<T | undefined> {
    return (await this.#read(watcher, [withID(id)], freshness, id))[0];
  }

  /** Whether the last read had it. */
  has(id: ID): boolean {
    return this.#entries.has(id);
  }

  /** All entries, with no request. Undefined if they have never been listed, or are stale. */
  get current(): T[] | undefined {
    return this.#clock.now() - this.readAt < this.#maxAgeMs ? [...this.#entries.values()] : undefined;
  }

  /** Takes in the reply to our own write or direct read. */
  put(entry: T): void {
    const id = this.#options.idOf(entry);
    this.#written.add(id);
    this.#set(id, entry);
  }

  remove(id: ID): void {
    this.#written.add(id);
    this.#set(id, undefined);
  }

  /** No poll is answered more often than this. */
  get paceMs(): number {
    return this.#options.paceMs();
  }

  protected get entries(): ReadonlyMap<ID, T> {
    return this.#entries;
  }

  get #periodMs(): number {
    return Math.max(this.#options.syncPeriodMs, this.#options.restMs?.() ?? 0);
  }

  get #maxAgeMs(): number {
    return PERIODS_UNTIL_STALE * Math.max(this.#periodMs, this.paceMs);
  }

  get #nextAllowedAt(): number {
    return Math.max(this.#startedAt + this.paceMs, this.#failure?.retryAt ?? 0);
  }

  async #read(watcher: Watcher, terms: Term[], freshness: Freshness = {}, id?: ID): Promise<T[]> {
    const notBefore = Math.max(freshness.notBefore ?? 0, this.#clock.now() - this.#maxAgeMs);
    let isUnserved = true;
    try {
      await this.#ensure(notBefore);
      isUnserved = false;
      return [...this.#entriesByTerm.withAny(terms)].map((each) => this.#entries.get(each) as T);
    } finally {
      this.#subscribe(watcher, terms, { pollMs: freshness.pollMs ?? Number.POSITIVE_INFINITY, id, isUnserved });
    }
  }

  async #ensure(notBefore: number): Promise<void> {
    // With rejected credentials, ask the client anyway: it throws without a request until it may try them again.
    while (this.readAt < notBefore || this.#failure?.error instanceof CredentialsRejected) {
      const waitMs = Math.max(this.#nextAllowedAt, notBefore) - this.#clock.now();
      if (this.#listing || waitMs <= 0) await this.#refresh();
      else if (waitMs <= PATIENCE_MS) await this.#clock.sleep(waitMs);
      else if (this.#failure && !(this.#failure.error instanceof CredentialsRejected)) throw this.#failure.error;
      else throw new Deferred(this.#options.api, `Waiting for the next read of ${this.#options.api}`, waitMs);
    }
  }

  #refresh(work = (): Promise<void> => this.#list()): Promise<void> {
    this.#listing ??= work().finally(() => {
      this.#listing = undefined;
      this.#schedule(this.#shortestPollMs());
    });
    return this.#listing;
  }

  async #list(): Promise<void> {
    const startedAt = this.#clock.now();
    this.#written.clear();
    try {
      const listed = new Map((await this.#options.list()).map((entry) => [this.#options.idOf(entry), entry]));
      for (const id of new Set([...this.#entries.keys(), ...listed.keys()])) {
        if (!this.#written.has(id)) this.#set(id, listed.get(id));
      }
      for (const { isUnserved, wake } of this.#subscribers) if (isUnserved) wake();
      [this.readAt, this.#startedAt, this.#failure] = [startedAt, startedAt, undefined];
      this.#backoff.clearAll();
    } catch (error) {
      this.#noteFailure(error, startedAt);
      throw error;
    }
  }

  /**
   * Reads only the pages with the entries that callers are polling, or the whole list if that is not enough. Reading
   * those pages makes no other entry count as fresh.
   */
  async #poll(): Promise<void> {
    const { listAround, idOf } = this.#options;
    const [startedAt, ids] = [this.#clock.now(), this.#idsInFlight()];
    const part = ids && listAround?.(ids);
    if (!part) return this.#list();
    this.#written.clear();
    const entries = await part.catch((error: unknown) => {
      this.#noteFailure(error, startedAt);
      throw error;
    });
    this.#polledAt = startedAt;
    for (const entry of entries) if (!this.#written.has(idOf(entry))) this.#set(idOf(entry), entry);
    // Only a whole list can tell an entry that has gone from one that has moved to another page.
    const seen = new Set(entries.map(idOf));
    if (!ids.every((id) => seen.has(id))) await this.#list();
  }

  /** Undefined if the whole list is due, or someone waits for it. */
  #idsInFlight(): ID[] | undefined {
    const periodMs = this.#periodMs;
    if (this.#failure || this.#clock.now() >= this.#startedAt + periodMs) return undefined;
    const ids: ID[] = [];
    for (const { id, pollMs, isUnserved } of this.#subscribers) {
      if (!isUnserved && pollMs >= periodMs) continue;
      if (isUnserved || id === undefined || !this.has(id)) return undefined;
      ids.push(id);
    }
    return ids;
  }

  #noteFailure(error: unknown, startedAt: number): void {
    const { pauseMs } = this.#backoff.fail('list', error instanceof Deferred ? error.retryAfterMs : AFTER_FAILURE);
    const isRejected = error instanceof CredentialsRejected;
    this.#failure = { error, retryAt: isRejected ? 0 : this.#clock.now() + pauseMs };
    if (!isRejected) this.#startedAt = startedAt;
    // Once the entries are stale or the credentials are rejected, wake the readers so that they see the failure.
    if (!isRejected && this.#clock.now() - this.readAt < this.#maxAgeMs) return;
    for (const { isUnserved, wake } of this.#subscribers) if (!isUnserved) wake();
  }

  #subscribe(watcher: Watcher, terms: Term[], interest: Omit<Subscriber, 'wake'>): void {
    watcher.watch((wake) => {
      const subscriber = { ...interest, wake };
      this.#subscribers.add(subscriber);
      this.#subscribersByTerm.refile(subscriber, [], terms);
      this.#schedule(interest.pollMs);
      return () => {
        this.#subscribers.delete(subscriber);
        this.#subscribersByTerm.refile(subscriber, terms, []);
      };
    });
  }

  #shortestPollMs(): number {
    let shortest = Number.POSITIVE_INFINITY;
    for (const { pollMs } of this.#subscribers) shortest = Math.min(shortest, pollMs);
    return shortest;
  }

  #dueAt(pollMs: number): number {
    // Rejected credentials are not paced, so they must not be polled.
    if (this.#failure?.error instanceof CredentialsRejected) return Number.POSITIVE_INFINITY;
    if (this.#failure) return this.#nextAllowedAt;
    const pollAt = Math.max(this.#startedAt, this.#polledAt) + Math.max(pollMs, this.paceMs);
    return Math.max(Math.min(pollAt, this.#startedAt + this.#periodMs), this.#nextAllowedAt);
  }

  /** Brings the next list forward, if it is due sooner at this interval. */
  #schedule(pollMs: number): void {
    const at = this.#dueAt(pollMs);
    if (this.#subscribers.size === 0 || at >= (this.#timer?.at ?? Number.POSITIVE_INFINITY)) return;
    this.#timer?.cancel();
    this.#timer = { at, cancel: this.#clock.after(at - this.#clock.now(), () => this.#tick()) };
  }

  #tick(): void {
    this.#timer = undefined;
    if (this.#subscribers.size === 0) return;
    const pollMs = this.#shortestPollMs();
    if (this.#dueAt(pollMs) > this.#clock.now()) this.#schedule(pollMs);
    // Readers learn of a failure once the entries are stale.
    else this.#refresh(() => this.#poll()).catch(() => {});
  }

  #set(id: ID, after: T | undefined): void {
    const before = this.#entries.get(id);
    if (isDeepStrictEqual(before, after)) return;
    if (after) this.#entries.set(id, after);
    else this.#entries.delete(id);
    const termsOf = (entry?: T): Term[] =>
      entry ? [...ALL_ENTRIES, withID(id), ...(this.#options.termsOf?.(entry) ?? [])] : [];
    const [old, next] = [termsOf(before), termsOf(after)];
    this.#entriesByTerm.refile(id, old, next);
    for (const { wake } of this.#subscribersByTerm.withAny([...old, ...next])) wake();
  }
}

/** For a read that nothing is to be woken for. */
export const NO_WATCH: Watcher = { watch: () => {} };
