import { get as httpGet } from 'node:http';
import { get as httpsGet, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import type { LabCluster } from './cluster.ts';

const TIMEOUT_MS = 8000;
const INTERVAL_MS = 250;
/** An hour's worth. */
const MAX_PROBES = 14_400;

/** One request on a new connection, with no second try. Gives the body of a 200, and rejects otherwise. */
export function request(url: string, options: RequestOptions = {}): Promise<string> {
  const get = url.startsWith('https:') ? httpsGet : httpGet;
  return new Promise((resolve, reject) => {
    get(url, { ...options, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, (response) => {
      const settle = (body: string): void =>
        response.statusCode === 200 ? resolve(body) : reject(new Error(`HTTP ${response.statusCode}`));
      text(response).then(settle, reject);
    }).on('error', reject);
  });
}

export interface Failure {
  /** When the probe began. */
  at: number;
  cause: string;
}

export interface Tally {
  count: number;
  failures: Failure[];
}

/** Asks four times a second, whether or not the last has been answered, until the result is called. */
export function probe(ask: () => Promise<unknown>): () => Promise<Tally> {
  const probes: Promise<Failure[]>[] = [];
  const timer = setInterval(() => {
    const at = Date.now();
    const failed = ({ code, message }: NodeJS.ErrnoException): Failure[] => [
      { at, cause: code === 'ABORT_ERR' ? 'timeout' : (code ?? message) },
    ];
    if (probes.push(ask().then(() => [], failed)) === MAX_PROBES) clearInterval(timer);
  }, INTERVAL_MS).unref();
  return async () => {
    clearInterval(timer);
    return { count: probes.length, failures: (await Promise.all(probes)).flat() };
  };
}

/** A read that needs etcd, through the cluster's endpoint. */
export function askApi({ workload }: LabCluster): Promise<string> {
  const { server, tls } = workload.client.connection;
  return request(`${server}/api/v1/namespaces/default`, tls);
}

/** Failures that follow each other closely are one outage. */
export function outagesIn({ failures }: Tally): Failure[][] {
  const outages: Failure[][] = [];
  for (const failure of failures) {
    const last = outages.at(-1);
    if (last && failure.at - (last.at(-1)?.at ?? 0) < 5000) last.push(failure);
    else outages.push([failure]);
  }
  return outages;
}

export function secondsOf(outage: Failure[]): number {
  return Math.ceil(((outage.at(-1)?.at ?? 0) - (outage[0]?.at ?? 0) + INTERVAL_MS) / 1000);
}

/** The times are those of the lab's progress lines. */
export function describe(what: string, tally: Tally): string {
  const lines = outagesIn(tally).map((outage) => {
    const time = new Date((outage[0]?.at ?? 0) - performance.timeOrigin).toISOString().slice(11, 19);
    const causes = [...new Set(outage.map(({ cause }) => cause))].join(', ');
    return `  ${outage.length} at ${time}, within ${secondsOf(outage)} s: ${causes}`;
  });
  return [`${tally.failures.length} of ${tally.count} probes of ${what} failed`, ...lines].join('\n');
}
