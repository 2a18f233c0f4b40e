import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { DedicatedServer } from './server.ts';

const PROGRAMS = ['sfdisk', 'mkfs.vfat', 'mcopy', 'mkfs.ext4', 'qemu-img', 'bzip2', 'xz', 'zstd'];
const BOOT_FLAG = 0x80;
const env = { PATH: '/usr/bin:/usr/sbin' };

/** The simulated rescue system runs the real ones, from /usr. .ci/run names their packages. */
export const HAS_DISK_PROGRAMS = spawnSync('bash', ['-c', `type ${PROGRAMS.join(' ')}`], { env }).status === 0;

export interface ImageRecipe {
  table?: 'gpt' | 'dos';
  /** Of its second partition. */
  label?: string;
  hasEsp?: boolean;
  hasBootCode?: boolean;
  /** A shell command that prints the file to offer, given the raw image in the file `raw`. */
  pack?: string;
}

export const AS_QCOW2 = 'qemu-img convert -O qcow2 raw qcow2 && cat qcow2';

/** Gives what the commands print. They run in a folder that holds the file `raw`. */
function runOnImage(raw: Buffer, commands: string[]): Buffer {
  const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-image-'));
  writeFileSync(join(folder, 'raw'), raw);
  try {
    return execFileSync('bash', ['-c', commands.join(' && ')], { cwd: folder, env, maxBuffer: 2 ** 24, stdio: 'pipe' });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const rawImages = new Map<string, Buffer>();

/** A disk of 6 MiB with two partitions. The second is ext4, and has /etc/os-release. One recipe gives the same bytes. */
export function makeDiskImage({ pack = 'cat raw', ...recipe }: ImageRecipe = {}): Buffer {
  const { table = 'gpt', label = 'root', hasEsp = true, hasBootCode = true } = recipe;
  const key = [table, label, hasEsp, hasBootCode].join();
  const partitions = [
    `1MiB,1MiB,${hasEsp ? 'uefi' : 'linux'}`,
    `start=2MiB,size=3MiB${table === 'gpt' ? `,name=${label}` : ''}`,
  ];
  const raw =
    rawImages.get(key) ??
    runOnImage(Buffer.alloc(6 * 2 ** 20).fill(hasBootCode ? 0xeb : 0, 0, 440), [
      `printf '%s\\n' ${partitions.join(' ')} | sfdisk --quiet --wipe=never --label=${table} raw >&2`,
      'mkdir -p files/etc && echo ID=image >files/etc/os-release',
      `mkfs.ext4 -q -O ^has_journal -L ${label} -d files -E offset=${2 * 2 ** 20} raw 3M >&2`,
      'cat raw',
    ]).fill(BOOT_FLAG, 446, 447);
  rawImages.set(key, raw);
  return runOnImage(raw, [pack]);
}

export function sha256Of(content: Buffer): string {
  return createHash('sha256').update(content).digest('hex');
}

export function diskImageOf(image: Buffer, name: string): { url: string; sha256: string } {
  return { url: `https://images.example.com/${name}`, sha256: sha256Of(image) };
}

/** Lets the server fetch the image, and gives the `diskImage` that names it. */
export function offer(server: DedicatedServer, image: Buffer, name = 'node.img'): { url: string; sha256: string } {
  server.publish({ [`images.example.com/${name}`]: image });
  return diskImageOf(image, name);
}
