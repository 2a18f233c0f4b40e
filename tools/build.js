import { build } from 'esbuild';

/** By package: what it imports for features that we never reach. All of it would be loaded at start, and stay in memory. */
const UNUSED = {
  // Its generated API client, and proxies: operator/kubeconfig.ts refuses a `proxy-url`.
  '@kubernetes/client-node': ['./gen/index.js', 'node-fetch', 'socks-proxy-agent', 'hpagent'],
  // Multipart bodies, HTTP/2 and its adapter for `fetch`.
  axios: ['form-data', 'http2', './fetch.js'],
};

const leaveOutUnused = {
  name: 'leave-out-unused',
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
      const isUnused = ([name, paths]) => paths.includes(path) && importer.includes(`/node_modules/${name}/`);
      return Object.entries(UNUSED).some(isUnused) ? { path, namespace: 'unused' } : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
  },
};

// Node loads its `fetch` client, 3 MiB, when anything reads a lazy export of it. An `import` of `node:http` reads them
// all, which `require` does not. axios also reads the global `FormData`, so the banner deletes that.
const requireHttp = {
  name: 'require-http',
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?http$/ }, ({ kind }) =>
      kind === 'import-statement' ? { path: 'http', namespace: 'required' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'required' }, () => ({
      contents: "module.exports = require('node:http');",
    }));
  },
};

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
  loader: { '.sh': 'text', '.yaml': 'text' },
  plugins: [leaveOutUnused, requireHttp],
  // ssh2's optional native speed-ups.
  external: ['cpu-features', '*.node'],
  // The bundled CommonJS packages expect the two constants.
  // Node's warning about a deprecated call in one of them would break the JSON log.
  banner: {
    js: `import { createRequire as createBundleRequire } from 'node:module';
const require = createBundleRequire(import.meta.url), __dirname = import.meta.dirname;
process.noDeprecation = true;
delete globalThis.FormData;`,
  },
});
