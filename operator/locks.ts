/** A lock for each key, which takes memory only while it is wanted. */
export class Locks {
  /** The end of the last work that was queued for each key. */
  readonly #lastEnds = new Map<string, Promise<void>>();

  /** Runs `work` once all earlier work for the key has ended. */
  hold<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#lastEnds.get(key) ?? Promise.resolve()).then(work);
    const release = (): void => {
      if (this.#lastEnds.get(key) === end) this.#lastEnds.delete(key);
    };
    const end = result.then(release, release);
    this.#lastEnds.set(key, end);
    return result;
  }
}
