import { readFile, stat } from 'node:fs/promises';
import { Stalled } from '../../operator/outcomes.ts';

const MAX_PROGRAM_BYTES = 32 * 2 ** 20;
const RETRY_MS = 60_000;

/** A program from the operator's own file system, to be run on a server. */
export async function readProgram(path: string, field: string): Promise<Buffer> {
  const file = await stat(path).catch(() => undefined);
  if (file?.isFile() && file.size <= MAX_PROGRAM_BYTES) return readFile(path);
  const message = `${field} names ${path}: mount a file of at most 32 MiB there in the operator's pod`;
  throw new Stalled('CommandNotFound', message, RETRY_MS);
}
