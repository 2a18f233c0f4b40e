import { cpus, loadavg, totalmem } from 'node:os';
import { whyNoCaph } from '../../harness/caph.ts';
import { manyClusters } from './clusters.ts';
import { csrFlood, hugeCsrs } from './csr-floods.ts';
import { dedicated } from './dedicated.ts';
import { diskHealth } from './disk-health.ts';
import { growth } from './growth.ts';
import { nodesAndServices } from './nodes.ts';
import { secondsFor } from './report.ts';
import { atRest, fleetAtRest } from './rest.ts';
import { scaleUp } from './scale-up.ts';
import { soak } from './soak.ts';
import { volumes } from './volumes.ts';

const PARTS: Record<string, () => Promise<void>> = {
  'scale-up': scaleUp,
  rest: atRest,
  growth,
  fleet: fleetAtRest,
  clusters: manyClusters,
  dedicated,
  'disk-health': diskHealth,
  'csr-flood': csrFlood,
  'huge-csrs': hugeCsrs,
  nodes: nodesAndServices,
  volumes,
  soak,
};

const chosen = Object.entries(PARTS).filter(([name]) => new RegExp(process.env.ONLY ?? '').test(name));
if (chosen.length === 0) throw new Error(`ONLY matches no part: choose from ${Object.keys(PARTS).join(', ')}`);
console.log(`${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`);
console.log(whyNoCaph() ? `CAPH is skipped, since ${whyNoCaph()}.\n` : '');
for (const [name, run] of chosen) {
  const seconds = await secondsFor(run);
  console.log(`\nPart ${name} took ${Math.round(seconds)} s, and ended at a load of ${loadavg()[0]?.toFixed(1)}.\n`);
}
