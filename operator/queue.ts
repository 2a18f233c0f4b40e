import type { Clock } from '../time/clock.ts';

/** Runs each key at most once at a time. Requests for a key that is waiting or running merge into one more run. */
export class WorkQueue {
  readonly #clock: Clock;
  readonly #work: (key: string) => Promise<void>;
  readonly #concurrency: number;
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #cancelTimers = new Map<string, () => void>();
  #isScheduled = false;
  #isStopped = false;

  /** `work` must not reject. */
  constructor(clock: Clock, work: (key: string) => Promise<void>, concurrency: number) {
    this.#clock = clock;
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
    this.#cancelTimers.get(key)?.();
    this.#cancelTimers.set(
      key,
      this.#clock.after(delayMs, () => this.add(key)),
    );
  }

  /** Starts nothing more, and resolves when the running keys have finished. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const cancel of this.#cancelTimers.values()) cancel();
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
    this.#cancelTimers.get(key)?.();
    this.#cancelTimers.delete(key);
    const run = this.#work(key).finally(() => {
      this.#running.delete(key);
      this.#schedule();
    });
    this.#running.set(key, run);
  }
}
