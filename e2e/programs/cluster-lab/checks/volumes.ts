import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { SimulatedServer } from '../../../harness/cloud/model.ts';
import type { Kube } from '../../../harness/kubernetes/kube.ts';
import type { LabCluster } from '../cluster.ts';
import { addNodePlugin } from '../csi.ts';
import { inPod, type Pod, statefulSet, untilPods } from '../workloads.ts';

const APP = 'database';

interface Listed {
  kind: string;
  metadata: { name: string };
  data?: Record<string, string>;
  binaryData?: Record<string, string>;
}

/** The Secrets, ConfigMaps and pods that hold this text, plain or in base64. */
async function holdersOf(kube: Kube, text: string): Promise<string[]> {
  const output = await kube.kubectl(['get', 'secrets,configmaps,pods', '--all-namespaces', '--output=json']);
  const holds = (object: Listed): boolean =>
    JSON.stringify(object).includes(text) ||
    Object.values({ ...object.data, ...object.binaryData }).some((one) => Buffer.from(one, 'base64').includes(text));
  const { items }: { items: Listed[] } = JSON.parse(output);
  return items.filter(holds).map(({ kind, metadata }) => `${kind} ${metadata.name}`);
}

async function holdsNoCredential(cluster: LabCluster): Promise<void> {
  const { kube, cloud, robot } = cluster.tenant;
  for (const credential of [cloud.token, robot.password]) {
    assert.notDeepEqual(await holdersOf(kube, credential), [], "The search should find the management cluster's copy");
    assert.deepEqual(await holdersOf(cluster.workload, credential), []);
  }
  cluster.found('No Secret, ConfigMap or pod of the workload cluster holds the Cloud token or the Robot password');
}

/** The pod once it is Ready, and its server, which has the project's only volume. */
async function untilMounted(cluster: LabCluster): Promise<[Pod, SimulatedServer]> {
  const { servers, volumes } = cluster.tenant.cloud;
  const [pod] = await untilPods(cluster, APP, 1);
  const server = servers.list.find(({ name }) => name === pod?.spec.nodeName);
  assert(pod && server);
  assert.deepEqual(
    volumes.list.map((volume) => volume.server),
    [server.id],
  );
  const path = '--output=jsonpath={.spec.drivers[*].nodeID}';
  assert.equal(await cluster.kubectl('get', 'csinode', server.name, path), `${server.id}`);
  return [pod, server];
}

/** Check 10. The pod stays, so that check 9 deletes a cluster whose volume is in use. */
export async function keepsFile(cluster: LabCluster): Promise<void> {
  const { servers, volumes } = cluster.tenant.cloud;
  const [start, text] = [Date.now(), randomUUID()];
  await addNodePlugin(cluster);
  await cluster.workload.apply(statefulSet(APP, '/data'));
  const [writer, first] = await untilMounted(cluster);
  await inPod(cluster, writer, `echo ${text} >/data/file`);
  const writtenAt = Date.now();
  cluster.found(`A pod wrote a file to its new volume after ${Math.round((writtenAt - start) / 1000)} s`);

  const machines = await cluster.machines();
  const machine = machines.find(({ status }) => status?.nodeRef?.name === writer.spec.nodeName);
  assert(machine);
  await cluster.type(`kubectl delete machine ${machine.metadata.name} --timeout 10m`);
  assert(!servers.all.has(first.id), 'The first server should be gone');
  const [reader, second] = await untilMounted(cluster);
  assert.equal(await inPod(cluster, reader, 'cat /data/file'), `${text}\n`);
  const seconds = Math.round((Date.now() - writtenAt) / 1000);
  cluster.found(`Its Machine was deleted, and it read the file back on another server after ${seconds} s`);
  // A detach from a running server shows that the drain freed the volume, and not the server's deletion.
  assert.deepEqual(
    volumes.history.map(({ serverID, detachedWhile }) => [serverID, detachedWhile]),
    [
      [first.id, 'running'],
      [second.id, undefined],
    ],
  );
  await cluster.untilWhole(machines.length);
  await holdsNoCredential(cluster);
}
