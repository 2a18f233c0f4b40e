import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { appliedAnnotationFields } from './applied.ts';
import { hasCode, type KubeClient, type Selection } from './client.ts';
import { Index, type Lookup, subscribe } from './indexes.ts';
import { type KubeObject, keyOf, type Resource, versionOf } from './objects.ts';
import { backoffMs } from './queue.ts';
import { Notifier, type Source } from './source.ts';

export interface CacheOptions<T> extends Selection {
  /** Cuts an object down to what is worth keeping in memory. */
  trim?: (object: T) => T;
  /** The server ends each watch after this long, so one that lasts much longer has gone silent. */
  watchSeconds?: number;
}

type Listener<T> = (key: string, before: T | undefined, after: T | undefined) => void;

/** One kind's objects, kept current by listing and then watching. Callers must not change what they read. */
export class Cache<T extends KubeObject> {
  /** Resolves after the first complete list. */
  readonly synced: Promise<void>;
  isSynced = false;
  /** Why the cache may be behind: the last failure, until a request succeeds again. */
  failure?: Error;

  readonly #client: KubeClient;
  readonly #resource: Resource<T>;
  readonly #options: CacheOptions<T>;
  readonly #objects = new Map<string, T>();
  readonly #indexes = new Map<Lookup<T>['indexer'], Index<T>>();
  readonly #listeners = new Set<Listener<T>>();
  readonly #keyListeners = new Map<string, Set<() => void>>();
  readonly #health = new Notifier();
  /** How far the list and watch have come. Our own writes may be ahead of it. */
  #version = 0n;

  constructor(client: KubeClient, resource: Resource<T>, options: CacheOptions<T>, log: Logger, signal: AbortSignal) {
    this.#client = client;
    this.#resource = resource;
    this.#options = options;
    this.synced = new Promise((resolve) => void this.#run(resolve, log, signal));
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  /** Takes in the reply to our own write, so that we read it before the watch brings it. */
  observe(object: T): void {
    if (versionOf(object) > this.#version) this.#store(object);
  }

  onChange(listener: Listener<T>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  changesTo(key: string): Source {
    return (wake) => subscribe(this.#keyListeners, key, () => wake());
  }

  index({ indexer }: Lookup<T>): Index<T> {
    const index = this.#indexes.get(indexer) ?? new Index(indexer, this.#objects);
    this.#indexes.set(indexer, index);
    return index;
  }

  /** Changes to `isSynced` and `failure`. */
  readonly health: Source = this.#health.source;

  async #run(onSynced: () => void, log: Logger, signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (!signal.aborted) {
      try {
        await this.#relist(signal);
        this.#setHealth(undefined);
        onSynced();
        while (!signal.aborted) {
          await this.#watch(signal);
          failures = 0;
        }
      } catch (error) {
        if (signal.aborted) return;
        // A 410 only says that our version is too old to watch from.
        if (!hasCode(error, 410)) {
          log.warn({ kind: this.#resource.kind, error: (error as Error).message }, 'Watch failed; listing again');
          this.#setHealth(error as Error);
          this.#client.dropIdleConnections();
        }
        await sleep(backoffMs(failures++, 200, 10_000), undefined, { signal }).catch(() => {});
      }
    }
  }

  async #relist(signal: AbortSignal): Promise<void> {
    const listed = new Map<string, T>();
    let version = 0n;
    for await (const page of this.#client.pages(this.#resource, this.#options, signal)) {
      for (const object of page.items) listed.set(keyOf(object.metadata), this.#trim(object));
      version = BigInt(page.resourceVersion);
    }
    // After a restore of etcd the versions start lower, and nothing that we hold is ahead.
    const rewound = version < this.#version;
    for (const key of new Set([...this.#objects.keys(), ...listed.keys()])) {
      const [known, object] = [this.#objects.get(key), listed.get(key)];
      const isAhead = known && !rewound && versionOf(known) > version;
      const isSame = !rewound && known?.metadata.resourceVersion === object?.metadata.resourceVersion;
      if (!isAhead && !isSame) this.#set(key, object);
    }
    this.#version = version;
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const timeoutSeconds = this.#options.watchSeconds ?? 60;
    const started = Date.now();
    const watch = new AbortController();
    const abort = (): void => watch.abort();
    const silence = setTimeout(abort, timeoutSeconds * 1250);
    signal.addEventListener('abort', abort);
    try {
      const from = { resourceVersion: String(this.#version), timeoutSeconds };
      for await (const { type, object } of this.#client.watch(this.#resource, this.#options, from, watch.signal)) {
        this.#version = versionOf(object);
        if (type === 'DELETED') this.#forget(object);
        else if (type !== 'BOOKMARK') this.#store(object);
      }
    } catch (error) {
      if (!watch.signal.aborted) throw error;
    } finally {
      clearTimeout(silence);
      signal.removeEventListener('abort', abort);
    }
    if (watch.signal.aborted) throw new Error('the connection went silent');
    // Backing off keeps a server that hangs up at once from making this a hot loop.
    if (Date.now() - started < 500) throw new Error('the watch ended at once');
  }

  #trim(object: T): T {
    const applied = appliedAnnotationFields(object.metadata.managedFields);
    if (applied.length > 0) object.metadata.managedFields = applied;
    else delete object.metadata.managedFields;
    return this.#options.trim?.(object) ?? object;
  }

  #store(object: T): void {
    const key = keyOf(object.metadata);
    const known = this.#objects.get(key);
    if (!known || versionOf(known) < versionOf(object)) this.#set(key, this.#trim(object));
  }

  #forget(object: T): void {
    const key = keyOf(object.metadata);
    const known = this.#objects.get(key);
    if (known && versionOf(known) <= versionOf(object)) this.#set(key, undefined);
  }

  #set(key: string, after: T | undefined): void {
    const before = this.#objects.get(key);
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);
    for (const index of this.#indexes.values()) index.update(key, before, after);
    for (const listener of this.#listeners) listener(key, before, after);
    for (const wake of this.#keyListeners.get(key) ?? []) wake();
  }

  #setHealth(failure: Error | undefined): void {
    const changed = Boolean(failure) !== Boolean(this.failure) || (!failure && !this.isSynced);
    this.failure = failure;
    this.isSynced ||= !failure;
    if (changed) this.#health.notify();
  }
}
