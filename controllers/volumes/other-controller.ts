import { controllerPods, startedPodsAmong } from '../../domain/clusters/controller-pods.ts';
import { type KubeObject, keyOf, withoutAnnotations } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { CachedResource } from '../../operator/store.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';

const OF_CHART = 'app.kubernetes.io/name in (hcloud-csi,csi-hcloud)';
const PODS = ['app=hcloud-csi-controller', `${OF_CHART},app.kubernetes.io/component=controller`].map((selector) =>
  controllerPods(selector),
);

const ChartBinding: CachedResource<KubeObject & { subjects?: { namespace?: string }[] }> = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
  clusterScoped: true,
  caching: { labelSelector: OF_CHART, trim: withoutAnnotations },
};

/** Any user can label a pod. So outside kube-system, one counts only where the chart's ClusterRoleBinding points. */
export function assertNoOtherController(scope: BaseScope, workload: WorkloadCluster): void {
  const isTrusted = ({ metadata: { namespace } }: KubeObject): boolean => {
    if (namespace === 'kube-system') return true;
    const bindings = workload.liveCache(scope, ChartBinding);
    scope.watch((wake) => bindings.onChange(wake));
    return bindings.list().some(({ subjects }) => subjects?.some((subject) => subject.namespace === namespace));
  };
  const pod = startedPodsAmong(scope, workload, PODS).find(isTrusted);
  if (!pod) return;
  const cause = `The pod ${keyOf(pod.metadata)} is Hetzner's CSI controller, so volumes are left to it`;
  throw new Waiting('ExternalVolumeControllerRunning', `${cause}: scale its Deployment to 0 replicas`);
}
