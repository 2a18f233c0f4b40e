import { expect, test } from '@jest/globals';
import { live, mixed } from './chaos/plans.ts';
import { useSandbox } from './sandbox/testing.ts';

// The quick slice of `make chaos`.

const sandbox = useSandbox({ hasWorkloadCluster: true, operator: false });
const SEED = '1';

test('a hybrid cluster keeps its invariants through a life of mixed faults', async () => {
  expect(await live(sandbox, mixed(1, SEED), SEED)).toBeGreaterThan(10);
}, 600_000);
