import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT_LINKS, writeTree } from './files.ts';

let archive: Buffer | undefined;

/** A root file system as a tar archive. Like Hetzner's own, it has no cloud-init. */
export function stockImage(): Buffer {
  if (archive) return archive;
  const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-image-'));
  writeTree(folder, {
    ...ROOT_LINKS,
    'etc/os-release': 'ID=ubuntu\n',
    'etc/apt/sources.list.d/ubuntu.sources': '',
    'etc/ssh/sshd_config': '',
    'root/.profile': '',
  });
  archive = execFileSync('tar', ['-c', '-C', folder, '.']);
  rmSync(folder, { recursive: true });
  return archive;
}
