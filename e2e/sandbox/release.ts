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

/** Does what `make release` does, and returns the folder with the release's files. */
export async function writeRelease(folder: string): Promise<string> {
  await outputOf([process.execPath, 'tools/run.js', 'tools/release.ts', folder, RELEASE_IMAGE]);
  return join(folder, 'infrastructure-hetzner', `v${VERSION}`);
}
