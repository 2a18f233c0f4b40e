import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Manifest } from '../../../operator/objects.ts';
import { addressesOfNode } from '../../harness/cloud/nodes.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import { type Kubelet, padded, SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { CAPH, ONCE, OURS, race } from './contenders.ts';
import { cpuSeconds, memoryMiB } from './process.ts';
import { type Figures, median, printTable, secondsFor } from './report.ts';
import type { Track } from './track.ts';

/** CAPH decides about five a second, in the order of their arrival. */
const FLOOD = { ours: 3000, caph: 200 };
const HUGE = { count: 250, bytes: 1_000_000 };
const FILED_AT_ONCE = 4;
const PROBE_PAUSE_MS = 250;

interface BenchNode {
  kubelet: Kubelet;
  workload: ControlPlane;
  /** For its own addresses. */
  request: Manifest<SigningRequest>;
}

/** Two nodes of one workload cluster, and one of another. */
async function threeNodes(track: Track): Promise<Record<'flooder' | 'neighbour' | 'stranger', BenchNode>> {
  const { sandbox } = track;
  const tenant = await track.addTenant();
  const addNode = async (clusterName: string, name: string): Promise<BenchNode> => {
    const [{ workload }, kubelet] = [sandbox, await sandbox.kubelet(name)];
    await track.addMachines(tenant, clusterName, [name]);
    const server = tenant.cloud.servers.find(tenant.cloud.servers.named(name)?.id);
    await kubelet.register(addressesOfNode(server), `hcloud://${server.id}`);
    const node = { kubelet, workload, request: await kubelet.signingRequest(addressesOfNode(server), name) };
    await secondsToApprove(track, node);
    return node;
  };
  await track.addClusters(tenant, ['flooded']);
  const [flooder, neighbour] = await Promise.all([addNode('flooded', 'flooder'), addNode('flooded', 'neighbour')]);
  await sandbox.startWorkload('other');
  await track.addClusters(tenant, ['other']);
  return { flooder, neighbour, stranger: await addNode('other', 'stranger') };
}

function file({ kubelet }: BenchNode, { spec }: Manifest<SigningRequest>): Promise<SigningRequest> {
  return kubelet.client.create(SigningRequest, { metadata: { generateName: `${kubelet.name}-` }, spec });
}

async function flood(node: BenchNode, request: Manifest<SigningRequest>, count: number): Promise<void> {
  await pLimit(FILED_AT_ONCE).map(Array.from({ length: count }), async () => {
    // The reply is dropped, since it may be large.
    await file(node, request);
  });
}

/** From before the request is sent until a read shows its approval. */
function secondsToApprove(track: Track, node: BenchNode): Promise<number> {
  return secondsFor(async () => {
    const { name } = (await file(node, node.request)).metadata;
    let decision: { type: string; message: string } | undefined;
    await track.until(`a decision on ${name}`, async () => {
      decision = (await node.workload.admin.get(SigningRequest, name)).status?.conditions?.[0];
      return decision;
    });
    assert.equal(decision?.type, 'Approved', decision?.message);
  });
}

/** The times of good requests, one after another, until the first that is filed after `work` has ended. */
async function probeDuring(track: Track, node: BenchNode, work: Promise<unknown>): Promise<number[]> {
  const seconds: number[] = [];
  const ended = work.then(() => true);
  while (!(await Promise.race([ended, sleep(PROBE_PAUSE_MS)]))) seconds.push(await secondsToApprove(track, node));
  return [...seconds, await secondsToApprove(track, node)];
}

const SAME_CLUSTER = 'A good CSR in the same cluster, at worst (s)';
const OTHER_CLUSTER = 'A good CSR in another cluster, at worst (s)';

export async function csrFlood(): Promise<void> {
  printTable('A flood of CSRs', await race([OURS, CAPH], fileThousands, ONCE), {
    [SAME_CLUSTER]: 1,
    [OTHER_CLUSTER]: 1,
  });
}

/** Half are valid, and so cost a write each. The others ask for a foreign address, and so for fresh facts. */
async function fileThousands(track: Track): Promise<Figures> {
  const { flooder, neighbour, stranger } = await threeNodes(track);
  const count = track.isCaph ? FLOOD.caph : FLOOD.ours;
  const foreign = await flooder.kubelet.signingRequest(['198.51.100.1'], 'foreign');
  const cpuBefore = cpuSeconds(track.provider);
  const filing = flood(flooder, foreign, count / 2).then(() => flood(flooder, flooder.request, count / 2));
  const [same, other] = await Promise.all([
    probeDuring(track, neighbour, filing),
    probeDuring(track, stranger, filing),
  ]);
  return {
    'CSRs that the neighbour files': count,
    [SAME_CLUSTER]: Math.max(...same),
    [OTHER_CLUSTER]: Math.max(...other),
    'The median of all good CSRs (s)': median([...same, ...other]),
    'CPU time (s)': cpuSeconds(track.provider) - cpuBefore,
  };
}

const PEAK_FILING = 'Peak resident memory as they are filed (MiB)';
const PEAK_RESTART = 'Peak resident memory after a restart (MiB)';
const SERVED = 'From the restart to an approval in another cluster (s)';

export async function hugeCsrs(): Promise<void> {
  const targets = { [PEAK_FILING]: 256, [PEAK_RESTART]: 256, [SERVED]: 15 };
  printTable(`${HUGE.count} CSRs of 1 MB`, await race([OURS, CAPH], fileHugeAndRestart, ONCE), targets);
}

async function fileHugeAndRestart(track: Track): Promise<Figures> {
  const { flooder, neighbour, stranger } = await threeNodes(track);
  // The signer would hold them all in its own memory, and has no part in this.
  await flooder.workload.controllerManager.stop();
  await flood(flooder, padded(flooder.request, HUGE.bytes), HUGE.count);
  await secondsToApprove(track, neighbour);
  const filingPeak = memoryMiB(track.provider, 'VmHWM');

  await track.stopProvider();
  track.provider.start();
  const [other, same] = await Promise.all([secondsToApprove(track, stranger), secondsToApprove(track, neighbour)]);
  await track.untilQuiet();
  return {
    [PEAK_FILING]: filingPeak,
    [PEAK_RESTART]: memoryMiB(track.provider, 'VmHWM'),
    [SERVED]: other,
    'To one in the same cluster (s)': same,
  };
}
