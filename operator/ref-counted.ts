import type { Source } from './source.ts';

/** Values that live for as long as some object's last reconcile has used them. */
export class RefCounted<T> {
  readonly #entries = new Map<string, { value: T; users: number }>();
  readonly #dispose?: (value: T) => void;

  constructor(dispose?: (value: T) => void) {
    this.#dispose = dispose;
  }

  use(key: string, create: () => T, watch: (source: Source) => void): T {
    const entry = this.#entries.get(key) ?? { value: create(), users: 0 };
    this.#entries.set(key, entry);
    watch(() => {
      entry.users++;
      return () => {
        if (--entry.users > 0) return;
        this.#entries.delete(key);
        this.#dispose?.(entry.value);
      };
    });
    return entry.value;
  }
}
