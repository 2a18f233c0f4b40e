import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** A tree of small files. An entry is a file's text, or a symbolic link. */
export type Tree = Record<string, string | Buffer | { linkTo: string }>;

export function writeTree(folder: string, tree: Tree): void {
  for (const [name, entry] of Object.entries(tree)) {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof entry === 'object' && 'linkTo' in entry) symlinkSync(entry.linkTo, path);
    else writeFileSync(path, entry);
  }
}

export function readText(...segments: string[]): string | undefined {
  const path = join(...segments);
  return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
}

/** The text of every file under a folder, by its path there. */
export function readTree(folder: string, prefix = ''): Record<string, string> {
  const entries = existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
  const trees = entries.map((entry) => {
    if (entry.isDirectory()) return readTree(join(folder, entry.name), `${prefix}${entry.name}/`);
    return entry.isFile() ? { [prefix + entry.name]: readText(folder, entry.name) } : {};
  });
  return Object.assign({}, ...trees);
}

export function namesIn(...segments: string[]): string[] {
  const path = join(...segments);
  return existsSync(path) ? readdirSync(path) : [];
}

/** What makes a folder a root file system, given the sandbox's /usr. */
export const ROOT_LINKS: Tree = Object.fromEntries(
  ['bin', 'sbin', 'lib', 'lib64'].map((name) => [name, { linkTo: `usr/${name}` }]),
);

/** A disk's bytes. The file is sparse and as large as the disk, so it lies outside the folder that tests read and copy. */
export function deviceFileOf(diskFolder: string): string {
  return `${diskFolder}.raw`;
}
