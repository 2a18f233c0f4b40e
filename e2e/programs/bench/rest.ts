import { setTimeout as sleep } from 'node:timers/promises';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { CAPH, ONCE, OURS, race } from './contenders.ts';
import { restoreFleet } from './copies.ts';
import { cpuSeconds, memoryMiB } from './process.ts';
import { type Figures, printTable, secondsFor } from './report.ts';
import { numbered, type Track } from './track.ts';

const FLEET = 5000;
/** In place of both providers' three minutes. */
const SHORT_PERIOD_S = 15;
const PERIODS = 2;

async function writesSoFar({ sandbox: { management } }: Track, { cloud }: Tenant): Promise<number> {
  return (await management.writesTo(HCloudMachine)) + (await management.writesTo(HetznerCluster)) + cloud.writes.length;
}

const PER_PERIOD = 'Cloud requests in each --sync-period';
const WRITES = 'Writes, to Kubernetes or Hetzner';
const NOTICED = 'A server deleted by hand is noticed within a period';

export async function atRest(): Promise<void> {
  const flag = `--sync-period=${SHORT_PERIOD_S}s`;
  const contenders = [OURS, CAPH].map((each) => ({ ...each, flags: [...each.flags, flag] }));
  const targets = { [PER_PERIOD]: 9, [WRITES]: 0, [NOTICED]: 'yes' };
  printTable('100 machines at rest', await race(contenders, restAndLoseServer, ONCE), targets);
}

async function restAndLoseServer(track: Track): Promise<Figures> {
  const tenant = await track.addTenant();
  const { cloud, kube } = tenant;
  const sitOutPeriod = (): Promise<void> => sleep(SHORT_PERIOD_S * 1000 + 3000);
  await track.addClusters(tenant, [CLUSTER]);
  await track.addMachines(tenant, CLUSTER, numbered('m', 100));
  // The cluster's status gains its attached servers at the next list of networks.
  await sitOutPeriod();

  const [writesBefore, requestsBefore] = [await writesSoFar(track, tenant), cloud.log.length];
  await sleep(PERIODS * SHORT_PERIOD_S * 1000);
  const quiet = {
    [PER_PERIOD]: (cloud.log.length - requestsBefore) / PERIODS,
    [WRITES]: (await writesSoFar(track, tenant)) - writesBefore,
  };

  const victim = cloud.servers.find(cloud.servers.named('m-0')?.id);
  cloud.servers.remove(victim);
  await sitOutPeriod();
  const isNoticed = /not ?found|no ?longer/i.test(JSON.stringify((await kube.get(HCloudMachine, victim.name)).status));
  return { ...quiet, [NOTICED]: isNoticed ? 'yes' : 'no' };
}

const PER_HOUR = 'Cloud requests an hour';

/** CAPH is left out: it reads each server as it starts, which is more than the project has requests for in an hour. */
export async function fleetAtRest(): Promise<void> {
  printTable(`${FLEET} machines at rest`, await race([OURS], oneRoundOfLists, ONCE), {
    [PER_HOUR]: 3600 / 4,
    [WRITES]: 0,
  });
}

/** In real time, from the end of one list of the servers to the end of the next. */
async function oneRoundOfLists(track: Track): Promise<Figures> {
  const tenant = await track.addTenant();
  const { cloud } = tenant;
  const { provider } = track;
  await restoreFleet(track, tenant, numbered('m', FLEET - 1));
  let lists = 0;
  cloud.intercept(({ path, query }, proceed) => {
    if (path === '/servers' && Number(query.get('page')) * Number(query.get('per_page')) >= FLEET) lists++;
    return proceed();
  });
  const writesBefore = await writesSoFar(track, tenant);

  provider.start();
  await track.until('the first list', () => lists === 1);
  const [requestsBefore, startedAt] = [cloud.log.length, Date.now()];
  const done = (): Promise<number> =>
    track.sandbox.operator.metric('capi_hetzner_reconcile_total', 'hcloudmachine"', 'result="done"');
  await track.untilQuiet();
  await track.until('a reconcile of each machine', async () => (await done()) >= FLEET);
  const startCpu = cpuSeconds(provider);
  const restSeconds = await secondsFor(() => track.until('the second list', () => lists === 2));
  const seconds = (Date.now() - startedAt) / 1000;
  const requests = cloud.log.length - requestsBefore;
  await track.untilQuiet();
  return {
    [PER_HOUR]: (requests * 3600) / seconds,
    [WRITES]: (await writesSoFar(track, tenant)) - writesBefore,
    'Between two lists of the servers (s)': seconds,
    'CPU time to start (s)': startCpu,
    'Share of one core at rest (%)': (100 * (cpuSeconds(provider) - startCpu)) / restSeconds,
    'Peak resident memory (MiB)': memoryMiB(provider, 'VmHWM'),
  };
}
