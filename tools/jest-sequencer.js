import { statSync } from 'node:fs';
import Sequencer from '@jest/test-sequencer';

/** Slow files start first, so that quick ones fill the end of the run. */
export default class SlowFirst extends Sequencer {
  sort(tests) {
    // These are short files that run whole cluster lifecycles, or wait for long.
    const rank = ({ path }) =>
      /\/(chaos|journeys|budget|writes|late-create|lifecycle\/clock)\.test/.test(path)
        ? 2
        : Number(path.includes('/e2e/'));
    return tests.toSorted((a, b) => rank(b) - rank(a) || statSync(b.path).size - statSync(a.path).size);
  }
}
