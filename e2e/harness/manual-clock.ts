import { setImmediate as nextTurn } from 'node:timers/promises';
import { Clock, type TimeSource } from '../../time/clock.ts';

class ManualTime implements TimeSource {
  elapsedMs = 0;
  wallOffsetMs = Date.parse('2026-01-01T00:00:00Z');
  readonly timers = new Set<{ at: number; callback: () => void }>();

  wallMs(): number {
    return this.wallOffsetMs + this.elapsedMs;
  }

  monotonicMs(): number {
    return this.elapsedMs;
  }

  setTimer(callback: () => void, delayMs: number): () => void {
    const timer = { at: this.elapsedMs + delayMs, callback };
    this.timers.add(timer);
    return () => this.timers.delete(timer);
  }
}

/** A clock that moves only when a test says so. It starts at 2026-01-01T00:00:00Z. */
export class ManualClock extends Clock {
  readonly #time: ManualTime;

  constructor() {
    const time = new ManualTime();
    super(time);
    this.#time = time;
  }

  /** Lets time pass. Timers fire in their order, and what each starts runs before the next. */
  async advance(ms: number): Promise<void> {
    const time = this.#time;
    const endsAt = time.elapsedMs + ms;
    for (;;) {
      await nextTurn();
      const [next] = [...time.timers].filter(({ at }) => at <= endsAt).sort((a, b) => a.at - b.at);
      if (!next) break;
      time.timers.delete(next);
      time.elapsedMs = next.at;
      next.callback();
    }
    time.elapsedMs = endsAt;
  }

  /** Steps the wall clock alone, as NTP or an administrator does. */
  stepWallClock(ms: number): void {
    this.#time.wallOffsetMs += ms;
  }
}
