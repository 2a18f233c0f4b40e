import { finished, type Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LimitExceeded, MIB, type ReplyLimits } from './limits.ts';

const NEWLINE = 0x0a;
const EMPTY = Buffer.alloc(0);
/** A stream that always has data yields to the event loop this often, so that it cannot starve other work. */
const TURN_MS = 5;

/** A text that arrives in chunks. They are copied into one buffer, since many tiny buffers would waste memory. */
class Unfinished {
  #bytes = EMPTY;
  length = 0;

  add(chunk: Buffer): void {
    const length = this.length + chunk.length;
    if (length > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(length, 2 * this.length));
      this.#bytes.copy(larger, 0, 0, this.length);
      this.#bytes = larger;
    }
    chunk.copy(this.#bytes, this.length);
    this.length = length;
  }

  toString(): string {
    return this.#bytes.toString('utf8', 0, this.length);
  }
}

/** Reads one API server's replies, and stops as soon as they pass its limits. `path` names the request in messages. */
export class ReplyReader {
  readonly #limits: ReplyLimits;
  #unfinishedBytes = 0;

  constructor(limits: ReplyLimits) {
    this.#limits = limits;
  }

  whole(reply: Readable, path: string, maxBytes: number = this.#limits.replyBytes): Promise<string> {
    const text = new Unfinished();
    return new Promise<string>((resolve, reject) => {
      finished(reply, (error) => (error ? reject(error) : resolve(text.toString())));
      reply.on('data', (chunk: Buffer) => {
        try {
          if (!reply.destroyed) this.#add(text, chunk, path, maxBytes);
        } catch (error) {
          reply.destroy(error as Error);
        }
      });
    }).finally(() => this.#release(text));
  }

  async *lines(reply: Readable, path: string): AsyncGenerator<string> {
    let line = new Unfinished();
    let turnEndsAt = 0;
    try {
      for await (let chunk of reply as AsyncIterable<Buffer>) {
        for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
          this.#add(line, chunk.subarray(0, end), path);
          chunk = chunk.subarray(end + 1);
          yield line.toString();
          this.#release(line);
          line = new Unfinished();
        }
        this.#add(line, chunk, path);
        if (performance.now() < turnEndsAt) continue;
        await nextTurn();
        turnEndsAt = performance.now() + TURN_MS;
      }
    } finally {
      this.#release(line);
    }
  }

  #add(text: Unfinished, chunk: Buffer, path: string, maxBytes = this.#limits.replyBytes): void {
    const { unfinishedBytes } = this.#limits;
    if (text.length + chunk.length > maxBytes) {
      throw new LimitExceeded(`sent more than ${maxBytes / MIB} MiB in one piece for ${path}: delete that object`);
    }
    if (this.#unfinishedBytes + chunk.length > unfinishedBytes) {
      throw new LimitExceeded(`is sending more than ${unfinishedBytes / MIB} MiB at once: delete its largest objects`);
    }
    this.#unfinishedBytes += chunk.length;
    text.add(chunk);
  }

  #release(text: Unfinished): void {
    this.#unfinishedBytes -= text.length;
  }
}
