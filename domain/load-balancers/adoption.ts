import { DEFAULT_MAX_LOAD_BALANCERS } from '../../api/cloud-provider.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Labels, withLabel, withName } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Term } from '../../hetzner/inventory.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { networkIDOf } from '../nodes/cloud-servers.ts';
import {
  claimOf,
  hasOthersLabels,
  isOfServices,
  SERVICE_NAME_LABEL,
  SERVICE_UID_LABEL,
  shortened,
} from '../ownership/labels.ts';
import { isEndpoint } from './endpoint.ts';
import { ANNOTATION_PREFIX, type KubeService } from './kubernetes-service.ts';
import type { Membership } from './membership.ts';
import type { ServiceRequest } from './service-request.ts';

// Which load balancer is a Service's. A tenant writes the annotations, so naming a load balancer is never enough to get
// it.

export const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

export interface Choice {
  balancer: LoadBalancer;
  /** `inherited` is the cluster's already, or its cloud controller's. `allowed` is listed by the administrator. */
  claim: 'ours' | 'inherited' | 'allowed';
  /** Another load balancer has the name that the Service asks for. */
  nameTaken?: Stalled;
}

/** The default name is Kubernetes' own, so Hetzner refuses a duplicate whichever controller asks for it. */
export function nameFor({ service, annotations }: ServiceRequest): string {
  return annotations.name ?? `a${service.metadata.uid.replaceAll('-', '')}`.slice(0, 32);
}

/** The value is unambiguous, since neither a namespace nor a Service's name can contain a dot. */
export function nameLabelOf({ metadata }: KubeService): Labels {
  return { [SERVICE_NAME_LABEL]: shortened(`${metadata.namespace}.${metadata.name}`) };
}

export function hasNameLabel({ labels }: LoadBalancer, service: KubeService): boolean {
  return labels[SERVICE_NAME_LABEL] === nameLabelOf(service)[SERVICE_NAME_LABEL];
}

/** Search terms that find every load balancer that `chooseLoadBalancer` may choose. */
export function candidateTerms(request: ServiceRequest): Term[] {
  const labels = { [SERVICE_UID_LABEL]: request.service.metadata.uid, ...nameLabelOf(request.service) };
  return [withName(nameFor(request)), ...Object.entries(labels).map(([key, value]) => withLabel(key, value))];
}

export function isLoadBalancerOf(cluster: HetznerCluster, { metadata }: KubeService, balancer: LoadBalancer): boolean {
  return isOfServices(cluster, balancer) && balancer.labels[SERVICE_UID_LABEL] === metadata.uid;
}

export function loadBalancerLimitOf({ spec }: HetznerCluster): number {
  return spec.cloudProvider?.maxLoadBalancers ?? DEFAULT_MAX_LOAD_BALANCERS;
}

export function tooManyLoadBalancers(cluster: HetznerCluster, retryAfterMs?: number): Stalled {
  const remedy = 'delete another Service, or have cloudProvider.maxLoadBalancers raised';
  const message = `The cluster may have ${loadBalancerLimitOf(cluster)} load balancers: ${remedy}`;
  return new Stalled('TooManyLoadBalancers', message, retryAfterMs);
}

export function isAllowed({ spec }: HetznerCluster, { name }: LoadBalancer): boolean {
  return spec.cloudProvider?.allowedLoadBalancers?.some((allowed) => allowed.trim() === name) ?? false;
}

function isUnclaimed(cluster: HetznerCluster, balancer: LoadBalancer): boolean {
  const isEndpoints =
    isEndpoint(cluster, balancer) || balancer.name === cluster.spec.controlPlaneLoadBalancer?.name?.trim();
  return claimOf(cluster, balancer) === 'foreign' && !hasOthersLabels(cluster, balancer) && !isEndpoints;
}

function isInOtherNetwork(cluster: HetznerCluster, { private_net: [attached] }: LoadBalancer): boolean {
  const ours = networkIDOf(cluster);
  return Boolean(attached && ours && attached.network !== ours);
}

/**
 * Whoever runs the workload cluster's API server can choose a Service's UID, so the UID label is not enough: the load
 * balancer must also not be serving another cluster's servers.
 */
export function isInherited({ cluster, holderOf }: Membership, service: KubeService, balancer: LoadBalancer): boolean {
  if (balancer.labels[SERVICE_UID_LABEL] !== service.metadata.uid) return false;
  if (!isUnclaimed(cluster, balancer) || isInOtherNetwork(cluster, balancer)) return false;
  const { targets, private_net } = balancer;
  if (targets.some((target) => holderOf(target) === 'ours')) return true;
  // In our own network, an address may be one that a node has set up for itself.
  return private_net[0]
    ? private_net[0].network === networkIDOf(cluster) && targets.every((target) => target.ip && !holderOf(target))
    : targets.length === 0;
}

/**
 * Whether a target may be another cluster's. An address that we do not know passes only beside a cloud server of ours:
 * a dedicated server keeps its address from cluster to cluster, so a leftover target with it proves little.
 */
function mayServeOthers({ holderOf }: Membership, { targets }: LoadBalancer): boolean {
  const hasOurServer = targets.some((target) => target.server && holderOf(target) === 'ours');
  return targets.some((target) => (holderOf(target) ?? (hasOurServer ? 'ours' : 'not ours')) !== 'ours');
}

/** Hetzner's cloud controller takes a load balancer by its name, and may leave an earlier Service's UID on it. */
function isInheritedByName(membership: Membership, balancer: LoadBalancer): boolean {
  const { cluster, isOrphan } = membership;
  if (!(SERVICE_UID_LABEL in balancer.labels) || !isUnclaimed(cluster, balancer)) return false;
  const servesOnlyUs = balancer.targets.length > 0 && !mayServeOthers(membership, balancer);
  return servesOnlyUs && !isInOtherNetwork(cluster, balancer) && isOrphan(balancer);
}

/**
 * Undefined if the Service needs a new one. Throws if its UID or name points to a load balancer that it may not use.
 */
export function chooseLoadBalancer(
  membership: Membership,
  request: ServiceRequest,
  candidates: LoadBalancer[],
): Choice | undefined {
  const [{ cluster }, { service }] = [membership, request];
  if (!UUID.test(service.metadata.uid))
    throw new Stalled('NotAllowed', "The Service's UID is no UUID: create it again");
  const listed = candidates.toSorted((a, b) => a.id - b.id);
  const labelled = listed.filter(({ labels }) => labels[SERVICE_UID_LABEL] === service.metadata.uid);
  const namesake = listed.find(({ name }) => name === nameFor(request));
  const nameTaken = new Stalled(
    'NotAllowed',
    `Another load balancer has the name in ${ANNOTATION_PREFIX}name: choose another. A Service with no load balancer may take one that no cluster uses, if cloudProvider.allowedLoadBalancers lists it`,
  );
  const choose = (balancer: LoadBalancer, claim: Choice['claim']): Choice => ({
    balancer,
    claim,
    nameTaken: request.annotations.name && namesake && namesake !== balancer ? nameTaken : undefined,
  });

  const ours = labelled.find((each) => isOfServices(cluster, each));
  if (ours) return choose(ours, 'ours');
  const inherited = labelled.find((each) => isInherited(membership, service, each));
  if (inherited) return choose(inherited, 'inherited');
  if (labelled[0]) {
    const cause = `Load balancer ${labelled[0].id} has this Service's UID, but is the API server's or serves another cluster`;
    throw new Stalled('NotAllowed', `${cause}: have its label ${SERVICE_UID_LABEL} removed`);
  }
  if (namesake && isAllowed(cluster, namesake) && isUnclaimed(cluster, namesake)) return choose(namesake, 'allowed');
  if (namesake && isInheritedByName(membership, namesake)) return choose(namesake, 'inherited');

  const orphan = [namesake, ...listed.filter((each) => hasNameLabel(each, service))].find(
    (each) => each && isOfServices(cluster, each) && membership.isOrphan(each),
  );
  // Another management cluster may have a cluster of this name, with a Service of this name.
  if (orphan && mayServeOthers(membership, orphan)) {
    const cause = `Load balancer ${orphan.id} has this cluster's labels, but targets that no machine here has`;
    throw new Stalled(
      'NotAllowed',
      `${cause}: if this is a restore, restore the machines too. If no other cluster uses it, remove those targets at Hetzner`,
    );
  }
  if (orphan) return choose(orphan, 'inherited');
  if (namesake) throw nameTaken;
  return undefined;
}
