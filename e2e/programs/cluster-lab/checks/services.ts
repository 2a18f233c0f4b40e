import assert from 'node:assert/strict';
import { GATEWAY } from '../addresses.ts';
import { isControlPlane, type LabCluster, namesOf } from '../cluster.ts';
import { request } from '../probes.ts';
import { deployment, inPod, service, untilExposed, untilPods } from '../workloads.ts';

const REQUEST_COUNT = 40;

/** Who answered, and whom they took for the client. Every request must succeed. */
async function answersAt(url: string): Promise<{ pods: string[]; clients: string[] }> {
  const answers: string[][] = [];
  while (answers.length < REQUEST_COUNT) answers.push((await request(url)).split(' '));
  const column = (index: number): string[] => [...new Set(answers.map((answer) => answer[index] ?? ''))].sort();
  return { pods: column(0), clients: column(1) };
}

async function workerCount(cluster: LabCluster): Promise<number> {
  return (await cluster.nodes()).filter((node) => !isControlPlane(node)).length;
}

/** Check 2, for the manual's Service. */
export async function reachesService(cluster: LabCluster): Promise<void> {
  await cluster.workload.apply(deployment('web', 2));
  await cluster.follow('how-to/create-from-a-flavour', 'Expose a Service');
  const pods = await untilPods(cluster, 'web', 2);
  const workers = await workerCount(cluster);
  const { url } = await untilExposed(cluster, 'web', workers);
  assert.deepEqual((await answersAt(url)).pods, namesOf(pods));
  cluster.found(`${REQUEST_COUNT} requests through ${workers} targets reached both pods`);
}

/** Check 2, for every kind. */
export async function reachesEveryKindOfService(cluster: LabCluster): Promise<void> {
  await cluster.workload.apply(
    deployment('single', 1),
    service('local', 'single', { externalTrafficPolicy: 'Local' }),
    service('proxied', 'single', { ports: [{ port: 80, targetPort: 8081 }] }, { 'uses-proxyprotocol': 'true' }),
    service('private', 'single', {}, { 'disable-public-network': 'true' }),
  );
  await reachesService(cluster);
  const [pod] = await untilPods(cluster, 'single', 1);
  assert(pod);
  const workers = await workerCount(cluster);

  const local = await untilExposed(cluster, 'local', 1);
  assert.equal(local.loadBalancer.targets.length, workers);
  const clients = [local.loadBalancer.private_net[0]?.ip];
  assert.deepEqual(await answersAt(local.url), { pods: [pod.metadata.name], clients });
  cluster.found(`externalTrafficPolicy Local: ${REQUEST_COUNT} requests went only to the Node that has the pod`);

  const proxied = await untilExposed(cluster, 'proxied', workers);
  assert.deepEqual(await answersAt(proxied.url), { pods: [pod.metadata.name], clients: [GATEWAY] });
  cluster.found(`Proxy protocol: the pod saw the client's own address in ${REQUEST_COUNT} requests`);

  const hidden = await untilExposed(cluster, 'private', workers);
  assert.equal(hidden.loadBalancer.public_net.enabled, false);
  assert.match(
    await inPod(cluster, pod, `busybox timeout 10 wget -q -O - ${hidden.url}`),
    new RegExp(`^${pod.metadata.name} `),
  );
  cluster.found('A private Service answers inside the network');
}
