import { ANNOTATION_PREFIX, KubeService } from '../../domain/load-balancers/kubernetes-service.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Kube, Written } from './kubernetes/kube.ts';

/** A Service of type LoadBalancer. `annotations` go by their names after the prefix. */
export function balancedService(name: string, annotations: Record<string, string> = {}, spec: object = {}): Written {
  const prefixed = Object.entries(annotations).map(([key, value]) => [ANNOTATION_PREFIX + key, value]);
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, annotations: Object.fromEntries(prefixed) },
    spec: { type: 'LoadBalancer', ports: [{ name: 'web', port: 80 }], ...spec },
  };
}

/** Waits until the Service has its addresses, and nothing is left to do for it. */
export function untilServed(workload: Kube, name: string): Promise<KubeService> {
  return workload.until(KubeService, name, (service) => conditionOf(service, 'LoadBalancerReady')?.status === 'True');
}
