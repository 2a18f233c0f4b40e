import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { HCloudRemediation } from '../../../../api/hcloud-remediation.ts';
import { readinessOf } from '../../../../domain/nodes/node.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import { addressOf, isControlPlane, type LabCluster, type Node, namesOf } from '../cluster.ts';
import { askApi, describe, probe } from '../probes.ts';

const MAX_RECOVERY_SECONDS = 30;
const WATCHED_SECONDS = 50;
/** Past the health check's timeout. */
const CUT_OFF_MARGIN_SECONDS = 60;

/** Check 5: an etcd member stops, while its API server goes on accepting connections. */
export async function outlastsEtcdMember(cluster: LabCluster): Promise<void> {
  const nodes = await cluster.nodes();
  const node = nodes.find(isControlPlane);
  const [loadBalancer] = cluster.tenant.cloud.loadBalancers.list;
  assert(node && loadBalancer);
  const healthyCount = async (): Promise<number> =>
    [...(await cluster.lab.hetzner.loadBalancers.healthOf(loadBalancer, 6443)).values()].filter(Boolean).length;
  const areAllHealthy = async (): Promise<boolean> => (await healthyCount()) === nodes.filter(isControlPlane).length;
  await cluster.until('every API server to get traffic', areAllHealthy);

  const container = cluster.containerOf(node);
  const stop = probe(() => askApi(cluster));
  await container.run(`mv /etc/kubernetes/manifests/etcd.yaml /root/
    timeout 120 bash -c 'while ss --listening --tcp --numeric | grep --quiet :2379; do sleep 0.2; done'`);
  const stoppedAt = Date.now();
  await sleep(WATCHED_SECONDS * 1000);
  const tally = await stop();
  await container.run('mv /root/etcd.yaml /etc/kubernetes/manifests/');

  const seconds = Math.ceil(Math.max(0, (tally.failures.at(-1)?.at ?? 0) - stoppedAt) / 1000);
  cluster.found(`With an etcd member stopped, the API was whole again after ${seconds} s`);
  cluster.found(describe('the API', tally));
  await cluster.until('the API server to get traffic again', areAllHealthy);
  await cluster.untilWhole(nodes.length);
  assert(seconds <= MAX_RECOVERY_SECONDS, `That may take ${MAX_RECOVERY_SECONDS} s`);
}

/** The calls that would restart or delete a server. */
export function serverWrites({ tenant }: LabCluster): string[] {
  return tenant.cloud.writes.map(({ line }) => line).filter((line) => line.includes(' /servers'));
}

async function workersOf(cluster: LabCluster): Promise<Node[]> {
  return (await cluster.nodes()).filter((node) => !isControlPlane(node));
}

/** Check 5: the network fails, and not the workers. It takes as long as the templates' health check waits. */
export async function sparesCutOffWorkers(cluster: LabCluster): Promise<void> {
  const path = '--output=jsonpath={.items[*].spec.checks.unhealthyNodeConditions[*].timeoutSeconds}';
  const timeouts = (await cluster.tenant.kube.kubectl(['get', 'machinehealthchecks', path])).split(' ').map(Number);
  const seconds = Math.max(...timeouts) + CUT_OFF_MARGIN_SECONDS;
  const [machines, writes] = [await cluster.machines(), serverWrites(cluster)];
  const containers = (await workersOf(cluster)).map((node) => cluster.containerOf(node));
  assert(containers.length > 1);

  for (const container of containers) container.isCutOff = true;
  try {
    const areSilent = async (): Promise<boolean> =>
      (await workersOf(cluster)).every((node) => readinessOf(node) === 'Unknown');
    await cluster.until('the workers to fall silent', areSilent);
    cluster.note(`Every worker is cut off, and stays so for ${seconds} s`);
    await sleep(seconds * 1000);
    // While one request exists, a MachineHealthCheck may file no other.
    const requests = await cluster.tenant.kube.list(HCloudRemediation);
    const reasons = new Set(requests.map((request) => conditionOf(request, 'Ready')?.reason));
    assert.deepEqual(reasons, new Set(['TooManyUnhealthyMachines']), 'The operator should hold every remediation');
  } finally {
    for (const container of containers) container.isCutOff = false;
  }
  await cluster.untilWhole(machines.length);
  assert.deepEqual(serverWrites(cluster), writes);
  assert.deepEqual(namesOf(await cluster.machines()), namesOf(machines));
  cluster.found(`With all ${containers.length} workers silent for ${seconds} s, none was restarted or replaced`);
}

/** Check 5: one worker dies for good. */
export async function replacesDeadWorker(cluster: LabCluster): Promise<void> {
  const [before, [node]] = [await cluster.nodes(), await workersOf(cluster)];
  const { servers } = cluster.tenant.cloud;
  const server = servers.list.find(({ ipv4 }) => node && ipv4 === addressOf(node, 'ExternalIP'));
  assert(node && server);
  const [diedAt, earlierCount] = [Date.now(), serverWrites(cluster).length];
  await cluster.servers.breakDown(server);
  cluster.note(`${server.name} is dead`);
  await cluster.until('the dead server to be deleted', () => !servers.all.has(server.id), 25);
  const after = namesOf(await cluster.untilWhole(before.length));

  assert.deepEqual(
    namesOf(before).filter((name) => !after.includes(name)),
    [node.metadata.name],
  );
  const calls = serverWrites(cluster)
    .slice(earlierCount)
    .filter((line) => line.includes(`/${server.id}`))
    .map((line) => (line.startsWith('DELETE') ? 'delete' : line.replace(/.*\//, '')));
  cluster.found(`A dead worker was replaced after ${Math.round((Date.now() - diedAt) / 1000)} s: ${calls.join(', ')}`);
  assert(calls.includes('reset'), 'A reset should come before a replacement');
}
