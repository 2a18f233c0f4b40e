/** Something that exists for as long as the simulator calls for it: a namespace, a link, a route, a process. */
export interface Part {
  /** Holds all that the part is made from, so that a changed part is a new one. */
  key: string;
  add(): Promise<unknown>;
  remove?(): Promise<unknown>;
}

/** Keeps the parts that exist equal to those that are wanted. A part comes after those that it needs. */
export class Parts {
  readonly #present = new Map<string, Part>();
  readonly #wanted: () => Part[];
  readonly #onError: (key: string, error: Error) => void;
  #round: Promise<void> = Promise.resolve();

  constructor(wanted: () => Part[], onError: (key: string, error: Error) => void) {
    this.#wanted = wanted;
    this.#onError = onError;
  }

  /** Resolves when all that was wanted at the call has been done. */
  converge(): Promise<void> {
    this.#round = this.#round.then(() => this.#converge()).catch((error: Error) => this.#onError('a round', error));
    return this.#round;
  }

  async #converge(): Promise<void> {
    const wanted = new Map(this.#wanted().map((part) => [part.key, part]));
    for (const [key, part] of [...this.#present].reverse()) {
      if (wanted.has(key)) continue;
      this.#present.delete(key);
      await part.remove?.().catch((error: Error) => this.#onError(key, error));
    }
    for (const [key, part] of wanted) {
      if (this.#present.has(key)) continue;
      this.#present.set(key, part);
      await part.add().catch((error: Error) => this.#onError(key, error));
    }
  }
}
