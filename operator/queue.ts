/** Doubles from `firstMs` up to `maxMs`, less up to a fifth at random so that retries spread out. */
export function backoffMs(failures: number, firstMs: number, maxMs: number): number {
  return Math.min(firstMs * 2 ** failures, maxMs) * (1 - Math.random() / 5);
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Runs each key at most once at a time. Requests for a key that is waiting or running merge into one more run. */
export class WorkQueue {
  readonly #work: (key: string) => Promise<void>;
  readonly #concurrency: number;
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  #isScheduled = false;
  #isStopped = false;

  /** `work` must not reject. */
  constructor(work: (key: string) => Promise<void>, concurrency: number) {
    this.#work = work;
    this.#concurrency = concurrency;
  }

  get depth(): number {
    return this.#waiting.size;
  }

  add(key: string): void {
    this.#waiting.add(key);
    this.#schedule();
  }

  /** Replaces the key's timer. Any run of the key cancels it. */
  addAfter(key: string, delayMs: number): void {
    if (this.#isStopped) return;
    clearTimeout(this.#timers.get(key));
    const timer = setTimeout(() => this.add(key), Math.min(Math.max(delayMs, 0), LONGEST_TIMER_MS));
    this.#timers.set(key, timer);
  }

  /** Starts nothing more, and resolves when the running keys have finished. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const timer of this.#timers.values()) clearTimeout(timer);
    await Promise.all(this.#running.values());
  }

  // Work starts on the next turn of the event loop, so it never sees half of a batch of changes.
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      for (const key of this.#waiting) {
        if (this.#isStopped || this.#running.size >= this.#concurrency) return;
        if (!this.#running.has(key)) this.#start(key);
      }
    });
  }

  #start(key: string): void {
    this.#waiting.delete(key);
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
    const run = this.#work(key).finally(() => {
      this.#running.delete(key);
      this.#schedule();
    });
    this.#running.set(key, run);
  }
}
