/** A token bucket: `burst` uses at once, and then one in each `refillMs`. */
export class TokenBucket {
  readonly #burst: number;
  readonly #refillMs: number;
  #fullAt = 0;

  constructor(burst: number, refillMs: number) {
    this.#burst = burst;
    this.#refillMs = refillMs;
  }

  get waitMs(): number {
    return Math.max(this.#fullAt - (this.#burst - 1) * this.#refillMs - Date.now(), 0);
  }

  take(): boolean {
    if (this.waitMs > 0) return false;
    this.#fullAt = Math.max(this.#fullAt, Date.now()) + this.#refillMs;
    return true;
  }
}
