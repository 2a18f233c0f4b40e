import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { Backoff } from '../time/backoff.ts';
import type { Clock } from '../time/clock.ts';
import { annotationOwners } from './applied.ts';
import { hasCode, type KubeClient, type Selection } from './client.ts';
import { Index, type Lookup, subscribe } from './indexes.ts';
import { LIMIT_RETRY_MS, LimitExceeded } from './limits.ts';
import { type KubeObject, keyOf, parseVersion, type Resource, versionOf } from './objects.ts';
import { type Capacity, Quota } from './quota.ts';
import { Notifier, type Source } from './source.ts';

export interface CacheOptions<T> extends Selection {
  /** Cuts an object down to what is worth keeping in memory. */
  trim?: (object: T, clock: Clock) => T;
  /** The part of an object that its readers depend on. Only a change to this part counts as news and wakes them. */
  wakesOn?: Part<T>;
  /** For an API server that is not trusted. */
  capacity?: Capacity<T>;
  /** The server ends each watch after this long, so one that lasts much longer has gone silent. */
  watchSeconds?: number;
}

type Listener<T> = (key: string, before: T | undefined, after: T | undefined) => void;
type Part<T> = (object: T) => unknown;

/** A part that throws must fail its reader's reconcile, not the cache that all of them share. */
function differsIn<T>(part: Part<T | undefined>, before: T | undefined, after: T | undefined): boolean {
  try {
    return !isDeepStrictEqual(part(before), part(after));
  } catch {
    return true;
  }
}

/** One kind's objects, kept current by listing and then watching. Callers must not change what they read. */
export class Cache<T extends KubeObject> {
  /** Resolves after the first complete list. */
  readonly synced: Promise<void>;
  readonly startedAt: number;
  isSynced = false;
  /** Why the cache may be behind: the last failure, until a request succeeds again. */
  failure?: Error;

  readonly #client: KubeClient;
  readonly #resource: Resource<T>;
  readonly #options: CacheOptions<T>;
  readonly #objects = new Map<string, T>();
  readonly #indexes = new Map<Lookup<T>['indexer'], Index<T>>();
  readonly #listeners = new Set<Listener<T>>();
  readonly #newsListeners = new Set<Listener<T>>();
  readonly #keyListeners = new Map<string, Set<{ wake: () => void; part?: Part<T | undefined> }>>();
  readonly #health = new Notifier();
  /** How far the list and watch have come. Our own writes may be ahead of it. */
  #version = 0n;
  #quota?: Quota<T>;

  constructor(client: KubeClient, resource: Resource<T>, options: CacheOptions<T>, log: Logger, signal: AbortSignal) {
    this.startedAt = client.clock.now();
    this.#client = client;
    this.#resource = resource;
    this.#options = options;
    this.synced = new Promise((resolve) => void this.#run(resolve, log, signal));
  }

  /** Why objects are missing from it, if any are. Only a capacity with `authorOf` leaves some out. */
  get overflow(): LimitExceeded | undefined {
    return this.#quota?.overflow;
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  /** Takes in the reply to our own write, so that we read it before the watch brings it. Gives it as it is kept. */
  observe(reply: T): T {
    const object = this.#trim(reply);
    if (versionOf(object) > this.#version && this.#isNewer(object)) this.#store(object);
    return object;
  }

  onChange(listener: Listener<T>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Like `onChange`, but only for changes to the part that `wakesOn` selects. */
  onNews(listener: Listener<T>): () => void {
    this.#newsListeners.add(listener);
    return () => this.#newsListeners.delete(listener);
  }

  /** Changes to one object's `part`, by default `wakesOn`. Readers that pass the same function share a comparison. */
  changesTo(key: string, part?: Part<T | undefined>): Source {
    return (wake) => subscribe(this.#keyListeners, key, { wake, part });
  }

  index({ indexer }: Lookup<T>): Index<T> {
    const index = this.#indexes.get(indexer) ?? new Index(indexer, this.#objects);
    this.#indexes.set(indexer, index);
    return index;
  }

  /** Changes to `isSynced`, `failure` and `overflow`. */
  readonly health: Source = this.#health.source;

  async #run(onSynced: () => void, log: Logger, signal: AbortSignal): Promise<void> {
    const { clock } = this.#client;
    const backoff = new Backoff(clock);
    while (!signal.aborted) {
      try {
        await this.#relist(signal);
        this.#setHealth(undefined);
        onSynced();
        // Only a new list brings back what was left out.
        do {
          await this.#watch(signal);
          backoff.clearAll();
        } while (!signal.aborted && !(this.overflow && this.#quota?.isHalfEmpty));
      } catch (error) {
        if (signal.aborted) return;
        // A 410 only says that our version is too old to watch from.
        if (!hasCode(error, 410)) {
          log.warn({ kind: this.#resource.kind, error: (error as Error).message }, 'Watch failed; listing again');
          this.#setHealth(error as Error);
          this.#client.dropIdleConnections();
        }
        const longestMs = error instanceof LimitExceeded ? LIMIT_RETRY_MS : 10_000;
        await clock.sleep(backoff.fail('watch', { firstMs: 200, longestMs }).pauseMs, signal);
      }
    }
  }

  async #relist(signal: AbortSignal): Promise<void> {
    const { capacity } = this.#options;
    const quota = capacity && new Quota(this.#resource.plural, capacity);
    const listed = new Map<string, T>();
    const add = (key: string, object: T): void => {
      listed.set(key, object);
      for (const leftOut of quota?.admit(key, object) ?? []) listed.delete(leftOut);
    };
    let version = 0n;
    // After a restore of etcd the versions start lower, and nothing that we hold counts.
    const isRewound = (): boolean => version < this.#version;
    for await (const page of this.#client.pages(this.#resource, this.#options, signal)) {
      version = parseVersion(page.resourceVersion);
      for (const object of page.items) {
        const key = keyOf(object.metadata);
        const [known, listedVersion] = [this.#objects.get(key), versionOf(object)];
        add(key, known && !isRewound() && versionOf(known) === listedVersion ? known : this.#trim(object));
      }
    }
    for (const [key, known] of this.#objects) if (!isRewound() && versionOf(known) > version) add(key, known);

    const { overflow } = this;
    this.#quota = quota;
    for (const key of new Set([...this.#objects.keys(), ...listed.keys()])) {
      if (this.#objects.get(key) !== listed.get(key)) this.#set(key, listed.get(key));
    }
    this.#version = version;
    if (this.overflow !== overflow) this.#health.notify();
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const timeoutSeconds = this.#options.watchSeconds ?? 60;
    const { clock } = this.#client;
    const started = clock.now();
    const watch = new AbortController();
    const abort = (): void => watch.abort();
    const cancelTimer = clock.after(timeoutSeconds * 1250, abort);
    signal.addEventListener('abort', abort);
    try {
      const from = { resourceVersion: String(this.#version), timeoutSeconds };
      for await (const { type, object } of this.#client.watch(this.#resource, this.#options, from, watch.signal)) {
        this.#version = versionOf(object);
        if (type === 'DELETED') this.#forget(object);
        else if (type !== 'BOOKMARK' && this.#isNewer(object)) this.#store(this.#trim(object));
      }
    } catch (error) {
      if (!watch.signal.aborted) throw error;
    } finally {
      cancelTimer();
      signal.removeEventListener('abort', abort);
    }
    if (watch.signal.aborted) throw new Error('the connection went silent');
    // Backing off keeps a server that hangs up at once from making this a hot loop.
    if (clock.now() - started < 500) throw new Error('the watch ended at once');
  }

  #trim(object: T): T {
    // `delete` would leave a slower and larger object.
    const { managedFields, ...metadata } = object.metadata;
    const owners = annotationOwners(managedFields);
    object.metadata = owners.length > 0 ? { ...metadata, managedFields: owners } : metadata;
    const trimmed = this.#options.trim?.(object, this.#client.clock) ?? object;
    // A slice of a string keeps the whole in memory, where no quota would count it. A copy does not.
    return this.#options.capacity ? JSON.parse(JSON.stringify(trimmed)) : trimmed;
  }

  #isNewer(object: T): boolean {
    const known = this.#objects.get(keyOf(object.metadata));
    return !known || versionOf(known) < versionOf(object);
  }

  #store(object: T): void {
    const [key, { overflow }] = [keyOf(object.metadata), this];
    const leftOut = this.#quota?.admit(key, object) ?? [];
    this.#set(key, object);
    for (const other of leftOut) this.#set(other, undefined);
    if (this.overflow !== overflow) this.#health.notify();
  }

  #forget(object: T): void {
    const key = keyOf(object.metadata);
    const known = this.#objects.get(key);
    if (!known || versionOf(known) > versionOf(object)) return;
    this.#quota?.release(key);
    this.#set(key, undefined);
  }

  #set(key: string, after: T | undefined): void {
    const before = this.#objects.get(key);
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);
    const { wakesOn } = this.#options;
    const isNews = !wakesOn || differsIn((object) => object && wakesOn(object), before, after);
    for (const index of this.#indexes.values()) index.update(key, before, after, isNews);
    for (const listener of this.#listeners) listener(key, before, after);
    if (isNews) for (const listener of this.#newsListeners) listener(key, before, after);
    const differs = new Map<Part<T | undefined> | undefined, boolean>([[undefined, isNews]]);
    for (const { wake, part } of this.#keyListeners.get(key) ?? []) {
      if (part && !differs.has(part)) differs.set(part, differsIn(part, before, after));
      if (differs.get(part)) wake();
    }
  }

  #setHealth(failure: Error | undefined): void {
    const changed = failure?.constructor !== this.failure?.constructor || (!failure && !this.isSynced);
    this.failure = failure;
    this.isSynced ||= !failure;
    if (changed) this.#health.notify();
  }
}
