import { LimitExceeded, MIB } from './limits.ts';

/** How much of one kind a cache may hold. Past that it fails as a whole, so that no object ever looks deleted. */
export interface Capacity<T> {
  objects: number;
  /** As they are kept: trimmed, and with an allowance for each field. */
  bytes: number;
  /**
   * Only for a kind whose objects can safely be missed. A full cache then leaves out the oldest objects of the
   * author who takes the most room, instead of failing.
   */
  authorOf?: (object: T) => string;
}

/** About what V8 takes for a field or an item, besides its text. */
const BYTES_PER_VALUE = 32;

function sizeOf(value: unknown): number {
  if (typeof value === 'string') return BYTES_PER_VALUE + value.length;
  if (typeof value !== 'object' || value === null) return BYTES_PER_VALUE;
  if (Array.isArray(value)) return value.reduce((sum: number, item) => sum + sizeOf(item), BYTES_PER_VALUE);
  return Object.entries(value).reduce((sum, [key, field]) => sum + key.length + sizeOf(field), BYTES_PER_VALUE);
}

interface Share {
  author: string;
  bytes: number;
  /** Oldest first. */
  keys: Set<string>;
}

/** Counts a cache's objects against its capacity. */
export class Quota<T> {
  /** Set once an object has been left out. */
  overflow?: LimitExceeded;
  readonly #plural: string;
  readonly #capacity: Capacity<T>;
  readonly #entries = new Map<string, { bytes: number; share: Share }>();
  readonly #shares = new Map<string, Share>();
  #bytes = 0;

  constructor(plural: string, capacity: Capacity<T>) {
    this.#plural = plural;
    this.#capacity = capacity;
  }

  get isHalfEmpty(): boolean {
    return this.#fits(2 * this.#entries.size, 2 * this.#bytes);
  }

  /** Counts a new or changed object. Gives the keys that must make room, which may include its own, or throws. */
  admit(key: string, object: T): string[] {
    const { authorOf } = this.#capacity;
    const [bytes, old] = [sizeOf(object), this.#entries.get(key)];
    if (!authorOf && !this.#fits(this.#entries.size + (old ? 0 : 1), this.#bytes - (old?.bytes ?? 0) + bytes)) {
      throw new LimitExceeded(`${this.#excess}, so none of them is acted on: delete some`);
    }
    this.release(key);
    const author = authorOf?.(object) ?? '';
    const share = this.#shares.get(author) ?? { author, bytes: 0, keys: new Set() };
    this.#shares.set(author, share);
    this.#entries.set(key, { bytes, share });
    share.keys.add(key);
    share.bytes += bytes;
    this.#bytes += bytes;

    const leftOut: string[] = [];
    while (!this.#fits(this.#entries.size, this.#bytes)) leftOut.push(this.#makeRoom());
    return leftOut;
  }

  release(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    const { bytes, share } = entry;
    this.#entries.delete(key);
    share.keys.delete(key);
    share.bytes -= bytes;
    this.#bytes -= bytes;
    if (share.keys.size === 0) this.#shares.delete(share.author);
  }

  get #excess(): string {
    return `has more ${this.#plural} than the limit of ${this.#capacity.objects} or ${this.#capacity.bytes / MIB} MiB`;
  }

  #fits(objects: number, bytes: number): boolean {
    return objects <= this.#capacity.objects && bytes <= this.#capacity.bytes;
  }

  #makeRoom(): string {
    const { author, keys } = [...this.#shares.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
    const [oldest = ''] = keys;
    this.overflow ??= new LimitExceeded(`${this.#excess}, so the oldest of ${author} are passed over: delete them`);
    this.release(oldest);
    return oldest;
  }
}
