import type { KubeObject } from './objects.ts';

type Key = string | number | undefined;
type Indexer<T> = (object: T) => Key | Key[];

/** The objects that an index files under one key. */
export interface Lookup<T> {
  indexer: Indexer<T>;
  key: Key;
}

/** Call it once for each index, at the top of a module. A cache builds the index when it is first used. */
export function defineIndex<T>(indexer: Indexer<T>): (key: Key) => Lookup<T> {
  return (key) => ({ indexer, key });
}

export const EVERYTHING = defineIndex<KubeObject>(() => '')('');
export const byName = defineIndex<KubeObject>(({ metadata }) => metadata.name);
export const ALL_NAMESPACES = '*';

export function keysOf<T>(indexer: Indexer<T>, object: T): Key[] {
  return [indexer(object)].flat().filter((key) => key !== undefined);
}

type Listener<T> = (before: T | undefined, after: T | undefined) => void;

/** One cache's objects by one indexer. Each is filed twice: in its namespace, and in all. */
export class Index<T extends KubeObject> {
  readonly #indexer: Indexer<T>;
  readonly #objects = new Map<string, Map<string, T>>();
  readonly #listeners = new Map<string, Set<Listener<T>>>();

  constructor(indexer: Indexer<T>, objects: Map<string, T>) {
    this.#indexer = indexer;
    for (const [name, object] of objects) this.update(name, undefined, object);
  }

  list(namespace: string, key: Key): T[] {
    return [...(this.#objects.get(`${namespace} ${key}`)?.values() ?? [])];
  }

  onChange(namespace: string, key: Key, listener: Listener<T>): () => void {
    return subscribe(this.#listeners, `${namespace} ${key}`, listener);
  }

  /** Listeners are called only if `isNews`: the part that the cache's `wakesOn` selects has changed. */
  update(name: string, before: T | undefined, after: T | undefined, isNews = true): void {
    const [old, next] = [this.#bucketsOf(before), this.#bucketsOf(after)];
    for (const bucket of new Set([...old, ...next])) {
      const objects = this.#objects.get(bucket) ?? new Map<string, T>();
      if (after && next.includes(bucket)) this.#objects.set(bucket, objects.set(name, after));
      else if (objects.delete(name) && objects.size === 0) this.#objects.delete(bucket);
      if (isNews) for (const listener of this.#listeners.get(bucket) ?? []) listener(before, after);
    }
  }

  #bucketsOf(object: T | undefined): string[] {
    if (!object) return [];
    const { namespace } = object.metadata;
    const keys = keysOf(this.#indexer, object);
    return [ALL_NAMESPACES, ...(namespace ? [namespace] : [])].flatMap((each) => keys.map((key) => `${each} ${key}`));
  }
}

/** Adds a listener under a key, until the returned function is called. */
export function subscribe<L>(all: Map<string, Set<L>>, key: string, listener: L): () => void {
  const listeners = all.get(key) ?? new Set();
  all.set(key, listeners.add(listener));
  return () => listeners.delete(listener) && listeners.size === 0 && all.delete(key);
}
