import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { outputOf } from './command.ts';
import type { Written } from './kubernetes/kube.ts';
import { CLUSTER } from './manifests.ts';

export const VERSION: string = JSON.parse(readFileSync('package.json', 'utf8')).version;
export const RELEASE_IMAGE = 'example.com/platform/capi-hetzner:test';

/** A value for each variable that some flavour requires. */
export const FLAVOUR_VARIABLES = {
  CLUSTER_NAME: CLUSTER,
  KUBERNETES_VERSION: 'v1.34.3',
  CONTROL_PLANE_MACHINE_COUNT: '3',
  WORKER_MACHINE_COUNT: '2',
  HCLOUD_SSH_KEY: 'admin',
  HETZNER_FAILOVER_IP: '203.0.113.200',
  FLATCAR_IMAGE_URL: 'https://mirror.example/amd64-usr/flatcar_production_image.bin.bz2',
  FLATCAR_IMAGE_SHA256: '1'.repeat(64),
  TALOS_IMAGE_URL: 'https://mirror.example/nocloud-amd64.raw.xz',
  TALOS_IMAGE_SHA256: '2'.repeat(64),
  TALOS_VERSION: 'v1.12',
};

export function objectsIn(yaml: string): Written[] {
  return parseAllDocuments(yaml, { version: '1.1' }).flatMap((document) => document.toJS() ?? []);
}

/** As clusterctl does, to the whole file. A `${…}` in an embedded script would have no value. */
export function fillTemplate(file: string, variables: Record<string, string>): Written[] {
  const fill = (text: string): string =>
    text.replaceAll(
      /\$\{(.*?)(?::=(\$\{.*?\}|.*?))?\}/g,
      (all, name: string, fallback?: string) => variables[name] ?? fill(fallback ?? assert.fail(`${all} has no value`)),
    );
  return objectsIn(fill(readFileSync(join('config/templates', file), 'utf8')));
}

/** Does what `make release` does, and returns the folder with the release's files. */
export async function writeRelease(folder: string): Promise<string> {
  await outputOf([process.execPath, 'tools/run.js', 'tools/release.ts', folder, RELEASE_IMAGE]);
  return join(folder, 'infrastructure-hetzner', `v${VERSION}`);
}
