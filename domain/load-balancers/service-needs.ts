import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Certificate } from '../../hetzner/cloud/certificates.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { type Watcher, withID } from '../../hetzner/inventory.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { contains } from '../addresses/ip.ts';
import { networkIDOf } from '../nodes/cloud-servers.ts';
import { annotationInvalid } from './annotations.ts';
import { hostInUse } from './endpoint.ts';
import { ANNOTATION_PREFIX } from './kubernetes-service.ts';
import type { ServiceRequest } from './service-request.ts';

// The network and the certificates that a Service's load balancer needs, if the Service may have them.

/**
 * A part that is unavailable holds the reason instead. That is not thrown, since the targets must still follow the
 * nodes.
 */
export interface Needs {
  /** Undefined if the cluster has none. */
  network: Network | NotReady | undefined;
  /** An empty list keeps the certificates that the load balancer has. */
  certificates: number[] | NotReady;
}

export interface Lookup {
  watcher: Watcher;
  project: CloudProject;
  cluster: HetznerCluster;
  /** The reason for an error, if it has one. */
  explain: (error: unknown) => NotReady | undefined;
}

export const NEEDING_NETWORK = [
  'use-private-ip',
  'disable-public-network',
  'private-ipv4',
  'private-subnet-ip-range',
] as const;

export function wantsManagedCertificate({ annotations, problem }: ServiceRequest): boolean {
  return !problem && annotations.protocol === 'https' && annotations['certificate-type'] === 'managed';
}

/** It only reads, so it leaves a managed certificate to the caller. */
export async function needsOf(lookup: Lookup, request: ServiceRequest, balancer?: LoadBalancer): Promise<Needs> {
  const reasonFor = (error: unknown): NotReady | Promise<never> => lookup.explain(error) ?? Promise.reject(error);
  return {
    network: await networkFor(lookup, request, balancer).catch(reasonFor),
    certificates: request.problem ?? (await uploadedCertificates(lookup, request, balancer).catch(reasonFor)),
  };
}

/** Throws if the annotations need a network and there is none, or ask for a place that is not ours. */
async function networkFor(
  { watcher, project, cluster }: Lookup,
  { annotations, own }: ServiceRequest,
  balancer?: LoadBalancer,
): Promise<Network | undefined> {
  const { hcloudNetwork, cloudProvider } = cluster.spec;
  if (!hcloudNetwork?.enabled) {
    const needing = NEEDING_NETWORK.find((name) => annotations[name]);
    const where = needing && own[needing] ? 'the Service' : "the cluster's spec.cloudProvider.loadBalancerDefaults";
    if (needing) throw annotationInvalid(needing, `needs a cluster with hcloudNetwork: remove it from ${where}`);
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
    const remedy = 'choose another, or have it covered by cloudProvider.allowedPrivateRanges';
    throw new Stalled(
      'NotAllowed',
      `${place} in ${ANNOTATION_PREFIX}${name} is the control plane endpoint, or is outside the cluster's subnet: ${remedy}`,
    );
  }
  const id = networkIDOf(cluster);
  const [network] = id ? await project.networks.readConfirmed(watcher, [id]) : [];
  if (!network) throw new Waiting('WaitingForNetwork', "Waiting for the cluster's network");
  return network;
}

/** The IDs that the Service names, if it may use them. */
async function uploadedCertificates(
  { watcher, project, cluster }: Lookup,
  request: ServiceRequest,
  balancer?: LoadBalancer,
): Promise<number[]> {
  const { own, annotations } = request;
  if (annotations.protocol !== 'https') return [];
  if (wantsManagedCertificate(request)) {
    if (annotations['http-managed-certificate-domains']) return [];
    throw annotationInvalid('http-managed-certificate-domains', 'is needed for a managed certificate: set it');
  }
  const names = annotations['http-certificates'];
  if (!names) {
    if (balancer?.services.some(({ protocol }) => protocol === 'https')) return [];
    throw annotationInvalid('http-certificates', 'is needed for https: set it, or certificate-type to managed');
  }
  const listed = await project.certificates.read(
    watcher,
    names.flatMap((name) => [withID(name), withName(name)]),
  );
  const allowed = cluster.spec.cloudProvider?.allowedCertificates?.map((name) => name.trim()) ?? [];
  // What its load balancer serves already was chosen while the cluster held the token itself.
  const inUse = balancer?.services.flatMap(({ http }) => http?.certificates ?? []) ?? [];
  const isAllowed = ({ id, name }: Certificate): boolean =>
    !own['http-certificates'] || allowed.includes(name) || allowed.includes(String(id)) || inUse.includes(id);
  const ids = names.map((name) => {
    const certificate = listed.find(({ id }) => String(id) === name) ?? listed.find((each) => each.name === name);
    if (certificate && isAllowed(certificate)) return certificate.id;
    // One message for both, so that a tenant cannot probe for the project's certificates.
    const remedy = `correct ${ANNOTATION_PREFIX}http-certificates, or have it listed in cloudProvider.allowedCertificates`;
    throw new Stalled('NotAllowed', `The certificate "${name}" does not exist, or is not allowed: ${remedy}`);
  });
  return [...new Set(ids)];
}
