import { isDeepStrictEqual } from 'node:util';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { contains } from '../../domain/addresses/ip.ts';
import { type Annotations, annotationInvalid } from '../../domain/balancers/annotations.ts';
import { hostInUse, isEndpoint } from '../../domain/balancers/endpoint.ts';
import { ANNOTATION_PREFIX, KubeService } from '../../domain/balancers/kubernetes-service.ts';
import { isToBePublic } from '../../domain/balancers/service-plan.ts';
import { withBalancerLock } from '../../domain/balancers/service-removal.ts';
import { networkIDOf, serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { type CloudWriter, perform } from '../../domain/ownership/converge.ts';
import {
  BORROWED_LABEL,
  claimOf,
  clusterTerms,
  hasOthersLabels,
  isOfServices,
  SERVICE_UID_LABEL,
  selectorOf,
} from '../../domain/ownership/labels.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { ALL_NAMESPACES, defineIndex } from '../../operator/indexes.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import { holderOf } from './foreign-targets.ts';
import { clusterLimitsOf, type ServiceScope } from './service-scope.ts';

// Which balancer is a Service's. A tenant writes the annotations, so a name alone never reaches one.

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const UNFINISHED_POLL_MS = 5000;

const byUID = defineIndex<KubeService>(({ metadata }) => metadata.uid);

/** Whether no Service has the UID that this balancer is labelled with. */
export function isOrphan(scope: BaseScope, workload: WorkloadCluster, { labels }: LoadBalancer): boolean {
  const lookup = byUID(labels[SERVICE_UID_LABEL]);
  const index = workload.liveCache(scope, KubeService).index(lookup);
  scope.watch((wake) => index.onChange(ALL_NAMESPACES, lookup.key, (before, after) => (before && after) || wake()));
  return index.list(ALL_NAMESPACES, lookup.key).length === 0;
}

/** Kubernetes' own default, so Hetzner refuses a second one whichever controller asks. */
function nameFor({ service }: ServiceScope, annotations: Annotations): string {
  return annotations.name ?? `a${service.metadata.uid.replaceAll('-', '')}`.slice(0, 32);
}

function isUnclaimed(cluster: HetznerCluster, balancer: LoadBalancer): boolean {
  const isEndpoints =
    isEndpoint(cluster, balancer) || balancer.name === cluster.spec.controlPlaneLoadBalancer?.name?.trim();
  return claimOf(cluster, balancer) === 'foreign' && !hasOthersLabels(cluster, balancer) && !isEndpoints;
}

/** Whoever runs the workload cluster's API server can choose a UID, so the balancer must not serve another's servers. */
function isInherited({ owner, cluster, service }: ServiceScope, balancer: LoadBalancer): boolean {
  if (balancer.labels[SERVICE_UID_LABEL] !== service.metadata.uid || !isUnclaimed(cluster, balancer)) return false;
  const { targets, private_net } = balancer;
  const [network, ourNetwork] = [private_net[0]?.network, networkIDOf(cluster)];
  if (network && ourNetwork && network !== ourNetwork) return false;
  const members = serverIDsOfMembers(owner);
  const isOurs = ({ server, ip }: Target): boolean =>
    server ? members.includes(server.id) : holderOf(owner, ip?.ip) === 'ours';
  if (targets.some(isOurs)) return true;
  // In our own network, an address may be one that a node has set up for itself.
  return network
    ? network === ourNetwork && targets.every(({ ip }) => ip && !holderOf(owner, ip.ip))
    : targets.length === 0;
}

/** The Service's balancer, as far as the inventory knows. One from Hetzner's cloud controller is adopted. */
export async function findBalancer(
  scope: ServiceScope,
  writer: CloudWriter,
  annotations: Annotations,
): Promise<LoadBalancer | undefined> {
  const { owner, cluster, service } = scope;
  const { loadBalancers } = writer.project;
  if (!UUID.test(service.metadata.uid))
    throw new Stalled('NotAllowed', "The Service's UID is no UUID: create it again");
  const name = nameFor(scope, annotations);
  const listed = (await loadBalancers.read(owner, [scope.term, withName(name)])).sort((a, b) => a.id - b.id);
  const labelled = listed.filter(({ labels }) => labels[SERVICE_UID_LABEL] === service.metadata.uid);
  const [ours, namesake] = [
    labelled.find((each) => isOfServices(cluster, each)),
    listed.find((each) => each.name === name),
  ];
  const nameTaken = new Stalled(
    'NotAllowed',
    `Another balancer has the name in ${ANNOTATION_PREFIX}name: choose another, or have it listed in cloudProvider.allowedLoadBalancers`,
  );
  if (ours) {
    if (annotations.name && namesake && namesake !== ours) throw nameTaken;
    if (ours.public_net.enabled && !ours.public_net.ipv4.ip)
      await loadBalancers.get(owner, ours.id, { pollMs: UNFINISHED_POLL_MS });
    return ours;
  }
  const inherited = labelled.find((each) => isInherited(scope, each));
  if (inherited) return adopt(scope, writer, inherited);
  if (labelled[0]) {
    const cause = `Balancer ${labelled[0].id} has this Service's UID, but is the API server's or serves another cluster`;
    throw new Stalled('NotAllowed', `${cause}: have its label ${SERVICE_UID_LABEL} removed`);
  }
  if (!namesake) return undefined;
  if (isOfServices(cluster, namesake) && isOrphan(owner, scope.workload, namesake))
    return adopt(scope, writer, namesake);
  if (!isAllowed(cluster, namesake) || !isUnclaimed(cluster, namesake)) throw nameTaken;
  return withBalancerLock(cluster, async () => {
    await assertBelowLimit(scope, writer);
    return adopt(scope, writer, namesake);
  });
}

function isAllowed({ spec }: HetznerCluster, { name }: LoadBalancer): boolean {
  return spec.cloudProvider?.allowedLoadBalancers?.some((allowed) => allowed.trim() === name) ?? false;
}

/** For a deletion, which must not go by a list. */
export async function searchInherited(
  scope: ServiceScope,
  { project }: CloudWriter,
): Promise<LoadBalancer | undefined> {
  const { uid } = scope.service.metadata;
  const found = UUID.test(uid)
    ? await project.loadBalancers.search({ label_selector: `${SERVICE_UID_LABEL}=${uid}` })
    : [];
  return found.find((balancer) => isInherited(scope, balancer));
}

/** One that the administrator has allowed by name is only borrowed, and outlives the Service. */
export async function adopt(scope: ServiceScope, writer: CloudWriter, listed: LoadBalancer): Promise<LoadBalancer> {
  const { loadBalancers } = writer.project;
  const apply = async (): Promise<LoadBalancer> => {
    await scope.recordOnCluster(writer.project);
    // The write replaces all labels, and another Service may have been quicker.
    const current = await loadBalancers.reread(listed.id);
    if (!isDeepStrictEqual(current?.labels, listed.labels)) {
      throw new Waiting('WaitingForHetzner', `Balancer ${listed.id} has changed; looking again`, 0);
    }
    const isOwnOrphan = isOfServices(scope.cluster, listed);
    if (isOwnOrphan) await inheritCertificates(scope, writer, listed);
    const borrowed = !isOwnOrphan && isAllowed(scope.cluster, listed) && { [BORROWED_LABEL]: 'true' };
    return loadBalancers.update(listed.id, { labels: { ...listed.labels, ...scope.labels, ...borrowed } });
  };
  return perform(writer, {
    reason: 'LoadBalancerAdopted',
    what: `put the Service's labels on balancer ${listed.id}`,
    apply,
  });
}

/** The managed certificate of an orphan goes with it, or nothing would ever delete that. */
async function inheritCertificates(scope: ServiceScope, { project }: CloudWriter, orphan: LoadBalancer): Promise<void> {
  const former = { ...scope.labels, [SERVICE_UID_LABEL]: orphan.labels[SERVICE_UID_LABEL] ?? '' };
  for (const { id, labels } of await project.certificates.search({ label_selector: selectorOf(former) })) {
    await project.certificates.update(id, { labels: { ...labels, ...scope.labels } });
  }
}

/** It watches no balancer, or each change to one would wake every Service that waits. */
export async function assertBelowLimit(
  { owner, cluster }: ServiceScope,
  { project, syncPeriodMs }: CloudWriter,
): Promise<void> {
  const limit = cluster.spec.cloudProvider?.maxLoadBalancers ?? 0;
  const balancers = await project.loadBalancers.read(NO_WATCH, clusterTerms(cluster));
  if (balancers.filter((balancer) => isOfServices(cluster, balancer)).length < limit) return;
  owner.watch(clusterLimitsOf(owner).room.source);
  const cure = 'delete another Service, or have cloudProvider.maxLoadBalancers raised';
  throw new Stalled('TooManyLoadBalancers', `The cluster may have ${limit} balancers: ${cure}`, syncPeriodMs);
}

/** The cluster's network, if it has one. Throws if the annotations need one, or ask for a place that is not ours. */
export async function networkFor(
  { owner, cluster }: ServiceScope,
  { project }: CloudWriter,
  annotations: Annotations,
  balancer?: LoadBalancer,
): Promise<Network | undefined> {
  const { hcloudNetwork, cloudProvider } = cluster.spec;
  if (!hcloudNetwork?.enabled) {
    const names = ['use-private-ip', 'disable-public-network', 'private-ipv4', 'private-subnet-ip-range'] as const;
    const needing = names.find((name) => annotations[name]);
    if (needing) throw annotationInvalid(needing, 'needs a cluster with hcloudNetwork: remove it');
    return undefined;
  }
  // Any subnet of a borrowed network may be shared with others.
  const allowed = [
    ...(hcloudNetwork.id ? [] : [hcloudNetwork.subnetCidrBlock]),
    ...(cloudProvider?.allowedPrivateRanges ?? []),
  ];
  for (const name of balancer?.private_net.length ? [] : (['private-ipv4', 'private-subnet-ip-range'] as const)) {
    const place = annotations[name];
    if (!place || (place !== hostInUse(cluster) && allowed.some((range) => contains(range, place)))) continue;
    const cure = 'choose another, or have it covered by cloudProvider.allowedPrivateRanges';
    throw new Stalled(
      'NotAllowed',
      `${place} in ${ANNOTATION_PREFIX}${name} is the endpoint, or outside the cluster's subnet: ${cure}`,
    );
  }
  const id = networkIDOf(cluster);
  const [network] = id ? await project.networks.readConfirmed(owner, [id]) : [];
  if (!network) throw new Waiting('WaitingForNetwork', "Waiting for the cluster's network");
  return network;
}

export function createBalancer(
  scope: ServiceScope,
  writer: CloudWriter,
  annotations: Annotations,
  network?: Network,
): Promise<LoadBalancer> {
  const { loadBalancers } = writer.project;
  const { location, type = 'lb11', 'algorithm-type': algorithm = 'round_robin' } = annotations;
  const zone = annotations['network-zone'];
  if (!location && !zone) throw annotationInvalid('location', 'is needed, or network-zone: set one');
  // A create cannot name the private address, so such a balancer is attached afterwards.
  const isPlaced = annotations['private-ipv4'] ?? annotations['private-subnet-ip-range'];
  const request = {
    name: nameFor(scope, annotations),
    labels: scope.labels,
    load_balancer_type: type,
    algorithm: { type: algorithm },
    ...(location ? { location } : { network_zone: zone }),
    ...(network && !isPlaced && { network: network.id, public_interface: isToBePublic(annotations) }),
  };
  const apply = async (): Promise<LoadBalancer> => {
    await scope.recordOnCluster(writer.project);
    // A list proves no absence, and an earlier request may have taken effect since.
    const [found] = await loadBalancers.search({
      label_selector: `${SERVICE_UID_LABEL}=${scope.service.metadata.uid}`,
    });
    if (found) throw new Waiting('WaitingForHetzner', `Found balancer ${found.id}; looking again`, 0);
    return loadBalancers.create(request);
  };
  return withBalancerLock(scope.cluster, async () => {
    await assertBelowLimit(scope, writer);
    return perform(writer, {
      reason: 'CreatedLoadBalancer',
      effect: 'creates',
      what: `create balancer ${request.name}`,
      apply,
    });
  });
}
