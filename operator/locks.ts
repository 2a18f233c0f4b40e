import pLimit, { type LimitFunction } from 'p-limit';

/** A lock for each key, which takes memory only while it is wanted. */
export class Locks {
  readonly #locks = new Map<string, { limit: LimitFunction; users: number }>();

  /** Runs `work` once all earlier work for the key has ended. */
  async hold<T>(key: string, work: () => Promise<T>): Promise<T> {
    const lock = this.#locks.get(key) ?? { limit: pLimit(1), users: 0 };
    this.#locks.set(key, lock);
    lock.users++;
    try {
      return await lock.limit(work);
    } finally {
      if (--lock.users === 0) this.#locks.delete(key);
    }
  }
}
