import { cpus, totalmem } from 'node:os';
import { whyNoCaph } from '../sandbox/caph.ts';
import { dedicated } from './dedicated.ts';
import { fleet } from './fleet.ts';
import { type Figures, printTable, ratios } from './report.ts';
import { atRest } from './rest.ts';
import { scaleUp } from './scale-up.ts';
import { soak } from './soak.ts';
import { type Contender, OURS, Track } from './track.ts';

const CONCURRENCY_FLAGS = ['hetznercluster', 'hcloudmachine'].map((kind) => `--${kind}-concurrency=20`);
const CAPH_20: Contender = { name: 'CAPH, concurrency 20', caphFlags: CONCURRENCY_FLAGS };
const CAPH: Contender = { name: 'CAPH, defaults', caphFlags: [] };

async function compare(title: string, work: (track: Track) => Promise<Figures>, rivals: Contender[]): Promise<void> {
  const ours = await Track.with(OURS, work);
  const columns = { [OURS.name]: ours };
  for (const rival of whyNoCaph() ? [] : rivals) {
    const theirs = await Track.with(rival, work);
    Object.assign(columns, { [rival.name]: theirs, [`Ratio to ${rival.name}`]: ratios(ours, theirs) });
  }
  printTable(title, columns);
}

const PARTS: Record<string, () => Promise<void>> = {
  'scale-up': () => compare('Scale-up', scaleUp, [CAPH_20, CAPH]),
  rest: () => compare('At rest', atRest, [CAPH_20]),
  async fleet() {
    const small = await Track.with(OURS, (track) => fleet(track, 1));
    const large = await Track.with(OURS, (track) => fleet(track, 10));
    printTable('Growth', { '100 machines': small, '1,000 in 10 clusters': large, Ratio: ratios(large, small) });
  },
  dedicated: () => compare('50 dedicated servers', dedicated, []),
  soak: async () => printTable('Soak', await Track.with(OURS, soak)),
};

console.log(`${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
console.log(whyNoCaph() ? `CAPH is skipped, since ${whyNoCaph()}.\n` : '');
for (const [name, run] of Object.entries(PARTS)) {
  if (new RegExp(process.env.ONLY ?? '').test(name)) await run();
}
