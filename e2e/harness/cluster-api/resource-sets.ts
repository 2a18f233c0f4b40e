import { Cluster, ClusterResourceSet } from '../../../api/cluster-api.ts';
import { ConfigMap } from '../../../operator/objects.ts';
import { repeat } from '../repeat.ts';
import type { Sandbox } from '../sandbox.ts';
import { timestamp } from '../timestamp.ts';
import type { Workloads } from './workloads.ts';

/** Applies each ClusterResourceSet's ConfigMaps once in the clusters that it selects, as Cluster API does. */
export function followResourceSets(sandbox: Sandbox, workloads: Workloads): void {
  const { admin } = sandbox.management;
  const applied = new Set<string>();
  repeat(sandbox, 'resource-sets', async () => {
    for (const { metadata, spec } of await admin.client.list(ClusterResourceSet)) {
      const { namespace } = metadata;
      const { apiVersion, kind } = ClusterResourceSet;
      const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
      const labelSelector = Object.entries(spec.clusterSelector.matchLabels)
        .map((pair) => pair.join('='))
        .join();
      for (const cluster of await admin.client.list(Cluster, { namespace, labelSelector })) {
        const workload = workloads.of(namespace, cluster.metadata.name);
        const key = `${metadata.uid}/${cluster.metadata.uid}`;
        if (!workload || !cluster.status?.initialization?.controlPlaneInitialized || applied.has(key)) continue;
        for (const { name } of spec.resources) {
          const { data = {} } = await admin.in(namespace).patch(ConfigMap, name, { metadata: { ownerReferences } });
          await workload.admin.kubectl(['apply', '--server-side', '--filename=-'], Object.values(data).join('\n---\n'));
        }
        const conditions = [{ type: 'ResourcesApplied', status: 'True', lastTransitionTime: timestamp() }];
        await admin.client.patch(ClusterResourceSet, metadata, { status: { conditions } }, 'status');
        applied.add(key);
      }
    }
  });
}
