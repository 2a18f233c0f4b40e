import {
  type Choice,
  candidateTerms,
  chooseLoadBalancer,
  isAllowed,
  isInherited,
  loadBalancerLimitOf,
  nameFor,
  nameLabelOf,
  tooManyLoadBalancers,
  UUID,
} from '../../domain/load-balancers/adoption.ts';
import {
  ANNOTATION_PREFIX,
  concernsUs,
  KubeService,
  SERVICE_FINALIZER,
} from '../../domain/load-balancers/kubernetes-service.ts';
import { type Membership, membershipOf } from '../../domain/load-balancers/membership.ts';
import { isToBePublic } from '../../domain/load-balancers/service-plan.ts';
import { isServedByAnother, type ServiceRequest } from '../../domain/load-balancers/service-request.ts';
import { perform } from '../../domain/ownership/converge.ts';
import {
  BORROWED_LABEL,
  clusterTerms,
  isOfServices,
  SERVICE_UID_LABEL,
  selectorOf,
  serviceLabels,
} from '../../domain/ownership/labels.ts';
import { adoption, create, type Owner } from '../../domain/ownership/lifecycle.ts';
import { SERVICE_LOAD_BALANCER, withLoadBalancerLock } from '../../domain/resources/service-load-balancer.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { type Freshness, NO_WATCH } from '../../hetzner/inventory.ts';
import { ALL_NAMESPACES, defineIndex } from '../../operator/indexes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import { roomOf, type ServiceScope } from './service-scope.ts';

// Finds, adopts or creates a Service's load balancer.

const UNFINISHED_POLL_MS = 5000;
const CREATE_REMEDY = `Set ${ANNOTATION_PREFIX}location to one in the network's zone, such as fsn1, and ${ANNOTATION_PREFIX}type to one that exists, such as lb11`;

const byUID = defineIndex<KubeService>((service) => (concernsUs(service) ? service.metadata.uid : undefined));

/** Whether no Service that we look after has the UID that this load balancer is labelled with. */
export function isOrphan(scope: BaseScope, workload: WorkloadCluster, { labels }: LoadBalancer): boolean {
  const lookup = byUID(labels[SERVICE_UID_LABEL]);
  const index = workload.liveCache(scope, KubeService).index(lookup);
  const counts = (service?: KubeService): boolean => service !== undefined && concernsUs(service);
  scope.watch((wake) =>
    index.onChange(ALL_NAMESPACES, lookup.key, (before, after) => counts(before) === counts(after) || wake()),
  );
  return index.list(ALL_NAMESPACES, lookup.key).length === 0;
}

function membershipFor({ owner, cluster, workload }: ServiceScope): Membership {
  return membershipOf(owner, cluster, (balancer) => isOrphan(owner, workload, balancer));
}

/** The Service's load balancer, as far as the inventory knows. Adopts one that the Service is entitled to. */
export async function findLoadBalancer(
  scope: ServiceScope,
  writer: Owner,
  request: ServiceRequest,
  freshness?: Freshness,
): Promise<Choice | undefined> {
  const { loadBalancers } = writer.project;
  const candidates = await loadBalancers.read(scope.owner, candidateTerms(request), freshness);
  const choice = chooseLoadBalancer(membershipFor(scope), request, candidates);
  if (!choice) return undefined;
  const { balancer, claim } = choice;
  if (claim === 'inherited') return { ...choice, balancer: await adopt(scope, writer, balancer) };
  if (claim === 'allowed') {
    return withLoadBalancerLock(scope.cluster, async () => {
      await assertBelowLimit(scope, writer);
      return { ...choice, balancer: await adopt(scope, writer, balancer) };
    });
  }
  if (balancer.public_net.enabled && !balancer.public_net.ipv4.ip)
    await loadBalancers.get(scope.owner, balancer.id, { pollMs: UNFINISHED_POLL_MS });
  return choice;
}

/** A cloud controller that has left its finalizer on the Service may have made a load balancer since the last list. */
export async function findLoadBalancerAfresh(
  scope: ServiceScope,
  writer: Owner,
  request: ServiceRequest,
): Promise<Choice | undefined> {
  const { service } = scope;
  if (!isServedByAnother(service) || !service.metadata.finalizers?.includes(SERVICE_FINALIZER)) return undefined;
  scope.spend(writer.project);
  return findLoadBalancer(scope, writer, request, { notBefore: scope.owner.clock.now() });
}

/**
 * Asks Hetzner directly for a load balancer that another cloud controller made for the Service. A deletion must not
 * rely on a cached list.
 */
export async function searchInherited(scope: ServiceScope, { project }: Owner): Promise<LoadBalancer | undefined> {
  const { uid } = scope.service.metadata;
  const found = UUID.test(uid)
    ? await project.loadBalancers.search({ label_selector: `${SERVICE_UID_LABEL}=${uid}` })
    : [];
  return found.find((balancer) => isInherited(membershipFor(scope), scope.service, balancer));
}

/** A load balancer that the administrator has allowed by name is only borrowed, and outlives the Service. */
export function adopt(scope: ServiceScope, writer: Owner, listed: LoadBalancer): Promise<LoadBalancer> {
  const isOwnOrphan = isOfServices(scope.cluster, listed);
  const borrowed = !isOwnOrphan && isAllowed(scope.cluster, listed) && { [BORROWED_LABEL]: 'true' };
  const labels = { ...listed.labels, ...nameLabelOf(scope.service), ...borrowed };
  const prepare = isOwnOrphan ? () => inheritCertificates(writer, listed) : undefined;
  return perform(writer, adoption(writer, SERVICE_LOAD_BALANCER, listed, { labels, prepare }));
}

/** Gives an orphan's managed certificate to the adopting Service too, or nothing would ever delete the certificate. */
async function inheritCertificates({ project, labels: ours }: Owner, orphan: LoadBalancer): Promise<void> {
  const former = { ...ours, [SERVICE_UID_LABEL]: orphan.labels[SERVICE_UID_LABEL] ?? '' };
  for (const { id, labels } of await project.certificates.search({ label_selector: selectorOf(former) })) {
    await project.certificates.update(id, { labels: { ...labels, ...ours } });
  }
}

/** It watches no load balancer, or each change to one would wake every Service that waits. */
async function assertBelowLimit({ owner, cluster }: ServiceScope, { project, syncPeriodMs }: Owner): Promise<void> {
  const balancers = await project.loadBalancers.read(NO_WATCH, clusterTerms(cluster));
  if (balancers.filter((balancer) => isOfServices(cluster, balancer)).length < loadBalancerLimitOf(cluster)) return;
  owner.watch(roomOf(owner).source);
  throw tooManyLoadBalancers(cluster, syncPeriodMs);
}

export function createLoadBalancer(
  scope: ServiceScope,
  writer: Owner,
  request: ServiceRequest,
  network?: Network,
): Promise<LoadBalancer> {
  const { loadBalancers } = writer.project;
  const { annotations, service } = request;
  const { location, type, 'algorithm-type': algorithm = 'round_robin' } = annotations;
  // A create cannot name the private address, so such a load balancer is attached afterwards.
  const isPlaced = annotations['private-ipv4'] ?? annotations['private-subnet-ip-range'];
  const body = {
    load_balancer_type: type || 'lb11',
    algorithm: { type: algorithm },
    ...(location ? { location } : { network_zone: annotations['network-zone'] }),
    ...(network && !isPlaced && { network: network.id, public_interface: isToBePublic(annotations) }),
  };
  const labels = nameLabelOf(service);
  return withLoadBalancerLock(scope.cluster, async () => {
    await assertBelowLimit(scope, writer);
    return create(writer, SERVICE_LOAD_BALANCER, {
      name: nameFor(request),
      labels,
      // A Service that has come back from a backup has its name, and a new UID.
      duplicates: [{ [SERVICE_UID_LABEL]: service.metadata.uid }, { ...serviceLabels(scope.cluster), ...labels }],
      remedy: ['HCloudChangeRefused', CREATE_REMEDY],
      send: (identity) => loadBalancers.create({ ...identity, ...body }),
    });
  });
}
