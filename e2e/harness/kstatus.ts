import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runToEnd } from './command.ts';
import type { Kube, Written } from './kubernetes/kube.ts';

/**
 * What kstatus says of each object, by "kind/name". Helm's `--wait` asks Flux's fork of it, and names whatever is not
 * Current when the time is up. So a chart that holds only the objects' names takes them over, and changes no spec.
 */
export async function kstatusOf(kube: Kube, objects: Written[], seconds = 1): Promise<Record<string, string>> {
  const chart = mkdtempSync(join(tmpdir(), 'capi-hetzner-kstatus-'));
  const stubs = objects.map(({ apiVersion, kind, metadata }) => ({
    apiVersion,
    kind,
    metadata: { name: metadata.name },
  }));
  mkdirSync(join(chart, 'templates'));
  writeFileSync(join(chart, 'Chart.yaml'), JSON.stringify({ apiVersion: 'v2', name: 'stubs', version: '1.0.0' }));
  writeFileSync(join(chart, 'templates/stubs.yaml'), stubs.map((stub) => `---\n${JSON.stringify(stub)}\n`).join(''));
  const flags = [
    '--take-ownership',
    '--force-conflicts',
    '--disable-openapi-validation',
    '--wait=watcher',
    `--timeout=${seconds}s`,
  ];
  const { exitCode, stderr } = await runToEnd(['helm', 'install', randomUUID(), chart, ...flags], {
    PATH: process.env.PATH,
    HOME: chart,
    KUBECONFIG: kube.kubeconfigPath,
    HELM_NAMESPACE: kube.namespace,
  }).finally(() => rmSync(chart, { recursive: true }));

  const others = [...stderr.matchAll(/resource (\w+)\/[^/]*\/(\S+) not ready\. status: (\w+)/g)];
  assert.equal(exitCode === 0, others.length === 0, stderr);
  // On a busy machine, the time can be up before Helm has read an object.
  if (others.some(([, , , status]) => status === 'Unknown') && seconds < 16)
    return kstatusOf(kube, objects, seconds * 2);
  return Object.fromEntries([
    ...stubs.map(({ kind, metadata }) => [`${kind}/${metadata.name}`, 'Current']),
    ...others.map(([, kind, name, status]) => [`${kind}/${name}`, status]),
  ]);
}
