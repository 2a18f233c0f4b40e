import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { PROBE_PORTS } from '../../hetzner/nat-gateway.ts';
import { Notifier } from '../../operator/source.ts';
import type { Clock } from '../../time/clock.ts';

/** `inside`: it works, and the operator's own traffic goes through it. `unknown`: the last probes disagree. */
export type Health = 'up' | 'inside' | 'down' | 'unknown';

const INTERVAL_MS = 3000;
/** Both refusals of a server that is no gateway arrive within this time of each other. */
const LAG_MS = 500;
const AGREEING_PROBES = 3;

function isRefused(host: string, port: number, signal: AbortSignal): Promise<boolean> {
  const socket = connect({ host, port, signal });
  return once(socket, 'connect')
    .then(
      () => false,
      (error: NodeJS.ErrnoException) => error.code === 'ECONNREFUSED',
    )
    .finally(() => socket.destroy());
}

/** A gateway refuses exactly one of its two ports. A stock image refuses both, and so does a firewall that rejects. */
export async function probe(address: string): Promise<Health> {
  const ending = new AbortController();
  const endAfter = (ms: number): void => void setTimeout(ms).then(() => ending.abort());
  // Under Node 20, `AbortSignal.any` lets a timeout's signal be garbage-collected, and it then never fires.
  endAfter(INTERVAL_MS);
  const tries = [PROBE_PORTS.outside, PROBE_PORTS.inside].map(async (port) => {
    const refused = await isRefused(address, port, ending.signal);
    if (refused) endAfter(LAG_MS);
    return refused;
  });
  const [outside, inside] = await Promise.all(tries);
  if (outside === inside) return 'down';
  return outside ? 'up' : 'inside';
}

/** Probes one gateway until it is stopped. It runs apart from reconciles, which only a change wakes. */
export class Prober {
  /** What the last three probes agree on. */
  health: Health = 'unknown';
  /** When `health` last changed. */
  since: number;
  /** When the operator reset the server or powered it on, if it has since the gateway last answered. */
  resetAt?: number;
  /** Since when the server has been seen with no action under way. */
  idleSince?: number;
  readonly changes = new Notifier();
  #isStopped = false;

  constructor(send: () => Promise<Health>, clock: Clock) {
    this.since = clock.now();
    void this.#run(send, clock);
  }

  stop(): void {
    this.#isStopped = true;
  }

  async #run(send: () => Promise<Health>, clock: Clock): Promise<void> {
    let recent: Health[] = [];
    while (!this.#isStopped) {
      const startedAt = clock.now();
      const result = await send();
      if (result !== 'down') this.resetAt = undefined;
      recent = [...recent, result].slice(-AGREEING_PROBES);
      const health = recent.filter((each) => each === result).length === AGREEING_PROBES ? result : 'unknown';
      if (health !== this.health) {
        Object.assign(this, { health, since: startedAt });
        this.changes.notify();
      }
      await clock.sleep(startedAt + INTERVAL_MS - clock.now());
    }
  }
}

export function works(gateway?: { health: Health }): boolean {
  return gateway?.health === 'up' || gateway?.health === 'inside';
}
