import { setTimeout as sleep } from 'node:timers/promises';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER } from '../sandbox/manifests.ts';
import type { Figures } from './report.ts';
import { numbered, type Track } from './track.ts';

/** Both providers' default --sync-period. */
const PERIOD_MS = 180_000;
/** The cluster's status gains its attached servers at the next list of networks. */
const SETTLE_MS = PERIOD_MS + 5000;

/** One period with 100 machines and nothing to do, and one more after a server was deleted by hand. */
export async function atRest(track: Track): Promise<Figures> {
  const tenant = await track.addTenant();
  const { cloud, kube } = tenant;
  await track.addClusters(tenant, [CLUSTER]);
  await track.addMachines(tenant, { [CLUSTER]: numbered('m', 100) });
  await sleep(SETTLE_MS);

  const { management } = track.sandbox;
  const writes = async (): Promise<number> =>
    (await management.writesTo(HCloudMachine)) + (await management.writesTo(HetznerCluster));
  const [requestsBefore, writesBefore] = [cloud.log.length, await writes()];
  await sleep(PERIOD_MS);
  const perHour = 3_600_000 / PERIOD_MS;
  const quiet = {
    'Cloud requests an hour': (cloud.log.length - requestsBefore) * perHour,
    'Kubernetes writes an hour': ((await writes()) - writesBefore) * perHour,
  };

  const victim = cloud.servers.find(cloud.servers.named('m-0')?.id);
  cloud.servers.remove(victim);
  await sleep(PERIOD_MS + 5000);
  const isNoticed = /not ?found|no ?longer/i.test(JSON.stringify((await kube.get(HCloudMachine, victim.name)).status));
  return { ...quiet, 'A server deleted by hand is noticed within a period': isNoticed ? 'yes' : 'no' };
}
