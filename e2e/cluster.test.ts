import { expect, test } from '@jest/globals';
import { Cluster } from '../api/cluster-api.ts';
import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { CLUSTER, cluster } from './sandbox/manifests.ts';
import { useSandbox } from './sandbox/testing.ts';

const sandbox = useSandbox();

test('a cluster with its own endpoint is provisioned, and goes with its Cluster', async () => {
  const { kube } = await sandbox.addTenant();
  await kube.apply(cluster());

  const { status } = await kube.untilReady(HetznerCluster, CLUSTER);
  expect(status?.failureDomains).toEqual([{ name: 'fsn1', controlPlane: true }]);
  await kube.until(Cluster, CLUSTER, ({ status }) => status?.initialization?.infrastructureProvisioned);

  await kube.delete(Cluster, CLUSTER);
  await kube.untilGone(Cluster, CLUSTER);
  expect(await kube.find(HetznerCluster, CLUSTER)).toBeUndefined();
});
