import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  Claim,
  csiDriver,
  PersistentVolume,
  Pod,
  statefulSet,
  storageClass,
  VolumeAttachment,
} from '../../harness/kubernetes/storage.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { PodRunner } from '../../harness/pod-runner.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { ONCE, OURS, race } from './contenders.ts';
import { memoryMiB } from './process.ts';
import { type Figures, printTable, secondsFor } from './report.ts';
import { inParallel, NO_NETWORK, numbered, type Track } from './track.ts';

const [VOLUMES, NODES] = [200, 50];
const ACTION_MS = 3000;
const PAGE_SIZE = 50;
/** In place of three minutes. The lists that this adds count towards the requests for each volume. */
const SHORT_PERIOD_S = 15;
const PERIODS = 2;

const PER_VOLUME = 'Cloud requests for each volume, created and attached';
const REFUSED = 'Requests that Hetzner refuses';
const PER_PERIOD = 'At rest, requests about volumes in each --sync-period';
const WRITES = 'At rest, writes to Kubernetes or Hetzner';

/** CAPH leaves this work to Hetzner's CSI controller. */
export async function volumes(): Promise<void> {
  const contender = { ...OURS, flags: [`--sync-period=${SHORT_PERIOD_S}s`] };
  const targets = { [PER_VOLUME]: 4, [REFUSED]: 0, [PER_PERIOD]: VOLUMES / PAGE_SIZE, [WRITES]: 0 };
  const work = async (track: Track): Promise<Figures> => {
    const tenant = await addCluster(track);
    return { ...(await startStatefulSet(track, tenant)), ...(await rest(track, tenant)) };
  };
  printTable(`${VOLUMES} volumes on ${NODES} Nodes`, await race([contender], work, ONCE), targets);
}

async function addCluster(track: Track): Promise<Tenant> {
  const { sandbox } = track;
  const [tenant, nodes, pods] = [await track.addTenant(), numbered('m', NODES), new PodRunner(sandbox)];
  const cloudProvider = { mode: 'Builtin', volumes: { enabled: true, maxCount: VOLUMES } };
  for (const program of sandbox.workload.podPrograms) program.start();
  await track.addClusters(tenant, [CLUSTER], { ...NO_NETWORK, cloudProvider });
  await track.addMachines(tenant, CLUSTER, nodes);
  await inParallel(nodes, async (name) => {
    await (await sandbox.kubelet(name)).registerUninitialized();
    await pods.addNode(name, tenant.cloud.servers.named(name));
  });
  await sandbox.workload.admin.apply(csiDriver(), storageClass());
  await track.untilQuiet();
  return tenant;
}

async function startStatefulSet(track: Track, { cloud }: Tenant): Promise<Figures> {
  const { workload } = track.sandbox;
  const requestsBefore = cloud.log.length;
  cloud.actions.durationMs = ACTION_MS;
  let seconds = 0;
  const cpuSeconds = await track.cpuSecondsFor(async () => {
    await workload.admin.apply(statefulSet('db', VOLUMES));
    seconds = await secondsFor(() =>
      track.untilAll(Pod, numbered('db', VOLUMES), ({ status }) => status.phase === 'Running', workload),
    );
  });
  const requests = cloud.log.slice(requestsBefore);
  return {
    [PER_VOLUME]: requests.length / VOLUMES,
    'Of those, polls of actions': requests.filter(({ path }) => path === '/actions').length / VOLUMES,
    [REFUSED]: requests.filter(({ status }) => status >= 400).length,
    'Servers with a volume': new Set(cloud.volumes.list.map(({ server }) => server)).size,
    'Until all pods run (s)': seconds,
    'CPU time for that (s)': cpuSeconds,
    'Peak resident memory (MiB)': memoryMiB(track.provider, 'VmHWM'),
  };
}

/** From the start of one list of the volumes to the start of a later one. */
async function rest(track: Track, { cloud }: Tenant): Promise<Figures> {
  const { management, workload } = track.sandbox;
  const writesSoFar = async (): Promise<number> => {
    const inWorkload = [Claim, PersistentVolume, VolumeAttachment].map((resource) => workload.writesTo(resource));
    const counts = await Promise.all([management.writesTo(HetznerCluster), ...inWorkload]);
    return counts.reduce((sum, count) => sum + count, cloud.writes.length);
  };
  const nextList = async (): Promise<number> => {
    const from = cloud.log.length;
    const find = (): number =>
      cloud.log.findIndex(({ path, query }, at) => at >= from && path === '/volumes' && query.get('page') === '1');
    await track.until('a list of the volumes', () => find() >= 0);
    return find();
  };

  const start = await nextList();
  const writesBefore = await writesSoFar();
  let end = start;
  for (let period = 0; period < PERIODS; period++) end = await nextList();
  const requests = cloud.log.slice(start, end);
  return {
    [PER_PERIOD]: requests.filter(({ path }) => /^\/(volumes|actions)/.test(path)).length / PERIODS,
    'At rest, all Cloud requests in each --sync-period': requests.length / PERIODS,
    'Between two lists of the volumes (s)': ((cloud.log[end]?.at ?? 0) - (cloud.log[start]?.at ?? 0)) / 1000 / PERIODS,
    [WRITES]: (await writesSoFar()) - writesBefore,
  };
}
