export default {
  roots: ['api', 'time', 'operator', 'hetzner', 'domain', 'controllers', 'cli', 'e2e'],
  testMatch: ['**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023' } }],
    '\\.(sh|yaml)$': './tools/jest-text-transform.js',
  },
  globalSetup: './tools/jest-setup.js',
  testEnvironment: './tools/jest-environment.js',
  reporters: ['default', './tools/jest-totals-reporter.js'],
  testSequencer: './tools/jest-sequencer.js',
  // Tests wait for much of their time, so four files keep two cores busy.
  maxWorkers: 4,
  // A worker keeps each file's modules, and the larger it is, the more each program that it starts costs.
  workerIdleMemoryLimit: '300MB',
  testTimeout: 180_000,
};
