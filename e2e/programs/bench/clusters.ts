import { setTimeout as sleep } from 'node:timers/promises';
import { CAPH, OURS, race } from './contenders.ts';
import { cpuSeconds, memoryMiB, socketCount } from './process.ts';
import { type Figures, printTable } from './report.ts';
import { numbered, type Track } from './track.ts';

const COUNT = 100;
const SETTLE_MS = 10_000;
const MEMORY = 'Resident memory (MiB)';

export async function manyClusters(): Promise<void> {
  printTable(`${COUNT} workload clusters`, await race([OURS, CAPH], connectToAll), { [MEMORY]: 120 });
}

/** They share one API server, but a provider connects to it once for each. */
async function connectToAll(track: Track): Promise<Figures> {
  const { provider, sandbox } = track;
  await track.addClusters(await track.addTenant(), numbered('c', COUNT));
  // The signer has one too.
  await track.until('a watch of CSRs for each', async () => {
    await sleep(1000);
    return (await sandbox.workload.watchesOf('certificatesigningrequests')) > COUNT;
  });
  await sleep(SETTLE_MS);
  return { [MEMORY]: memoryMiB(provider), 'CPU time (s)': cpuSeconds(provider), Sockets: socketCount(provider) };
}
