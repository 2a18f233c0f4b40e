import { appendFileSync, closeSync, openSync, readSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { readText, writeTree } from './files.ts';
import type { DedicatedServer } from './server.ts';

// Bytes on a disk that no signature points to, for tests of what an erase leaves.

const SECRET = Buffer.from('the secret of a tenant');
const OFFSETS = [4096, 20e9, 33e9];

/** Gives a way to count the places that still have it. */
export function writeSecret(server: DedicatedServer, wwn: string): () => number {
  writeTree(server.disk(wwn), { health: 'PASSED' });
  appendFileSync(server.device(wwn), '');
  const atEachOffset = (work: (file: number, offset: number) => unknown): number => {
    const file = openSync(server.device(wwn), 'r+');
    const count = OFFSETS.filter((offset) => work(file, offset)).length;
    closeSync(file);
    return count;
  };
  atEachOffset((file, offset) => writeSync(file, SECRET, 0, SECRET.length, offset));
  return () =>
    atEachOffset((file, offset) => {
      const bytes = Buffer.alloc(SECRET.length);
      readSync(file, bytes, 0, bytes.length, offset);
      return bytes.equals(SECRET);
    });
}

/** Stops an erase of this disk just before its end, until the returned function is called. */
export function holdErase(server: DedicatedServer, wwn: string): () => void {
  writeTree(server.disk(wwn), { 'hold-erase': '' });
  return () => rmSync(join(server.disk(wwn), 'hold-erase'));
}

export function isEraseHeld({ system }: DedicatedServer): boolean {
  return system !== undefined && readText(system.bootFolder, 'erase-held') !== undefined;
}
