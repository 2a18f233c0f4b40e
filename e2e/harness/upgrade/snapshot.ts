import { readFileSync, writeFileSync } from 'node:fs';
import type { KubeObject } from '../../../operator/objects.ts';
import type { Written } from '../kubernetes/kube.ts';
import { storedKey } from '../robot/servers.ts';
import type { Sandbox } from '../sandbox.ts';
import type { Tenant } from '../tenant.ts';
import type { CommandLine } from './command-line.ts';
import type { Metric } from './metrics.ts';
import type { Release } from './releases.ts';
import type { StoredState } from './stored.ts';

/** What a release offered and stored. `make test-upgrade RECORD=<commit>` writes it. */
export interface Snapshot extends StoredState {
  commandLines: CommandLine[];
  metrics: Metric[];
  manifests: Written[];
  /** Clusters of another namespace, with the record of a failover address. */
  failoverClusters?: KubeObject[];
}

const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;
const NOW = '<now>';

function pathOf({ commit }: Release): string {
  return `e2e/harness/upgrade/releases/${commit}.json`;
}

/** What differs from one sandbox to the next, and what stands for it in the file. */
function localTexts({ surroundings }: Sandbox, { rescueKey, osKey }: Tenant): [local: string, stored: string][] {
  return [
    [`"${surroundings.address.replace(/\d+$/, '')}`, '"<loopback>.'],
    [`"portAfterInstallImage":${surroundings.sshPort}`, '"portAfterInstallImage":"<port>"'],
    [storedKey('', rescueKey.public).fingerprint, '<rescue key>'],
    [storedKey('', osKey.public).fingerprint, '<os key>'],
  ];
}

/** JSON with a line for each item of a list. */
function format(value: object): string {
  if (Array.isArray(value)) return `[\n${value.map((item) => JSON.stringify(item)).join(',\n')}\n]`;
  const fields = Object.entries(value)
    .filter(([, field]) => field)
    .map(([key, field]) => `"${key}": ${format(field)}`);
  return `{\n${fields.join(',\n')}\n}`;
}

export function writeSnapshot(release: Release, sandbox: Sandbox, tenant: Tenant, snapshot: Snapshot): void {
  let text = format(snapshot).replaceAll(TIME, NOW);
  for (const [local, stored] of localTexts(sandbox, tenant)) text = text.replaceAll(local, stored);
  writeFileSync(pathOf(release), `${text}\n`);
}

/** As if it had been stored just now, so that no deadline has passed. No condition counts as current until a pass. */
export function readSnapshot(release: Release, sandbox: Sandbox, tenant: Tenant): Snapshot {
  let text = readFileSync(pathOf(release), 'utf8').replaceAll(NOW, new Date().toISOString().replace(/\.\d+/, ''));
  for (const [local, stored] of localTexts(sandbox, tenant)) text = text.replaceAll(stored, local);
  return JSON.parse(text, (key, value) => (key === 'observedGeneration' ? 0 : value));
}
