export default {
  roots: ['api', 'operator', 'hetzner', 'domain', 'controllers', 'cli', 'e2e'],
  testMatch: ['**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023' } }],
    '\\.sh$': './tools/jest-text-transform.js',
  },
  reporters: ['default', './tools/jest-totals-reporter.js'],
  testSequencer: './tools/jest-sequencer.js',
  // Most files start their own API servers, and then mostly wait.
  maxWorkers: 3,
  testTimeout: 180_000,
};
