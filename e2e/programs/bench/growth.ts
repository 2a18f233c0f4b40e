import { Cluster } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { timestamp } from '../../harness/timestamp.ts';
import { CAPH, OURS, race } from './contenders.ts';
import { memoryMiB } from './process.ts';
import { type Figures, printTable, secondsFor } from './report.ts';
import { NO_NETWORK, numbered, Track } from './track.ts';

const [SMALL, LARGE] = [200, 2000];
const STATUS_CHANGES = 5;

const CPU = 'CPU time to bring them up (s)';
const GROWTH = `That, against ${SMALL} machines`;
const REQUESTS = 'Cloud requests';
const MEMORY = 'Peak resident memory (MiB)';
const STATUS_CPU = "CPU time for a change of the Cluster's status (ms)";
const RESTART = 'A restart, until a new machine gets its server (s)';
const RESTART_WRITES = 'Other writes after the restart';

/** CAPH gets the small size alone: for the large one it needs the requests of five hours. */
export async function growth(): Promise<void> {
  const small = await race([OURS, CAPH], (track) => oneCluster(track, SMALL));
  const large = await Track.with(OURS, (track) => oneCluster(track, LARGE));
  const columns = {
    [`${OURS.name}, ${LARGE}`]: { ...large, [GROWTH]: Number(large[CPU]) / Number(small[OURS.name]?.[CPU]) },
    ...Object.fromEntries(Object.entries(small).map(([name, figures]) => [`${name}, ${SMALL}`, figures])),
  };
  const targets = {
    [GROWTH]: 10,
    [REQUESTS]: 2267,
    [MEMORY]: 151,
    [STATUS_CPU]: 50,
    [RESTART]: 15,
    [RESTART_WRITES]: 0,
  };
  printTable('Cloud machines in one cluster', columns, targets);
}

async function oneCluster(track: Track, count: number): Promise<Figures> {
  const tenant = await track.addTenant();
  await track.addClusters(tenant, [CLUSTER], NO_NETWORK);
  await track.untilQuiet();
  const figures: Figures = {};
  figures[CPU] = await track.cpuSecondsFor(async () => {
    figures['Until all are ready (s)'] = await secondsFor(() =>
      track.addMachines(tenant, CLUSTER, numbered('m', count)),
    );
  });
  return {
    ...figures,
    [REQUESTS]: tenant.cloud.log.length,
    [MEMORY]: memoryMiB(track.provider, 'VmHWM'),
    [STATUS_CPU]: await changeStatus(track, tenant),
    ...(await restart(track, tenant)),
  };
}

/** As during a rollout of the control plane, whose counts we do read. */
async function changeStatus(track: Track, { kube }: Tenant): Promise<number> {
  let seconds = 0;
  for (let count = 0; count < STATUS_CHANGES; count++) {
    const rollingOut = {
      type: 'RollingOut',
      status: 'True',
      message: `${count} done`,
      lastTransitionTime: timestamp(),
    };
    const status = { controlPlane: { desiredReplicas: 5, upToDateReplicas: count }, conditions: [rollingOut] };
    seconds += await track.cpuSecondsFor(() => kube.patch(Cluster, CLUSTER, { status }, 'status'));
  }
  return (1000 * seconds) / STATUS_CHANGES;
}

async function restart(track: Track, tenant: Tenant): Promise<Figures> {
  const { kube, cloud } = tenant;
  // Last by name, so it is queued behind all the others.
  const newcomer = 'newcomer';
  const versions = async (): Promise<string[]> =>
    [...(await kube.list(HCloudMachine)), ...(await kube.list(HetznerCluster))].flatMap(({ metadata }) =>
      metadata.name === newcomer ? [] : metadata.resourceVersion,
    );
  await track.stopProvider();
  await track.applyMachines(tenant, CLUSTER, [newcomer]);
  await kube.until(HCloudMachine, newcomer, ({ metadata }) => metadata.ownerReferences);
  const [versionsBefore, requestsBefore] = [new Set(await versions()), cloud.log.length];

  track.provider.start();
  const seconds = await secondsFor(() => track.until('the new server', () => cloud.servers.named(newcomer)));
  await track.untilAll(HCloudMachine, [newcomer], ({ status }) => status?.ready);
  await track.untilQuiet();
  const requests = cloud.log.slice(requestsBefore);
  const atHetzner = requests.filter(({ method, body }) => method !== 'GET' && !body.includes(newcomer));
  const inKubernetes = (await versions()).filter((version) => !versionsBefore.has(version));
  return {
    [RESTART]: seconds,
    [RESTART_WRITES]: atHetzner.length + inKubernetes.length,
    'Cloud requests after the restart': requests.length,
  };
}
