import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import type { Connection } from '../../operator/client.ts';
import { Notifier } from '../../operator/source.ts';
import type { Clock } from '../../time/clock.ts';
import { FLAPPING_WINDOW_MS, type Health } from './decision.ts';

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 4000;

export interface Target {
  /** The kubeconfig's. Its server gives the name that the certificate must have, and is not dialled. */
  connection: Connection;
  host: string;
  port: number;
}

/** Why the API server is not ready, if it is not. Each call makes a new connection, as a client would. */
export async function probe({ connection, host, port }: Target): Promise<string | undefined> {
  const name = connection.tls.servername || new URL(connection.server).hostname;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const authorization = await connection.authorization?.();
    const request = get({
      ...connection.tls,
      // SNI cannot carry an IP address.
      servername: isIP(name) ? '' : name,
      checkServerIdentity: (_dialled, certificate) => checkServerIdentity(name, certificate),
      host,
      port,
      path: '/readyz',
      headers: authorization ? { authorization } : {},
      agent: false,
      signal,
    });
    const [{ statusCode }] = (await once(request, 'response')) as [IncomingMessage];
    request.on('error', () => {}).destroy();
    return statusCode === 200 ? undefined : `/readyz answers ${statusCode}`;
  } catch (error) {
    // The code alone, since a message may quote the server's certificate.
    return signal.aborted ? 'it timed out' : ((error as NodeJS.ErrnoException).code ?? 'the request failed');
  }
}

export function healthAfter(earlier: Health | undefined, problem: string | undefined, at: number): Health {
  if (earlier && Boolean(earlier.problem) === Boolean(problem)) return { ...earlier, problem };
  // One that has never answered is starting, which is no outage.
  const isOutage = problem ? earlier !== undefined : earlier?.failedAt !== undefined;
  const ended = earlier && isOutage && !problem ? [{ from: earlier.since, to: at }] : [];
  const outages = [...(earlier?.outages ?? []), ...ended].filter(({ to }) => to > at - FLAPPING_WINDOW_MS);
  return { problem, since: at, failedAt: isOutage ? at : undefined, outages };
}

/** Probes one API server until it is stopped. It runs apart from reconciles, which only a change wakes. */
export class Prober {
  health?: Health;
  readonly changes = new Notifier();
  #isStopped = false;

  constructor(target: Target, clock: Clock) {
    void this.#run(target, clock);
  }

  stop(): void {
    this.#isStopped = true;
  }

  async #run(target: Target, clock: Clock): Promise<void> {
    while (!this.#isStopped) {
      const startedAt = clock.now();
      this.#note(await probe(target), startedAt);
      await clock.sleep(startedAt + INTERVAL_MS - clock.now());
    }
  }

  #note(problem: string | undefined, at: number): void {
    const earlier = this.health;
    this.health = healthAfter(earlier, problem, at);
    if (this.health.since !== earlier?.since) this.changes.notify();
  }
}
