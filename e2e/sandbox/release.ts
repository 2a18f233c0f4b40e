import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { outputOf } from './command.ts';
import type { Written } from './kubernetes/kube.ts';

export const VERSION: string = JSON.parse(readFileSync('package.json', 'utf8')).version;
export const RELEASE_IMAGE = 'example.com/platform/capi-hetzner:test';

export function objectsIn(yaml: string): Written[] {
  return parseAllDocuments(yaml, { version: '1.1' }).flatMap((document) => document.toJS() ?? []);
}

/** As clusterctl does, to the whole file. A `${…}` in an embedded script would have no value. */
export function fillTemplate(file: string, variables: Record<string, string>): Written[] {
  const text = readFileSync(join('config/templates', file), 'utf8').replaceAll(
    /\$\{(.*?)(?::=(.*?))?\}/g,
    (all, name: string, fallback?: string) => variables[name] ?? fallback ?? assert.fail(`${all} has no value`),
  );
  return objectsIn(text);
}

/** Does what `make release` does, and returns the folder with the release's files. */
export async function writeRelease(folder: string): Promise<string> {
  await outputOf([process.execPath, 'tools/run.js', 'tools/release.ts', folder, RELEASE_IMAGE]);
  return join(folder, 'infrastructure-hetzner', `v${VERSION}`);
}
