import { existsSync, mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse } from 'yaml';
import { Child } from './child.ts';
import type { Written } from './kubernetes/kube.ts';
import { startProxy } from './proxy.ts';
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
