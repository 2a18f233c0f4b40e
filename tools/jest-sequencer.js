import { statSync } from 'node:fs';
import Sequencer from '@jest/test-sequencer';

/** Slow files start first, so that quick ones fill the end of the run. */
export default class SlowFirst extends Sequencer {
  sort(tests) {
    // These two are short files that run whole cluster lifecycles.
    const rank = ({ path }) => (/e2e\/tests\/(chaos|journeys)\.test/.test(path) ? 2 : Number(path.includes('/e2e/')));
    return tests.toSorted((a, b) => rank(b) - rank(a) || statSync(b.path).size - statSync(a.path).size);
  }
}
