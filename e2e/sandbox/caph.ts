import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { parse } from 'yaml';
import { Child } from './child.ts';
import { Authority } from './kubernetes/authority.ts';
import type { Written } from './kubernetes/kube.ts';
import type { Sandbox } from './sandbox.ts';
import { until } from './until.ts';

// CAPH 1.1.8, the Go provider, against the simulated Hetzner.

const CAPH_BIN = process.env.CAPH_BIN && resolve(process.env.CAPH_BIN);
const CRD_FOLDER = resolve(process.env.CAPH_CRD_DIR ?? '../shared/data/caph-1.1.8/crds');

/** Why CAPH cannot be run here, if so. */
export function whyNoCaph(): string | undefined {
  if (!CAPH_BIN) return 'CAPH_BIN is not set';
  return existsSync(CRD_FOLDER) ? undefined : "CAPH_CRD_DIR does not name a folder of CAPH's CRDs";
}

export function caphCrds(): Written[] {
  const names = readdirSync(CRD_FOLDER).filter((name) => name.endsWith('.yaml'));
  return names.map((name) => parse(readFileSync(join(CRD_FOLDER, name), 'utf8')));
}

/** CAPH's endpoints are fixed. This proxy answers for both from the simulators, and connects to nothing else. */
async function startProxy(sandbox: Sandbox): Promise<NodeJS.ProcessEnv> {
  const { address, folder } = sandbox.surroundings;
  const simulators = new Map([
    ['api.hetzner.cloud:443', new URL(String(sandbox.operatorEnv.HCLOUD_ENDPOINT))],
    ['robot-ws.your-server.de:443', new URL(String(sandbox.operatorEnv.ROBOT_ENDPOINT))],
  ]);
  const authority = await Authority.create();
  const identity = await authority.issue(
    'CN=hetzner',
    [...simulators.keys()].map((host) => host.replace(':443', '')),
  );
  const proxy = createServer().on('connect', ({ url = '' }, socket) => {
    const simulator = simulators.get(url);
    if (!simulator) return void socket.destroy();
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const client = new TLSSocket(socket, { isServer: true, ...identity });
    pipeline(
      client,
      connect({ host: simulator.hostname, port: Number(simulator.port), noDelay: true }),
      client,
      () => {},
    );
  });
  await once(proxy.listen(0, address), 'listening');
  sandbox.onStop(() => proxy.close());
  const { port } = proxy.address() as AddressInfo;
  const trusted = join(folder, `proxy-${port}.crt`);
  writeFileSync(trusted, authority.identity.cert);
  return { HTTPS_PROXY: `http://${address}:${port}`, SSL_CERT_FILE: trusted };
}

/** Starts CAPH as the management cluster's administrator. Apply `caphCrds()` first. It runs with no webhooks. */
export async function launchCaph(sandbox: Sandbox, flags: string[] = []): Promise<Child> {
  if (!CAPH_BIN) throw new Error(whyNoCaph());
  const standalone = [
    '--health-probe-bind-address=0',
    '--metrics-bind-address=0',
    '--skip-webhooks',
    '--leader-elect=false',
  ];
  const env = { KUBECONFIG: sandbox.management.admin.kubeconfigPath, ...(await startProxy(sandbox)) };
  const logPath = join(mkdtempSync(join(sandbox.surroundings.folder, 'caph-')), 'caph.log');
  const caph = new Child([CAPH_BIN, ...standalone, ...flags], logPath, env).start();
  sandbox.onStop(() => caph.stop());
  // With no webhooks it serves no probes.
  await until(`CAPH (see ${logPath})`, () => caph.output.includes('Starting workers'));
  return caph;
}
