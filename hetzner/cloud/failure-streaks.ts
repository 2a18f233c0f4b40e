import { NoAnswer, Refused } from '../errors.ts';

/** Longer than any pause between two tries. */
const FORGET_MS = 3_600_000;

/** Tells a persistent failure from a transient one, by setting `lastingForMs` on the error of the former. */
export class FailureStreaks {
  readonly #patienceMs: number;
  readonly #streaks = new Map<string, { first: number; last: number }>();

  constructor(patienceMs: number) {
    this.#patienceMs = patienceMs;
  }

  async watch<R>(call: string, attempt: Promise<R>): Promise<R> {
    try {
      const result = await attempt;
      this.#streaks.delete(call);
      return result;
    } catch (error) {
      if (error instanceof Refused || error instanceof NoAnswer) this.#note(call, error);
      throw error;
    }
  }

  #note(call: string, error: Refused | NoAnswer): void {
    const now = Date.now();
    for (const [each, { last }] of this.#streaks) if (now - last > FORGET_MS) this.#streaks.delete(each);
    const first = this.#streaks.get(call)?.first ?? now;
    this.#streaks.set(call, { first, last: now });
    if (now - first >= this.#patienceMs) error.lastingForMs = now - first;
  }
}
