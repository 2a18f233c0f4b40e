// The how-to for autoscaling, with the real cluster autoscaler, scheduler and Cluster API.

import assert from 'node:assert/strict';
import { Machine, MachineDeployment } from '../../../api/cluster-api.ts';
import { HCloudMachineTemplate } from '../../../api/hcloud-machine-template.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachineTemplate } from '../../../api/hetzner-bare-metal-machine-template.ts';
import { CAPACITY_CONDITION } from '../../../domain/clusters/capacity.ts';
import { startAutoscaler } from '../../harness/autoscaler.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { Pod } from '../../harness/kubernetes/storage.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { PodRunner } from '../../harness/pod-runner.ts';
import { repeat } from '../../harness/repeat.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { leftAtHetzner, Platform, untilNodes } from './platform.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;

const [CLOUD, DEDICATED] = ['demo-cloud', 'demo-dedicated'];
const HOST = 'host-1001';
const PROVIDED_BY = 'instance.hetzner.cloud/provided-by';
const PROVISION_TIME = 'cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime';
/** Well under the 7 minutes after which the autoscaler would give up on a pool by itself. */
const TIMEOUT_MS = 240_000;

/** Gives each new Node a kubelet, which reports its server's size less what the kernel and its own thresholds take. */
function runKubelets(): void {
  const runner = new PodRunner(sandbox);
  const known = new Set<string>();
  repeat(sandbox, 'kubelets', async () => {
    for (const { metadata } of await sandbox.workload.admin.client.list(NodeObject)) {
      if (known.has(metadata.uid)) continue;
      const server = platform.tenant.cloud.servers.named(metadata.name);
      const { cores = 16, memory = 64, disk = 500 } = server?.server_type ?? {};
      const room = { cpu: `${cores}`, memory: `${memory * 975 - 100}Mi`, 'ephemeral-storage': `${disk * 0.85}G` };
      // kubeadm's taint keeps pods off a control plane.
      await runner.addNode(metadata.name, server, { ...room, pods: /control-plane/.test(metadata.name) ? '0' : '110' });
      known.add(metadata.uid);
    }
  });
}

function addPod(name: string, requests: object, nodeSelector?: object): Promise<void> {
  const spec = { nodeSelector, containers: [{ name, image: 'none', resources: { requests } }] };
  return sandbox.workload.admin.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec });
}

async function untilRunsIn(pool: string, name: string): Promise<void> {
  const started = Date.now();
  const { spec } = await until(
    `Pod ${name} to run`,
    async () => {
      const pod = await sandbox.workload.admin.get(Pod, name);
      return pod.status.phase === 'Running' && pod;
    },
    2 * TIMEOUT_MS,
  );
  assert.match(String(spec.nodeName), new RegExp(pool));
  assert(Date.now() - started < TIMEOUT_MS, `Pod ${name} was held too long`);
  say(`Pod ${name} runs on ${spec.nodeName} after ${Math.round((Date.now() - started) / 1000)} s`);
}

async function removePodsAndWorkers(): Promise<void> {
  const { kube, cloud } = platform.tenant;
  await sandbox.workload.admin.kubectl(['delete', 'pods', '--all']);
  await untilNodes(kube, 1);
  const sizes = (await kube.list(MachineDeployment)).map(({ spec }) => spec?.replicas);
  assert.deepEqual([sizes, cloud.servers.list.length], [[0, 0], 1]);
  await kube.untilReason(HetznerBareMetalHost, HOST, 'Available');
  say('Both pools are at zero: only the control plane has a server, and the host is free');
}

async function growFromZero(): Promise<void> {
  const { kube } = platform.tenant;
  const cloud = (await kube.get(HCloudMachineTemplate, CLOUD)).status?.capacity;
  const dedicated = (await kube.get(HetznerBareMetalMachineTemplate, DEDICATED)).status?.capacity;
  await addPod(
    'too-large',
    { memory: `${Number.parseInt(String(cloud?.memory), 10) + 1}Mi` },
    { [PROVIDED_BY]: 'cloud' },
  );
  await sandbox.workload.admin.untilEvent('NotTriggerScaleUp', 'too-large');
  assert.equal((await kube.list(Machine)).length, 1);
  await sandbox.workload.admin.delete(Pod, 'too-large');

  // Each asks for all that its template promises, but for a core that the autoscaler keeps for kube-proxy.
  await addPod('cloud', { ...cloud, cpu: Number(cloud?.cpu) - 1 }, { [PROVIDED_BY]: 'cloud' });
  await addPod('dedicated', { memory: '60Gi', cpu: Number(dedicated?.cpu) - 1 }, { [PROVIDED_BY]: 'robot' });
  await Promise.all([untilRunsIn(CLOUD, 'cloud'), untilRunsIn(DEDICATED, 'dedicated')]);
  await untilNodes(kube, 3);
}

function setInStock(isAvailable: boolean): void {
  const { serverTypes } = platform.tenant.cloud;
  for (const { name } of serverTypes.list) serverTypes.setAvailable(name, isAvailable);
}

/** The autoscaler prefers the pool that wastes least, so it tries the cloud first for a small pod. */
async function passEmptySoldOutPool(): Promise<void> {
  const { kube } = platform.tenant;
  setInStock(false);
  await addPod('past-empty-pool', { cpu: 1 });
  await Promise.all([
    untilRunsIn(DEDICATED, 'past-empty-pool'),
    kube.untilReason(HCloudMachineTemplate, CLOUD, 'PoolCannotGrow', CAPACITY_CONDITION),
  ]);
  // As the autoscaler does when its time is up.
  await terminal.type(`kubectl scale machinedeployment ${CLOUD} --replicas 0`);
  await kube.until(HCloudMachineTemplate, CLOUD, ({ status }) => status?.capacity?.cpu !== '0');
  setInStock(true);
  // It would remember the sell-out for minutes.
  await sandbox.operator.restart();
}

/** Here the autoscaler goes by the pool's Node, and so only the time limit helps. */
async function passRunningSoldOutPool(): Promise<void> {
  const { kube } = platform.tenant;
  await addPod('first', { cpu: 3 });
  await untilRunsIn(CLOUD, 'first');
  assert.equal((await kube.get(MachineDeployment, CLOUD)).metadata.annotations?.[PROVISION_TIME], '7m');
  await kube.annotate(MachineDeployment, CLOUD, PROVISION_TIME, '40s');
  setInStock(false);
  await addPod('past-running-pool', { cpu: 3 });
  await untilRunsIn(DEDICATED, 'past-running-pool');
  await sandbox.workload.admin.in('kube-system').untilEvent('ScaleUpTimedOut');
  await untilNodes(kube, 3);
  assert.equal((await sandbox.workload.admin.get(Pod, 'first')).status.phase, 'Running');
}

let isDone = false;
try {
  await platform.start();
  const { tenant } = platform;
  for (const program of sandbox.workload.podPrograms) program.start();
  runKubelets();
  tenant.addServer();
  await platform.lendWorkloadCluster(CLUSTER);
  await platform.buildTutorialCluster();
  await terminal.type('clusterctl get kubeconfig demo > demo.kubeconfig\nAUTOSCALER_IMAGE=example.com/autoscaler');

  await terminal.follow('how-to/autoscale', 'Give the pools their bounds');
  await terminal.follow('how-to/autoscale', 'Run the autoscaler');
  const autoscaler = await startAutoscaler(sandbox, 'demo-autoscaler');
  await removePodsAndWorkers();
  assert.match(
    await terminal.follow('how-to/autoscale', 'See what it knows'),
    /MachineDeployment\/default\/demo-cloud/,
  );

  sandbox.onStop(() => isDone || console.log(autoscaler.output.slice(-5000)));
  for (const step of [growFromZero, passEmptySoldOutPool, passRunningSoldOutPool]) {
    await step();
    await removePodsAndWorkers();
  }
  isDone = true;
  assert.doesNotMatch(autoscaler.output, /is forbidden/);
  await terminal.follow('how-to/create-from-a-flavour', 'Delete the cluster');
  assert.deepEqual(leftAtHetzner(tenant), []);
} finally {
  await sandbox.stop();
}
