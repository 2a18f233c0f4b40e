import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { Child, freePort } from './child.ts';
import type { Sandbox } from './sandbox.ts';

/** Starts a real Prometheus that scrapes the sandbox's operators. The result calls its API, and gives the data. */
export async function startPrometheus(
  sandbox: Sandbox,
): Promise<(path: string, parameters: Record<string, string>) => Promise<unknown>> {
  const { address, folder } = sandbox.surroundings;
  const targets = sandbox.operators.map(({ metricsUrl }) => new URL(metricsUrl).host);
  const job = { job_name: 'operator', scrape_interval: '1s', honor_labels: true, static_configs: [{ targets }] };
  const [configuration, listener] = [join(folder, 'prometheus.yaml'), `${address}:${await freePort(address)}`];
  writeFileSync(configuration, stringify({ scrape_configs: [job] }));
  const flags = [
    `--config.file=${configuration}`,
    `--storage.tsdb.path=${folder}/tsdb`,
    `--web.listen-address=${listener}`,
  ];
  const prometheus = new Child(['prometheus', ...flags], join(folder, 'prometheus.log')).start();
  sandbox.onStop(() => prometheus.stop());
  return async (path, parameters) => {
    const reply = await fetch(`http://${listener}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`);
    if (!reply.ok) throw new Error(`Prometheus answered ${reply.status}: ${await reply.text()}`);
    return ((await reply.json()) as { data: unknown }).data;
  };
}
