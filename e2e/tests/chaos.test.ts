import { expect, test } from '@jest/globals';
import { useSandbox } from '../harness/testing.ts';
import { mixed, runScenario } from '../programs/chaos/plans.ts';

// The quick slice of `make chaos`.

const sandbox = useSandbox({ hasWorkloadCluster: true, operator: false });
const SEED = '1';

test('a hybrid cluster keeps its invariants through a scenario of mixed faults', async () => {
  expect(await runScenario(sandbox, mixed(1, SEED), SEED)).toBeGreaterThan(10);
}, 600_000);
