import { build } from 'esbuild';

await build({
  entryPoints: { 'capi-hetzner': 'cli/main.ts' },
  outdir: 'dist',
  bundle: true,
  // The source stays in memory, so it is made small. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  loader: { '.sh': 'text' },
  // A polyfill for what Node has, with large tables that it loads at once.
  alias: { 'whatwg-url': 'node:url' },
  // ssh2's optional native speed-ups.
  external: ['cpu-features', '*.node'],
  // The bundled CommonJS packages expect the two constants.
  // One of them loads punycode, and Node 24's warning about that would break the JSON log.
  banner: {
    js: `import { createRequire as createBundleRequire } from 'node:module';
const require = createBundleRequire(import.meta.url), __dirname = import.meta.dirname;
process.noDeprecation = true;`,
  },
});
