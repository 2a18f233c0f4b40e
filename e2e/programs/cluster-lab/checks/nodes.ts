import assert from 'node:assert/strict';
import { isControlPlane, type LabCluster } from '../cluster.ts';
import { addCni, type Cni } from '../cni.ts';
import { inPod, podOnEachNode } from '../workloads.ts';

/** Check 1. `logs` and `exec` need each kubelet's serving certificate, which the API server verifies. */
export async function comesUp(
  cluster: LabCluster,
  cni: Cni | 'delivered',
  controlPlanes: number,
  workers: number,
): Promise<void> {
  const start = Date.now();
  await cluster.connect();
  if (cni !== 'delivered') await addCni(cluster, cni);
  const nodes = await cluster.untilWhole(controlPlanes + workers);
  assert.equal(nodes.filter(isControlPlane).length, controlPlanes);
  const seconds = Math.round((Date.now() - start) / 1000);
  cluster.found(`Control planes: ${controlPlanes}, workers: ${workers}, all Ready after ${seconds} s`);

  const apiAddress = await cluster.kubectl('get', 'service', 'kubernetes', '--output=jsonpath={.spec.clusterIP}');
  for (const pod of await podOnEachNode(cluster)) {
    const lookUp = async (): Promise<boolean> =>
      (await inPod(cluster, pod, 'nslookup -type=a kubernetes.default.svc.cluster.local')).includes(apiAddress);
    await cluster.until(`DNS in a pod on ${pod.spec.nodeName}`, lookUp, 3);
    assert.match(await cluster.kubectl('logs', pod.metadata.name), /Loading success/);
  }
  cluster.found('DNS, logs and exec work on every Node');
}
