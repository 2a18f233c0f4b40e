import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { Cache, type CacheOptions } from './cache.ts';
import { hasCode, type KubeClient } from './client.ts';
import { Locks } from './locks.ts';
import { copyOf, mergePatch } from './merge-patch.ts';
import { type KubeObject, keyOf, type Manifest, type Resource, versionOf } from './objects.ts';

/** A resource that says how it wants to be cached. */
export type CachedResource<T extends KubeObject> = Resource<T> & { caching?: CacheOptions<T> };

/** The `CacheOptions` of kinds whose `Resource` has no `caching` field. */
export type CachingByKind = ReadonlyMap<Resource, object>;

type Patch = { metadata?: object };

/** An attempt conflicts only with a write that did not go through this store. */
const AMEND_ATTEMPTS = 5;

function patchFor<T extends KubeObject>(object: T, change: (draft: T) => void): Patch | undefined {
  const draft = copyOf(object);
  change(draft);
  return mergePatch(object, draft);
}

/** One cluster's caches, and the writes that keep them current. */
export class Store {
  readonly client: KubeClient;
  readonly #log: Logger;
  readonly #namespace?: string;
  readonly #caching?: CachingByKind;
  readonly #caches = new Map<Resource, unknown>();
  /** By UID. Writes to one object take turns, so that `amend` starts from the last one's result. */
  readonly #writing = new Locks();
  readonly #open = new AbortController();

  constructor(client: KubeClient, log: Logger, namespace?: string, caching?: CachingByKind) {
    this.client = client;
    this.#log = log;
    this.#namespace = namespace;
    this.#caching = caching;
    setMaxListeners(0, this.#open.signal);
  }

  /** Starts the cache on first use. */
  cache<T extends KubeObject>(resource: CachedResource<T>): Cache<T> {
    if (!this.#caches.has(resource)) {
      const options = this.optionsFor(resource);
      this.#caches.set(resource, new Cache(this.client, resource, options, this.#log, this.#open.signal));
    }
    return this.#caches.get(resource) as Cache<T>;
  }

  /** What a cache holds, if one has been started and is whole and current. It starts none. */
  cached<T extends KubeObject>(resource: CachedResource<T>): T[] | undefined {
    const cache = this.#caches.has(resource) ? this.cache(resource) : undefined;
    return cache?.isSynced && !cache.failure && !cache.overflow ? cache.list() : undefined;
  }

  async create<T extends KubeObject>(resource: Resource<T>, manifest: Manifest<T>): Promise<T> {
    return this.#observe(resource, await this.client.create(resource, manifest));
  }

  /** Writes what `change` does to a copy of `object`, if anything. Fails with 409 when `object` is out of date. */
  async update<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    change: (draft: T) => void,
    subresource?: string,
  ): Promise<T> {
    const patch = patchFor(object, change);
    if (!patch) return object;
    return this.#writing.hold(object.metadata.uid, () => this.#patch(resource, object, patch, subresource));
  }

  /** Like `update`, but asks the API server even when nothing changes, and so proves that `object` is current. */
  confirm<T extends KubeObject>(resource: Resource<T>, object: T, change: (draft: T) => void): Promise<T> {
    const patch = patchFor(object, change) ?? {};
    return this.#writing.hold(object.metadata.uid, () => this.#patch(resource, object, patch));
  }

  /**
   * Like `update`, for a change that must not be lost: it is made to the object's newest version, given as `basis`.
   * Undefined if the object has gone.
   */
  amend<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    change: (draft: T) => void,
    subresource?: string,
  ): Promise<{ basis: T; written: T } | undefined> {
    return this.#writing.hold(object.metadata.uid, async () => {
      let basis: T | undefined = this.latest(resource, object);
      for (let attempt = 1; basis?.metadata.uid === object.metadata.uid; attempt++) {
        const patch = patchFor(basis, change);
        try {
          return { basis, written: patch ? await this.#patch(resource, basis, patch, subresource) : basis };
        } catch (error) {
          if (!hasCode(error, 409) || attempt === AMEND_ATTEMPTS) throw error;
          basis = await this.client.get(resource, object.metadata);
        }
      }
      return undefined;
    });
  }

  /** The cache's version of `object` if that is newer, or else `object` itself. */
  latest<T extends KubeObject>(resource: Resource<T>, object: T): T {
    const cached = this.cache(resource).get(keyOf(object.metadata));
    return cached?.metadata.uid === object.metadata.uid && versionOf(cached) > versionOf(object) ? cached : object;
  }

  close(): void {
    this.#open.abort();
    this.client.close();
  }

  protected optionsFor<T extends KubeObject>(resource: CachedResource<T>): CacheOptions<T> {
    return { namespace: this.#namespace, ...this.#caching?.get(resource), ...resource.caching };
  }

  async #patch<T extends KubeObject>(resource: Resource<T>, object: T, patch: Patch, subresource?: string): Promise<T> {
    const metadata = { ...patch.metadata, resourceVersion: object.metadata.resourceVersion };
    const written = await this.client.patch(resource, object.metadata, { ...patch, metadata }, subresource);
    return this.#observe(resource, written);
  }

  #observe<T extends KubeObject>(resource: Resource<T>, object: T): T {
    return this.#caches.has(resource) ? this.cache(resource).observe(object) : object;
  }
}
