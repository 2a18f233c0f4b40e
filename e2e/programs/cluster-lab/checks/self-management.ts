import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { sha256Of } from '../../../harness/dedicated/disk-images.ts';
import { OPERATOR_NAMESPACE } from '../../../harness/kubernetes/install.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { type LabCluster, namesOf } from '../cluster.ts';
import { askApi, describe, probe } from '../probes.ts';
import { installProviders, OPERATOR } from '../providers.ts';
import { type Pod, podOnEachNode, untilPodsOf } from '../workloads.ts';
import { serverWrites } from './failures.ts';
import { assertVersion } from './upgrade.ts';

/** Long enough for every Node's lease and the operator's to run out. */
const OFF_SECONDS = 60;

const secondsSince = (start: number): number => Math.round((Date.now() - start) / 1000);

function untilOperator(cluster: LabCluster): Promise<Pod[]> {
  return untilPodsOf(cluster, { namespace: OPERATOR_NAMESPACE, labelSelector: `control-plane=${OPERATOR}` }, 2);
}

function patchTopology(cluster: LabCluster, path: string, value: unknown): Promise<string> {
  const patch = JSON.stringify([{ op: 'replace', path: `/spec/topology/${path}`, value }]);
  return cluster.type(`kubectl -n ${cluster.scenario} patch cluster ${CLUSTER} --type json -p '${patch}'`);
}

/** Check 12: the move. The lab's own operator is left with no object of this cluster. */
export async function movesOntoItself(cluster: LabCluster): Promise<void> {
  const { tenant, workload, scenario } = cluster;
  await installProviders(cluster);
  const pods = await untilOperator(cluster);
  assert.equal(new Set(pods.map(({ spec }) => spec.nodeName)).size, 2, 'The replicas should be on two nodes');
  const inImage = await workload
    .in(OPERATOR_NAMESPACE)
    .kubectl(['exec', `deployment/${OPERATOR}`, '--', 'sha256sum', '/capi-hetzner.mjs']);
  assert(inImage.startsWith(sha256Of(readFileSync('dist/capi-hetzner.js'))), 'IMAGE_ARCHIVE is of other code');

  const writes = tenant.cloud.writes.length;
  await cluster.type('cp "$KUBECONFIG" target.kubeconfig');
  await cluster.follow('how-to/let-a-cluster-manage-itself', 'Move', { 'kubectl wait': `kubectl -n ${scenario} wait` });
  cluster.management = workload.in(scenario);
  await cluster.untilWhole(4);
  assert.equal(await tenant.kube.kubectl(['get', 'clusters,hetznerclusters,hcloudmachines', '--output=name']), '');
  assert.deepEqual(tenant.cloud.writes.slice(writes), []);
  await assert.rejects(cluster.management.kubectl(['delete', 'cluster', CLUSTER]), /is the management cluster itself/);
  cluster.found('The operator runs from its image as two pods on two nodes. The move wrote nothing at Hetzner');
}

/** Check 12: every machine is replaced, those under the operator and Cluster API too. */
export async function upgradesItself(cluster: LabCluster, version: string): Promise<void> {
  const [old, start] = [namesOf(await cluster.machines()), Date.now()];
  const stop = probe(() => askApi(cluster));
  try {
    await patchTopology(cluster, 'version', version);
    const haveGone = async (): Promise<boolean> =>
      !namesOf(await cluster.machines()).some((name) => old.includes(name));
    await cluster.until('the old Machines to go', haveGone, 10 * old.length);
    await cluster.untilWhole(old.length);
  } finally {
    cluster.found(describe('the API', await stop()));
  }
  await assertVersion(cluster, version);
  assert.equal(cluster.tenant.cloud.servers.list.length, old.length);
  await untilOperator(cluster);
  cluster.found(`It replaced its own ${old.length} machines in ${secondsSince(start)} s`);
}

/** Check 12: a power cut. A new worker then shows that the operator is at work again. */
export async function outlastsRestart(cluster: LabCluster): Promise<void> {
  const { cloud } = cluster.tenant;
  const machines = namesOf(await cluster.machines());
  const pressButtons = async (verb: string): Promise<void> => {
    for (const { id } of cloud.servers.list) {
      const url = `${cluster.lab.sandbox.operatorEnv.HCLOUD_ENDPOINT}/servers/${id}/actions/${verb}`;
      const reply = await fetch(url, { method: 'POST', headers: { Authorization: `Bearer ${cloud.token}` } });
      assert(reply.ok, await reply.text());
    }
  };
  await pressButtons('poweroff');
  await cluster.until('every server to be off', () => cluster.servers.cloud.size === 0);
  await sleep(OFF_SECONDS * 1000);
  await pressButtons('poweron');
  const [start, writes] = [Date.now(), serverWrites(cluster).length];
  const leads = async (): Promise<boolean> => {
    const lease = ['get', 'lease', 'hetzner.cluster.x-k8s.io', '--output=jsonpath={.spec.renewTime}'];
    return (
      Date.parse(await cluster.workload.in(OPERATOR_NAMESPACE).kubectl(['--request-timeout=15s', ...lease])) > start
    );
  };
  await cluster.until('the operator to lead again', leads, 15);
  cluster.found(
    `After all ${machines.length} servers were off for ${OFF_SECONDS} s, the operator led again in ${secondsSince(start)} s`,
  );

  await cluster.until('Cluster API to answer', () =>
    patchTopology(cluster, 'workers/machineDeployments/0/replicas', 2),
  );
  await cluster.untilWhole(machines.length + 1);
  await untilOperator(cluster);
  for (const pod of await podOnEachNode(cluster)) await cluster.kubectl('logs', pod.metadata.name);
  assert.deepEqual(
    namesOf(await cluster.machines()).filter((name) => machines.includes(name)),
    machines,
  );
  assert.deepEqual(serverWrites(cluster).slice(writes), ['POST /servers']);
  cluster.found('It reset and replaced no server, and added a worker whose kubelet got its certificate');
}

/** Check 12: the way out, since a cluster cannot delete itself. */
export async function movesAway(cluster: LabCluster): Promise<void> {
  const count = (await cluster.machines()).length;
  await cluster.follow('how-to/back-up-and-restore', 'Move to another management cluster', {
    move: `move -n ${cluster.scenario}`,
  });
  await cluster.type('export KUBECONFIG=target.kubeconfig');
  cluster.management = cluster.tenant.kube;
  await cluster.untilWhole(count);
  cluster.found('It was moved back to the first management cluster');
}
