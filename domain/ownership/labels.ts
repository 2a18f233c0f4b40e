import { createHash } from 'node:crypto';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Labels, withLabel } from '../../hetzner/cloud/collection.ts';
import type { Term } from '../../hetzner/inventory.ts';
import { byName } from '../../operator/indexes.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { Reader } from '../../operator/scope.ts';

// The Hetzner labels by which cloud resources are found. They hold names, never UIDs, so that they survive
// `clusterctl move`.

export const OUR_PREFIX = 'capi.syself.com/';
export const NAMESPACE_LABEL = 'capi.syself.com/namespace';
export const CLUSTER_LABEL = 'capi.syself.com/cluster';
export const CAPH_CLUSTER_PREFIX = 'caph-cluster-';
export const MACHINE_LABEL = 'machine.caph-name';
/** `control_plane` or `worker`. */
export const MACHINE_TYPE_LABEL = 'machine_type';
/** On a server from its creation until it has its image. No other server is ever overwritten. */
export const BLANK_LABEL = 'capi.syself.com/awaits-image';

const MAX_LENGTH = 63;

/** A Kubernetes name as a label or a Hetzner name. One that is too long ends in a hash of the whole. */
export function shortened(name: string): string {
  if (name.length <= MAX_LENGTH) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 12);
  return `${name.slice(0, MAX_LENGTH - hash.length)}${hash}`;
}

function caphLabelOf({ metadata }: KubeObject): string {
  return shortened(`${CAPH_CLUSTER_PREFIX}${metadata.name}`);
}

/** What every resource of this HetznerCluster carries. */
export function clusterLabels(cluster: HetznerCluster): Labels {
  const { namespace, name } = cluster.metadata;
  return { [caphLabelOf(cluster)]: 'owned', [NAMESPACE_LABEL]: namespace, [CLUSTER_LABEL]: shortened(name) };
}

/** Every resource that `claimOf` does not call foreign matches one of these: our labels, or CAPH's. */
export function clusterSelectors(cluster: HetznerCluster): Labels[] {
  const { [caphLabelOf(cluster)]: _, ...ours } = clusterLabels(cluster);
  return [ours, { [caphLabelOf(cluster)]: 'owned' }];
}

export function hasLabels({ labels }: { labels: Labels }, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => labels[key] === value);
}

export function selectorOf(labels: Labels): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}

/** `unproven`: it has CAPH's label alone, which names no namespace. */
export function claimOf(cluster: HetznerCluster, { labels }: { labels: Labels }): 'ours' | 'unproven' | 'foreign' {
  if (labels[NAMESPACE_LABEL] === undefined) return labels[caphLabelOf(cluster)] === 'owned' ? 'unproven' : 'foreign';
  const { namespace, name } = cluster.metadata;
  return labels[NAMESPACE_LABEL] === namespace && labels[CLUSTER_LABEL] === shortened(name) ? 'ours' : 'foreign';
}

/**
 * The ownership rule. CAPH's label alone is enough when a provider ID, the endpoint or an attached server ties the
 * resource to this cluster, or when no cluster elsewhere has the same name. The reconcile must read HetznerClusters.
 * Before a resource is adopted or given up, `isContested` says whether such a cluster is in the same project at all.
 */
export function isOurs(scope: Reader, cluster: HetznerCluster, resource: { labels: Labels }, isTied: boolean): boolean {
  const claim = claimOf(cluster, resource);
  if (claim !== 'unproven') return claim === 'ours';
  return isTied || namesakesOf(scope, cluster).length === 0;
}

/** The clusters of this name in other namespaces, whichever projects they are in. */
export function namesakesOf(scope: Reader, { metadata: { namespace, name } }: HetznerCluster): HetznerCluster[] {
  return scope.listUntrusted(HetznerCluster, byName(name), ({ metadata }) => metadata.namespace !== namespace);
}

/** Every resource that `claimOf` does not call foreign has one of these. */
export function clusterTerms(cluster: HetznerCluster): Term[] {
  return [withLabel(caphLabelOf(cluster), 'owned'), withLabel(CLUSTER_LABEL, shortened(cluster.metadata.name))];
}

export function withMachineName(name: string): Term {
  return withLabel(MACHINE_LABEL, shortened(name));
}

export function hasOthersLabels(cluster: HetznerCluster, { labels }: { labels: Labels }): boolean {
  const ours = clusterLabels(cluster);
  const namesCluster = (key: string): boolean => key in ours || key.startsWith(CAPH_CLUSTER_PREFIX);
  return Object.entries(labels).some(([key, value]) => namesCluster(key) && value !== ours[key]);
}

/** On a load balancer that we did not create. It stays, even if `name` leaves the spec. */
export const BORROWED_LABEL = 'capi.syself.com/borrowed';

/** Hetzner's cloud controller finds a Service's load balancer and managed certificate by it. */
export const SERVICE_UID_LABEL = 'hcloud-ccm/service-uid';
/** `<namespace>.<name>` of a load balancer's Service, which keeps both when it comes back from a backup. */
export const SERVICE_NAME_LABEL = 'capi.syself.com/service';
export const ROLE_LABEL = 'capi.syself.com/role';

/** On what belongs to objects of the workload cluster. CAPH's label is left off: CAPH would take it for its own. */
export function roleLabels({ metadata: { namespace, name } }: HetznerCluster, role: string): Labels {
  return { [NAMESPACE_LABEL]: namespace, [CLUSTER_LABEL]: shortened(name), [ROLE_LABEL]: role };
}

/** The role of a volume that has outlived its cluster. A later cluster of the same name has no claim to it. */
export const RETAINED_ROLE = 'retained-volume';

export function serviceLabels(cluster: HetznerCluster): Labels {
  return roleLabels(cluster, 'service');
}

export function isForService({ labels }: { labels: Labels }): boolean {
  return labels[ROLE_LABEL] === 'service';
}

/** Whether a resource with a cluster's labels is owned by a machine or a Service, not by the HetznerCluster itself. */
export function hasOtherOwner({ labels }: { labels: Labels }): boolean {
  return ROLE_LABEL in labels || MACHINE_LABEL in labels;
}

export function isOfServices(cluster: HetznerCluster, resource: { labels: Labels }): boolean {
  return isForService(resource) && claimOf(cluster, resource) === 'ours';
}
