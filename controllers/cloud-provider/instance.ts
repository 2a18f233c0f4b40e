import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isProjectOf, seesServerOf } from '../../domain/accounts/same-project.ts';
import { canonical } from '../../domain/addresses/ip.ts';
import { asLabelValue } from '../../domain/hosts/labels.ts';
import { locationOf } from '../../domain/hosts/listing.ts';
import { ipv6AddressesOf } from '../../domain/hosts/public-addresses.ts';
import { hostStateOf } from '../../domain/hosts/state.ts';
import { addressesOf, findServer, networkIDOf, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import type { ClusterNode } from '../../domain/nodes/lookup.ts';
import { providerIDOf } from '../../domain/nodes/names.ts';
import type { NodeAddress } from '../../domain/nodes/node.ts';
import type { Sources } from '../../domain/trust/sources.ts';
import { Waiting } from '../../operator/outcomes.ts';

/** What Hetzner says of a node's server, in the terms of a Node. */
export interface Instance {
  providerID: string;
  labels: Record<string, string>;
  /** Not yet verified: `trustedAddresses` checks each of them. */
  addresses: NodeAddress[];
  /** Undefined if only a request could tell. */
  isOff?: boolean;
}

/** The Cloud API no longer names data centres, and Hetzner's cloud controller keeps these as zones. */
const ZONES: Record<string, string> = {
  fsn1: 'fsn1-dc14',
  nbg1: 'nbg1-dc3',
  hel1: 'hel1-dc2',
  ash: 'ash-dc1',
  hil: 'hil-dc1',
  sin: 'sin-dc1',
};

/** Undefined if the listing lacks the server, which proves nothing. */
export function findInstance(sources: Sources, node: ClusterNode): Promise<Instance | undefined> {
  return node.host ? dedicatedInstance(sources, node.machine, node.host) : cloudInstance(sources, node.machine);
}

async function cloudInstance(
  { cloud, reader, hetznerCluster: cluster }: Sources,
  machine: HCloudMachine,
): Promise<Instance | undefined> {
  const server = await findServer(reader, await cloud(), cluster, machine);
  if (!server) return undefined;
  const { ipv4, ipv6, privateIP } = addressesOf(server, networkIDOf(cluster));
  if (cluster.spec.hcloudNetwork?.enabled && !privateIP) {
    throw new Waiting('NodeNotInitialized', `Server ${server.id} is not in the cluster's network yet`);
  }
  const location = server.location.name;
  return {
    providerID: `hcloud://${server.id}`,
    labels: labelsFor('cloud', server.server_type.name, location, ZONES[location] ?? location),
    addresses: addressesFor(cluster, { ipv4, ipv6, privateIP }),
    isOff: server.status === 'off',
  };
}

async function dedicatedInstance(
  { robot, reader, hetznerCluster: cluster }: Sources,
  machine: HetznerBareMetalMachine,
  host: HetznerBareMetalHost,
): Promise<Instance | undefined> {
  const server = await (await robot()).servers.get(reader, host.spec.serverID);
  if (!server) return undefined;
  const hostState = hostStateOf(host);
  const [ipv6] = ipv6AddressesOf(hostState);
  return {
    providerID: providerIDOf(machine, cluster, host.spec.serverID),
    labels: labelsFor('robot', server.product, locationOf(server), server.dc.toLowerCase()),
    addresses: addressesFor(cluster, { ipv4: server.server_ip ?? undefined, ipv6, privateIP: hostState.vSwitch?.ip }),
  };
}

function labelsFor(providedBy: string, type: string, region: string, zone: string): Record<string, string> {
  const labels = Object.entries({
    'instance.hetzner.cloud/provided-by': providedBy,
    'node.kubernetes.io/instance-type': type,
    'topology.kubernetes.io/region': region,
    'topology.kubernetes.io/zone': zone,
    // Kubernetes' own cloud node controller still sets these.
    'beta.kubernetes.io/instance-type': type,
    'failure-domain.beta.kubernetes.io/region': region,
    'failure-domain.beta.kubernetes.io/zone': zone,
  });
  return Object.fromEntries(labels.map(([key, text]) => [key, asLabelValue(text)]).filter(([, value]) => value));
}

function addressesFor(
  { spec }: HetznerCluster,
  { ipv4, ipv6, privateIP }: Partial<Record<'ipv4' | 'ipv6' | 'privateIP', string>>,
): NodeAddress[] {
  const family = spec.cloudProvider?.addressFamily ?? 'ipv4';
  const wanted = { ipv4: [ipv4], ipv6: [ipv6], dualstack: [ipv4, ipv6] }[family];
  // A Node must not be left with no address at all.
  const external = privateIP || wanted.some(Boolean) ? wanted : [ipv4, ipv6];
  const typed = (type: string, addresses: (string | undefined)[]): NodeAddress[] =>
    addresses.flatMap((address) => (address ? { type, address: canonical(address) } : []));
  return [...typed('ExternalIP', external), ...typed('InternalIP', [privateIP])];
}

/** Only a direct read counts, under credentials that have seen the server. */
export async function isConfirmedGone(
  { cloud, robot, hetznerCluster }: Sources,
  { machine, host }: ClusterNode,
): Promise<boolean> {
  if (host) {
    const { client, loginDigest } = await robot();
    return hostStateOf(host).robotLoginDigest === loginDigest && !(await client.getServer(host.spec.serverID));
  }
  const [project, id] = [await cloud(), serverIDOf(machine)];
  const isRightProject = await isProjectOf(project, hetznerCluster, machine);
  return id !== undefined && isRightProject && !(await project.servers.reread(id));
}

/** The same for a server that no machine names. Only the cluster's other servers can show that this is its project. */
export async function isUnknownServerGone({ cloud, hetznerCluster }: Sources, id: number): Promise<boolean> {
  const project = await cloud();
  return (await seesServerOf(project, hetznerCluster)) && !(await project.servers.reread(id));
}
