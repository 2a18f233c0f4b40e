/** Something that changes: it calls `wake` at each change, until the returned function is called. */
export type Source = (wake: () => void) => () => void;

/** The sending end of a source. */
export class Notifier {
  readonly #listeners = new Set<{ wake: () => void }>();

  readonly source: Source = (wake) => {
    const listener = { wake };
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  notify(): void {
    for (const { wake } of this.#listeners) wake();
  }
}

/** A controller's filter that throws must fail its own reconcile, not the cache that all of them share. */
export function wakeIf(isAffected: () => boolean, wake: () => void): void {
  try {
    if (isAffected()) wake();
  } catch {
    wake();
  }
}
