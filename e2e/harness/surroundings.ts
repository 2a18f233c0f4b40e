import { randomInt } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { ControlPlane } from './kubernetes/control-plane.ts';

/** What the parts of one sandbox share. Each sandbox has its own /23 of loopback, so that several can run at once. */
export class Surroundings {
  readonly folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-'));
  readonly #block = { second: randomInt(1, 255), third: 2 * randomInt(128) };
  /** Where Kubernetes, the operator and the simulators listen. */
  readonly address = `127.${this.#block.second}.${this.#block.third}.1`;
  /** The port of every simulated server's SSH daemon. */
  readonly sshPort = randomInt(20_000, 30_000);
  workload?: ControlPlane;
  #addressCount = 0;
  #lastServerNumber = 1000;

  /** A "public" address for a simulated server. */
  nextAddress(): string {
    const index = this.#addressCount++;
    if (index >= 480) throw new Error('The sandbox has no more addresses');
    return `127.${this.#block.second}.${this.#block.third + Math.floor(index / 240)}.${10 + (index % 240)}`;
  }

  nextServerNumber(): number {
    return ++this.#lastServerNumber;
  }
}
