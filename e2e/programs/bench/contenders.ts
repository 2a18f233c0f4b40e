import { whyNoCaph } from '../../harness/caph.ts';
import { type Columns, type Figures, mediansOf } from './report.ts';
import { type Contender, Track } from './track.ts';

const CONCURRENCY_FLAGS = ['hetznercluster', 'hcloudmachine'].map((kind) => `--${kind}-concurrency=20`);

// None takes a Lease: where the API server is short of CPU time, it would be lost.
export const OURS: Contender = { name: 'capi-hetzner', flags: [] };
/** With as many reconciles at once as ours. */
export const CAPH: Contender = { name: 'CAPH', isCaph: true, flags: CONCURRENCY_FLAGS };
export const CAPH_DEFAULTS: Contender = { name: 'CAPH, defaults', isCaph: true, flags: [] };

const RUNS = 3;
/** For work that is too long to repeat, or far from its targets. */
export const ONCE = 1;

/** A column for each contender that can be run here: the medians of `runs` runs, each in a sandbox of its own. */
export async function race(
  contenders: Contender[],
  work: (track: Track) => Promise<Figures>,
  runs = RUNS,
): Promise<Columns> {
  const columns: Columns = {};
  for (const contender of contenders.filter(({ isCaph }) => !(isCaph && whyNoCaph()))) {
    const results: Figures[] = [];
    while (results.length < runs) results.push(await Track.with(contender, work));
    columns[contender.name] = {
      ...mediansOf(results),
      ...(runs > 1 && { 'Each figure is the median of (runs)': runs }),
    };
  }
  return columns;
}
