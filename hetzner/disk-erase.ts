import { runOn, type Shell, withDiskPrelude } from './host-shell.ts';
import eraseDisksScript from './scripts/erase-disks.sh';
import type { Script } from './ssh.ts';

// The job that erases disks in a rescue system, and what it says of each.

export const ERASE_JOB = 'erase';
const ENTER_FOLDER = `cd /root/capi-hetzner/${ERASE_JOB} 2>/dev/null || exit 0\n`;
const MAX_TEXT_LENGTH = 200;
/** The API server takes no year with more than four digits. */
const LATEST_SECONDS = 2e11;

export interface DiskProgress {
  name: string;
  /** The one that is being tried, or that has worked. */
  method?: string;
  /** For an overwrite. */
  percent?: number;
  bytesLeft?: number;
  /** Why a quicker method has not served. */
  note?: string;
  error?: string;
  /** By the server's clock. */
  erasedAt?: string;
}

/** Takes WWNs, serial numbers or devices of this boot. It erases none if one is missing, or has a protected name. */
export function eraseJob(names: string[], protectedNames: string[]): Script {
  return jobFor({ WORK: 'erase_disk', NAMES: names, PROTECTED_DISKS: protectedNames });
}

/** Leaves the disks reading as zeros, by a discard if that does it. An overwrite begins at `bytesLeft`. */
export function clearJob(disks: { name: string; bytesLeft?: number }[], protectedNames: string[]): Script {
  return jobFor({
    WORK: 'clear_disk',
    NAMES: disks.map(({ name }) => name),
    BYTES_LEFT: disks.map(({ bytesLeft = 0 }) => String(bytesLeft)),
    PROTECTED_DISKS: protectedNames,
  });
}

function jobFor(variables: Script['variables']): Script {
  return { text: withDiskPrelude(eraseDisksScript), variables };
}

export async function readEraseProgress(shell: Shell): Promise<DiskProgress[]> {
  const text = `${ENTER_FOLDER}shopt -s nullglob; for file in disk-*; do section "$file"; cat "$file"; done`;
  return Object.values(await runOn(shell, { text })).map((lines = '') => progressIn(lines));
}

/** An overwrite ends with its present step. A drive's own erase cannot be interrupted. */
export async function stopErase(shell: Shell): Promise<void> {
  await runOn(shell, { text: `${ENTER_FOLDER}touch stop` });
}

function progressIn(lines: string): DiskProgress {
  const facts = new Map([...lines.matchAll(/^(\w+)=(.*)$/gm)].map(([, key, value]) => [key, value]));
  const textOf = (key: string): string | undefined => facts.get(key)?.slice(0, MAX_TEXT_LENGTH);
  const numberOf = (key: string): number | undefined =>
    Number(/^\d{1,15}$/.exec(facts.get(key) ?? '')?.[0]) || undefined;
  const [size, left, erased] = ['size', 'left', 'erased'].map(numberOf);
  return {
    name: facts.get('name') ?? '',
    method: textOf('method'),
    percent: size && left && Math.floor(100 - (100 * left) / size),
    bytesLeft: left,
    note: textOf('note'),
    error: textOf('error'),
    erasedAt: erased && erased < LATEST_SECONDS ? new Date(erased * 1000).toISOString().replace('.000', '') : undefined,
  };
}
