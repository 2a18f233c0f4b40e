import type { KubeObject, Resource } from '../../operator/objects.ts';
import { repeat } from './repeat.ts';
import type { Sandbox } from './sandbox.ts';

const Deployment: Resource<KubeObject & { spec: { replicas: number }; status?: { observedGeneration?: number } }> = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  plural: 'deployments',
};

/** No pod runs here. So a change of the operator's Deployment restarts its process as it is, and counts as rolled out. */
export function followOperatorDeployment(sandbox: Sandbox): void {
  const kube = sandbox.management.admin.in('caph-system');
  repeat(sandbox, 'deployment', async () => {
    const { metadata, spec, status } = (await kube.find(Deployment, 'caph-controller-manager')) ?? {};
    if (!metadata || status?.observedGeneration === metadata.generation) return;
    if (status?.observedGeneration) await sandbox.operator.restart();
    const replicas = spec?.replicas;
    const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
    await kube.patch(
      Deployment,
      metadata.name,
      { status: { ...counts, observedGeneration: metadata.generation } },
      'status',
    );
  });
}
