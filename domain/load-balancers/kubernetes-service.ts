import { type Condition, conditionOf } from '../../operator/conditions.ts';
import { MIB } from '../../operator/limits.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { CachedResource } from '../../operator/store.ts';

export const ANNOTATION_PREFIX = 'load-balancer.hetzner.cloud/';
export const SOURCE_RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';
/** Kubernetes' own, so that Hetzner's cloud controller can finish what we began, and the other way round. */
export const SERVICE_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';
/** `true` says that the workload enforces the Service's source ranges, which Hetzner cannot. */
export const FILTERS_CLIENTS_ANNOTATION = 'capi.syself.com/workload-filters-clients';
/** What the operator has applied to the Service's load balancer. */
export const APPLIED_ANNOTATION = 'capi.syself.com/load-balancer-applied';
export const SERVICE_CONDITION = 'LoadBalancerReady';
export const MAX_ANNOTATION_LENGTH = 2048;

export interface Ingress {
  ip?: string;
  hostname?: string;
  ipMode?: 'VIP' | 'Proxy';
}

/** A Service of a workload cluster. */
export interface KubeService extends KubeObject {
  spec: {
    type?: string;
    loadBalancerClass?: string;
    loadBalancerIP?: string;
    loadBalancerSourceRanges?: string[];
    /** Set for `externalTrafficPolicy: Local`. It answers 200 on the nodes that have a pod. */
    healthCheckNodePort?: number;
    ports?: { protocol?: string; port: number; nodePort?: number }[];
  };
  status?: { loadBalancer?: { ingress?: Ingress[] }; conditions?: Condition[] };
}

export const KubeService: CachedResource<KubeService> = {
  apiVersion: 'v1',
  kind: 'Service',
  plural: 'services',
  caching: { trim, capacity: { objects: 10_000, bytes: 16 * MIB } },
};

/** A Service with a `loadBalancerClass` is another controller's. */
export function wantsLoadBalancer({ metadata, spec }: KubeService): boolean {
  return spec.type === 'LoadBalancer' && !spec.loadBalancerClass && !metadata.deletionTimestamp;
}

/** `kubectl replace` drops finalizers and annotations. It keeps the condition, which is written before any create. */
function mayHaveLoadBalancer(service: KubeService): boolean {
  const { annotations = {}, finalizers = [] } = service.metadata;
  if (APPLIED_ANNOTATION in annotations) return true;
  const hasTrace = finalizers.includes(SERVICE_FINALIZER) || conditionOf(service, SERVICE_CONDITION) !== undefined;
  return hasTrace && !service.spec.loadBalancerClass;
}

export function concernsUs(service: KubeService): boolean {
  return wantsLoadBalancer(service) || mayHaveLoadBalancer(service);
}

/** A tenant chooses how large its objects are. A value past the limit is cut to one that is refused all the same. */
function trim({ apiVersion, kind, metadata, spec, status }: KubeService): KubeService {
  const { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, finalizers } = metadata;
  const { type, loadBalancerClass, loadBalancerIP, loadBalancerSourceRanges, healthCheckNodePort } = spec;
  const isBalanced = type === 'LoadBalancer';
  const isRead = (key: string): boolean =>
    key.startsWith(ANNOTATION_PREFIX) || key === SOURCE_RANGES_ANNOTATION || key === FILTERS_CLIENTS_ANNOTATION;
  const annotations = Object.entries(metadata.annotations ?? {}).flatMap(([key, value]) => {
    // It contains a copy of the node-selector annotation, so it gets twice the limit.
    if (key === APPLIED_ANNOTATION) return [[key, value.slice(0, 2 * MAX_ANNOTATION_LENGTH)]];
    return isBalanced && isRead(key) ? [[key, value.slice(0, MAX_ANNOTATION_LENGTH + 1)]] : [];
  });
  const ports = isBalanced ? spec.ports?.map(({ protocol, port, nodePort }) => ({ protocol, port, nodePort })) : [];
  return {
    apiVersion,
    kind,
    metadata: {
      name,
      namespace,
      uid,
      resourceVersion,
      creationTimestamp,
      deletionTimestamp,
      finalizers,
      annotations: Object.fromEntries(annotations),
    },
    spec: { type, loadBalancerClass, loadBalancerIP, loadBalancerSourceRanges, healthCheckNodePort, ports },
    status,
  };
}
