import { isDeepStrictEqual } from 'node:util';
import { ANNOTATION_PREFIX, KubeService } from '../../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../../domain/ownership/labels.ts';
import type { CloudSimulator } from '../../../harness/cloud/cloud.ts';
import type { SimulatedLoadBalancer } from '../../../harness/cloud/model.ts';
import type { Kube } from '../../../harness/kubernetes/kube.ts';
import { NodeObject } from '../../../harness/kubernetes/kubelet.ts';

// What a provider has made of Services and Nodes, in a form that can be compared.

/** Values by their paths, such as `plain.services.80.proxyprotocol`. */
export type State = Map<string, unknown>;

export function flatten(value: unknown, path: string): [string, unknown][] {
  const isLeaf = !value || typeof value !== 'object' || (Array.isArray(value) && typeof value[0] !== 'object');
  if (isLeaf) return [[path, value]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, `${path}.${key}`));
}

export function loadBalancerOf(cloud: CloudSimulator, { metadata }: KubeService): SimulatedLoadBalancer | undefined {
  const name = metadata.annotations?.[`${ANNOTATION_PREFIX}name`];
  return cloud.loadBalancers.list.find((each) => each.labels[SERVICE_UID_LABEL] === metadata.uid || each.name === name);
}

function targetsOf({ targets }: SimulatedLoadBalancer): string[] {
  return targets
    .map(({ server, ip, use_private_ip }) => ip?.ip ?? `${server?.id} ${use_private_ip ? 'private' : 'public'}`)
    .sort();
}

/** All but the labels. */
function describe(cloud: CloudSimulator, service: KubeService): object {
  const balancer = loadBalancerOf(cloud, service);
  if (!balancer) return { status: service.status?.loadBalancer };
  const { id, name, load_balancer_type, location, algorithm, public_net, private_net, protection } = balancer;
  const certificateOf = (certificateID: number): string => {
    const certificate = cloud.certificates.find(certificateID);
    return `${certificate.name} ${certificate.type} ${certificate.domain_names.toSorted().join()}`;
  };
  const services = balancer.services.map(({ http, ...rest }) => [
    rest.listen_port,
    { ...rest, http: http && { ...http, certificates: http.certificates?.map(certificateOf).sort() } },
  ]);
  return {
    id,
    name,
    algorithm,
    public_net,
    private_net,
    protection,
    type: load_balancer_type.name,
    location: location.name,
    services: Object.fromEntries(services),
    targets: targetsOf(balancer),
    status: service.status?.loadBalancer,
  };
}

/** Puts a word in place of each value that no two load balancers share. */
function anonymous(cloud: CloudSimulator, service: KubeService): object {
  const { metadata, spec } = service;
  const balancer = loadBalancerOf(cloud, service);
  const words = new Map<unknown, string>([
    [balancer?.id, 'its ID'],
    [balancer?.public_net.ipv4.ip, 'its IPv4 address'],
    [balancer?.public_net.ipv6.ip, 'its IPv6 address'],
    [
      balancer?.private_net[0]?.ip,
      metadata.annotations?.[`${ANNOTATION_PREFIX}private-ipv4`] === balancer?.private_net[0]?.ip
        ? 'the address that it asks for'
        : 'its private address',
    ],
    [`a${metadata.uid.replaceAll('-', '')}`.slice(0, 32), 'the default name'],
    [metadata.annotations?.[`${ANNOTATION_PREFIX}name`], 'the name that it asks for'],
    [spec.healthCheckNodePort, 'healthCheckNodePort'],
    ...(spec.ports ?? []).map(({ port, nodePort }): [unknown, string] => [nodePort, `the node port of ${port}`]),
  ]);
  words.delete(undefined);
  const text = JSON.stringify(describe(cloud, service), (_key, value) => words.get(value) ?? value);
  const certificateName = metadata.annotations?.[`${ANNOTATION_PREFIX}http-managed-certificate-name`] || metadata.uid;
  return JSON.parse(text.replaceAll(certificateName, 'its own'));
}

/** The Services of one namespace, as they are. */
export async function servicesIn(kube: Kube, cloud: CloudSimulator): Promise<State> {
  return new Map((await kube.list(KubeService)).flatMap((each) => flatten(describe(cloud, each), each.metadata.name)));
}

/** The same, such that two namespaces can be compared. */
export async function anonymousServicesIn(kube: Kube, cloud: CloudSimulator): Promise<State> {
  return new Map((await kube.list(KubeService)).flatMap((each) => flatten(anonymous(cloud, each), each.metadata.name)));
}

export async function nodesIn(kube: Kube): Promise<State> {
  const nodes = await kube.list(NodeObject);
  return new Map(
    nodes.flatMap(({ metadata: { name, labels }, spec, status }) =>
      flatten({ labels, spec, addresses: status?.addresses }, `node/${name}`),
    ),
  );
}

/** What a provider has given a Node, such that two of one kind can be compared. */
export async function labelsAndAddressTypesOf(kube: Kube, name: string): Promise<State> {
  const { metadata, spec, status } = await kube.get(NodeObject, name);
  const labels = Object.entries(metadata.labels ?? {}).filter(([key]) => !key.includes('exclude-from'));
  const types = status?.addresses?.map(({ type }) => type);
  return new Map([...labels, ['taints', spec?.taints], ['address types', types]] as [string, unknown][]);
}

export function differences(before: State, after: State): string[] {
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => !isDeepStrictEqual(before.get(path), after.get(path)))
    .map((path) => `${path}: ${JSON.stringify(before.get(path))} -> ${JSON.stringify(after.get(path))}`);
}
