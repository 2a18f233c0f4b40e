import { MACHINE_ANNOTATION } from '../../api/names.ts';
import { MIB } from '../../operator/limits.ts';
import { type KubeObject, withoutVersion } from '../../operator/objects.ts';
import type { CachedResource } from '../../operator/store.ts';

export interface NodeAddress {
  type: string;
  address: string;
}

export interface Node extends KubeObject {
  spec: { podCIDRs?: string[]; providerID?: string; taints?: { key: string; effect: string }[] };
  status?: {
    addresses?: NodeAddress[];
    conditions?: { type: string; status: string; lastHeartbeatTime?: string; lastTransitionTime?: string }[];
  };
}

/** What the kubelet's `--node-ip` asks for. */
export const PROVIDED_IP_ANNOTATION = 'alpha.kubernetes.io/provided-node-ip';

/** On a Node until its cloud provider has given it its provider ID, labels and addresses. */
export const UNINITIALIZED_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';

/** A workload cluster's Node. Its kubelet writes it, so nothing in it is proof. */
export const Node: CachedResource<Node> = {
  apiVersion: 'v1',
  kind: 'Node',
  plural: 'nodes',
  clusterScoped: true,
  // Kubernetes itself supports 5,000. Most changes are a kubelet's report that all is as it was.
  caching: { trim, wakesOn: withoutVersion, capacity: { objects: 5000, bytes: 24 * MIB } },
};

function trim({ apiVersion, kind, metadata, spec: { podCIDRs, providerID, taints }, status }: Node): Node {
  const { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, labels } = metadata;
  const kept = [PROVIDED_IP_ANNOTATION, MACHINE_ANNOTATION].filter((key) => metadata.annotations?.[key]);
  const annotations = Object.fromEntries(kept.map((key) => [key, metadata.annotations?.[key]?.slice(0, 128) ?? '']));
  const conditions = status?.conditions?.flatMap(({ type, status }) => (type === 'Ready' ? { type, status } : []));
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp, labels, annotations },
    spec: { podCIDRs, providerID, taints },
    status: { addresses: status?.addresses, conditions },
  };
}

export function readinessOf({ status }: Pick<Node, 'status'>): string | undefined {
  return status?.conditions?.find(({ type }) => type === 'Ready')?.status;
}

export function hasTaint({ spec }: Node, key: string): boolean {
  return spec.taints?.some((taint) => taint.key === key) ?? false;
}
