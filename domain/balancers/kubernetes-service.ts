import type { Condition } from '../../operator/conditions.ts';
import { MIB } from '../../operator/limits.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { CachedResource } from '../../operator/store.ts';

export const ANNOTATION_PREFIX = 'load-balancer.hetzner.cloud/';
export const SOURCE_RANGES_ANNOTATION = 'service.beta.kubernetes.io/load-balancer-source-ranges';
/** Kubernetes' own, so that Hetzner's cloud controller can finish what we began, and the other way round. */
export const SERVICE_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';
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

/** One with a class is another controller's. */
export function wantsBalancer({ metadata, spec }: KubeService): boolean {
  return spec.type === 'LoadBalancer' && !spec.loadBalancerClass && !metadata.deletionTimestamp;
}

export function mayHaveBalancer({ metadata, spec }: KubeService): boolean {
  return !spec.loadBalancerClass && Boolean(metadata.finalizers?.includes(SERVICE_FINALIZER));
}

/** A tenant chooses how large its objects are. A value past the limit is cut to one that is refused all the same. */
function trim({ apiVersion, kind, metadata, spec, status }: KubeService): KubeService {
  const { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, finalizers } = metadata;
  const { type, loadBalancerClass, loadBalancerIP, loadBalancerSourceRanges, healthCheckNodePort } = spec;
  const isBalanced = type === 'LoadBalancer';
  const annotations = Object.entries(isBalanced ? (metadata.annotations ?? {}) : {})
    .filter(([key]) => key.startsWith(ANNOTATION_PREFIX) || key === SOURCE_RANGES_ANNOTATION)
    .map(([key, value]) => [key, value.slice(0, MAX_ANNOTATION_LENGTH + 1)]);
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
