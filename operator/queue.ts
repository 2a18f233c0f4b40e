import type { Clock } from '../time/clock.ts';

/** Runs each key at most once at a time. Requests for a key that is waiting or running merge into one more run. */
export class WorkQueue {
  readonly #clock: Clock;
  readonly #work: (key: string) => Promise<void>;
  readonly #concurrency: number;
  readonly #waiting = new Set<string>();
  /** Those of the waiting keys that may run out of turn. */
  readonly #urgent = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #cancelTimers = new Map<string, () => void>();
  #runningOutOfTurn?: string;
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

  /** Urgent keys also have one slot of their own. So they wait for no backlog, and a flood of them holds up no other. */
  addUrgent(key: string): void {
    this.#urgent.add(key);
    this.add(key);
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
      if (!this.#isStopped) this.#fillSlots();
    });
  }

  #fillSlots(): void {
    const slots = this.#concurrency + (this.#runningOutOfTurn === undefined ? 0 : 1);
    for (const key of this.#waiting) {
      if (this.#running.size >= slots) break;
      if (!this.#running.has(key)) this.#start(key);
    }
    for (const key of this.#urgent) {
      if (this.#runningOutOfTurn !== undefined) break;
      if (this.#running.has(key)) continue;
      this.#runningOutOfTurn = key;
      this.#start(key);
    }
  }

  #start(key: string): void {
    this.#waiting.delete(key);
    this.#urgent.delete(key);
    this.#cancelTimers.get(key)?.();
    this.#cancelTimers.delete(key);
    const run = this.#work(key).finally(() => {
      this.#running.delete(key);
      if (this.#runningOutOfTurn === key) this.#runningOutOfTurn = undefined;
      this.#schedule();
    });
    this.#running.set(key, run);
  }
}
