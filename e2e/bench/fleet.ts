import { cpuSeconds, memoryMiB } from './process.ts';
import { type Figures, secondsFor } from './report.ts';
import { numbered, type Track } from './track.ts';

/** Clusters of 100 machines each, all at once and on one token. */
export async function fleet(track: Track, clusterCount: number): Promise<Figures> {
  const tenant = await track.addTenant();
  const clusters = numbered('c', clusterCount);
  const cpuBefore = cpuSeconds(track.provider);
  const seconds = await secondsFor(async () => {
    await track.addClusters(tenant, clusters);
    await track.addMachines(tenant, Object.fromEntries(clusters.map((name) => [name, numbered(name, 100)])));
  });
  return {
    'Until all are ready (s)': seconds,
    'Cloud requests': tenant.cloud.log.length,
    'Answered 429': tenant.cloud.log.filter(({ status }) => status === 429).length,
    'Peak resident memory (MiB)': memoryMiB(track.provider, 'VmHWM'),
    'CPU time (s)': cpuSeconds(track.provider) - cpuBefore,
  };
}
