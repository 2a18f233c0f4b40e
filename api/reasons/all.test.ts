import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { KINDS } from '../kinds.ts';
import { isStallReason, REASONS } from './all.ts';

// What the compiler cannot check.

function sourceOf(...folders) {
  return folders
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`))
    .filter((path) => /(?<!\.test|clean-up)\.(ts|sh)$/.test(path))
    .map((path) => readFileSync(path, 'utf8'))
    .join();
}

test('each reason is declared once, for kinds that exist, and is in use', () => {
  const names = REASONS.map(({ name }) => name);
  const words = new Set(sourceOf('operator', 'hetzner', 'domain', 'controllers').match(/\w+/g));
  expect(names.filter((name, index) => names.indexOf(name) < index || !words.has(name))).toEqual([]);
  expect([...KINDS.map(({ kind }) => kind), 'Service', 'PersistentVolumeClaim']).toEqual(
    expect.arrayContaining(REASONS.flatMap(({ kinds }) => kinds)),
  );
});

// None of these stalls: a failed clean-up goes on from rescue, a missing disk makes the host start over, and after a
// failed rebuild the node boots on its remaining disks.
test('every other reason that a script fails with is declared', () => {
  const given = sourceOf('hetzner').match(/(?<=\bfail |new ScriptFailed\(')[A-Z]\w+/g);
  expect([...new Set(given)].filter((reason) => !isStallReason(reason))).toEqual(['DiskNotFound', 'RebuildFailed']);
});
