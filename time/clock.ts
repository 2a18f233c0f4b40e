/** The machine's two clocks and its timers. Tests pass a source of their own, so that they need not wait. */
export interface TimeSource {
  /** Epoch milliseconds. NTP or an administrator may step it either way. */
  wallMs(): number;
  /** Milliseconds from any origin. It never jumps. */
  monotonicMs(): number;
  /** Returns a function that cancels the timer. */
  setTimer(callback: () => void, delayMs: number, keepsProcessAlive: boolean): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const SYSTEM_TIME: TimeSource = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  setTimer(callback, delayMs, keepsProcessAlive) {
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS));
    if (!keepsProcessAlive) timer.unref();
    return () => clearTimeout(timer);
  },
};

/** The most that a deadline is extended by when it has already passed at first sight. */
const GRACE_MS = 5 * 60_000;
const MAX_SIGHTINGS = 20_000;

/** A stored time, and when this process first read it. Both are on the scale of `Clock.now`. */
interface Sighting {
  time: number;
  firstSeenAt: number;
  /** This process wrote it, to the millisecond, so its time is known. */
  isOwn?: boolean;
}

/** The one source of time. Durations are monotonic; the wall clock serves only to write and read stored times. */
export class Clock {
  readonly #source: TimeSource;
  readonly #origin: number;
  /** By wall time. The least recently read come first. */
  readonly #sightings = new Map<number, Sighting>();

  constructor(source: TimeSource = SYSTEM_TIME) {
    this.#source = source;
    this.#origin = source.wallMs() - Math.floor(source.monotonicMs());
  }

  /** Milliseconds that never jump. They start at the wall time, but must not be stored or shown: use `stamp`. */
  now(): number {
    return this.#origin + Math.floor(this.#source.monotonicMs());
  }

  /** Epoch milliseconds, which may jump. Only for a calendar date, or a time that is stored as a number. */
  wallTime(): number {
    return this.#source.wallMs();
  }

  /** The wall time in ISO format, now or at `time`, to store or to show. A stamp of now counts as read at once. */
  stamp(time?: number): string {
    const stamp = this.#isoOf(time);
    if (time === undefined)
      Object.assign(this.#sight(stamp), { time: this.now(), firstSeenAt: this.now(), isOwn: true });
    return stamp;
  }

  /** Like `stamp`, in the whole seconds that Kubernetes keeps in conditions and Events. */
  stampInSeconds(time?: number): string {
    const stamp = `${this.#isoOf(time).slice(0, 19)}Z`;
    if (time === undefined) this.#sight(stamp);
    return stamp;
  }

  /**
   * A stored time of something that has happened, on the scale of `now`. One from the future counts from when it was
   * first read, so it stalls no wait. A step of the wall clock never makes it older. NaN if it is missing or no time.
   */
  timeOf(stamp: string | undefined): number {
    return this.#sight(stamp).time;
  }

  /** The age of a stored time. */
  since(stamp: string | undefined): number {
    const time = this.timeOf(stamp);
    return this.now() - time;
  }

  /**
   * What is left of `timeoutMs` from a stored time, for a deadline whose end fails or reboots something. If it had
   * already passed at first sight, a wrong clock or an old backup may be the cause, so it gets a grace period.
   */
  untilDeadline(stamp: string | undefined, timeoutMs: number): number {
    const { time, firstSeenAt } = this.#sight(stamp);
    const dueAt = time + timeoutMs;
    return (dueAt <= firstSeenAt ? firstSeenAt + Math.min(timeoutMs, GRACE_MS) : dueAt) - this.now();
  }

  /** Calls back after a delay, unless the returned function is called first. It does not keep the process alive. */
  after(delayMs: number, callback: () => void): () => void {
    return this.#source.setTimer(callback, Math.max(delayMs, 0), false);
  }

  /** Ends early, without an error, if `signal` aborts. */
  sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const end = (): void => {
        cancel();
        signal?.removeEventListener('abort', end);
        resolve();
      };
      const cancel = this.#source.setTimer(end, Math.max(delayMs, 0), true);
      signal?.addEventListener('abort', end);
    });
  }

  #isoOf(time: number | undefined): string {
    return new Date(this.#source.wallMs() + (time === undefined ? 0 : time - this.now())).toISOString();
  }

  #sight(stamp = ''): Sighting {
    const now = this.now();
    const wallMs = Date.parse(stamp);
    const byWallClock = now - (this.#source.wallMs() - wallMs);
    if (Number.isNaN(byWallClock)) return { time: Number.NaN, firstSeenAt: now };
    const sighting = this.#sightings.get(wallMs) ?? { time: Math.min(byWallClock, now), firstSeenAt: now };
    // After a step back, another writer can use the same stamp again. Taking the later reading ends no wait early.
    // The two clocks tick apart, so a smaller difference is no step.
    if (!sighting.isOwn && byWallClock > sighting.time + 1000 && byWallClock <= now) sighting.time = byWallClock;
    this.#sightings.delete(wallMs);
    this.#sightings.set(wallMs, sighting);
    if (this.#sightings.size > MAX_SIGHTINGS) this.#sightings.delete(this.#sightings.keys().next().value as number);
    return sighting;
  }
}
