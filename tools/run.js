// Usage: node tools/run.js PROGRAM.ts [ARGUMENTS]
import { rm } from 'node:fs/promises';
import { resolve } from 'node:path';
import { build } from 'esbuild';

const [program] = process.argv.splice(2, 1);
const outfile = resolve('.build', `${program.replaceAll('/', '-')}.${process.pid}.mjs`);
await build({
  entryPoints: [program],
  outfile,
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  loader: { '.sh': 'text', '.yaml': 'text' },
});
try {
  await import(outfile);
} finally {
  await rm(outfile);
}
