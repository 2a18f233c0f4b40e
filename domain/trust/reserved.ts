import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { withIPv4 } from '../../hetzner/cloud/servers.ts';
import { ALL_ENTRIES } from '../../hetzner/inventory.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { familyOf, firstHostOf } from '../addresses/ip.ts';
import { hostsByAddress } from '../addresses/pool-reader.ts';
import { byVSwitch, vSwitchIDOf } from '../addresses/vswitch.ts';
import { clusterNameOf, inClusterOf } from '../clusters/owners.ts';
import { byFailoverIP } from '../failover/rights.ts';
import { hostOf } from '../hosts/claims.ts';
import { networkIDOf, serverIDOf } from '../nodes/cloud-servers.ts';
import { nodesNamed } from '../nodes/lookup.ts';
import { extraRangeWith, type LabelledRange, rangesOf } from './policy.ts';
import type { RequestedName } from './request.ts';
import { addressObjectsOf, cloudAddresses, readVSwitch, robotAddresses, type Sources } from './sources.ts';

// What `csrApproval.extraIPRanges` and `extraDNSSuffixes` never cover. A node's own addresses are among it, so those
// are looked at first.

const ANOTHER_MACHINE = "another machine's address";
const GATEWAY = 'a gateway';
/** kubeadm's and Talos's, for a Cluster that names none. */
const DEFAULT_SERVICE_RANGE = '10.96.0.0/12';

function valuesOf(requested: RequestedName[], type: string): string[] {
  return [...new Set(requested.filter((name) => name.type === type).map(({ value }) => value.toLowerCase()))];
}

function clusterIn({ reader, hetznerCluster }: Sources): Cluster | undefined {
  return reader.get(Cluster, clusterNameOf(hetznerCluster) ?? '');
}

/** The names and addresses at which the API server is reached. */
function endpointsIn(sources: Sources): string[] {
  const { spec, status } = sources.hetznerCluster;
  const { ipv4, ipv6, internalIP } = status?.controlPlaneLoadBalancer ?? {};
  return [spec.controlPlaneEndpoint?.host, clusterIn(sources)?.spec?.controlPlaneEndpoint?.host, ipv4, ipv6, internalIP]
    .filter((host) => host !== undefined)
    .map((host) => host.toLowerCase().replaceAll(/[\s[\]]|\.$/g, ''));
}

export function reservedNames(sources: Sources, requested: RequestedName[]): string[] {
  const { reader, hetznerCluster } = sources;
  if (!hetznerCluster.spec.csrApproval?.extraDNSSuffixes?.length) return [];
  const isNode = (name: string): boolean => nodesNamed(reader, hetznerCluster, name).length > 0;
  return [...endpointsIn(sources), ...valuesOf(requested, 'DNS').filter(isNode)];
}

/**
 * Robot lists a failover address for the server that it was ordered for, which may be a node of any cluster in the
 * namespace.
 */
export function failoverIPsAmong({ reader }: Sources, requested: RequestedName[]): string[] {
  return valuesOf(requested, 'IP').filter((address) => reader.list(HetznerCluster, byFailoverIP(address)).length > 0);
}

export async function reservedAddresses(sources: Sources, requested: RequestedName[]): Promise<LabelledRange[]> {
  const rules = sources.hetznerCluster.spec.csrApproval;
  const addresses = valuesOf(requested, 'IP').filter((address) => extraRangeWith(address, rules));
  if (addresses.length === 0) return [];
  const atHetzner = await Promise.all([reservedAtRobot(sources), reservedInCloud(sources, addresses)]);
  return [...reservedByObjects(sources, addresses), ...atHetzner.flat()];
}

function reservedByObjects(sources: Sources, addresses: string[]): LabelledRange[] {
  const { reader, hetznerCluster } = sources;
  const { ipRange, onLinkRange } = hetznerCluster.spec.vSwitch ?? {};
  const ranges = reader.listAll(HetznerIPRange, byVSwitch(vSwitchIDOf(hetznerCluster))).map(({ spec }) => spec.cidr);
  const services = clusterIn(sources)?.spec?.clusterNetwork?.services?.cidrBlocks ?? [];
  const isHeld = (address: string): boolean =>
    [...addressObjectsOf(sources, address), ...reader.list(HetznerBareMetalHost, hostsByAddress(address))].length > 0;
  return [
    ...rangesOf("the cluster's endpoint", ...endpointsIn(sources)),
    ...rangesOf('a Service address', ...(services.length > 0 ? services : [DEFAULT_SERVICE_RANGE])),
    ...rangesOf(GATEWAY, ...[ipRange, onLinkRange, ...ranges].map((range) => range && firstHostOf(range))),
    ...rangesOf(ANOTHER_MACHINE, ...addresses.filter(isHeld)),
  ];
}

async function reservedAtRobot(sources: Sources): Promise<LabelledRange[]> {
  const { robot, reader, hetznerCluster, freshness } = sources;
  const machines = reader.list(HetznerBareMetalMachine, inClusterOf(hetznerCluster));
  if (!hetznerCluster.spec.vSwitch && !machines.some((machine) => hostOf(reader, machine))) return [];
  const servers = await (await robot()).servers.read(reader, ALL_ENTRIES, freshness);
  const vSwitch = await readVSwitch(sources);
  const subnets = vSwitch ? [...vSwitch.subnet, ...vSwitch.cloud_network] : [];
  return [
    ...rangesOf(GATEWAY, ...subnets.map(({ gateway }) => gateway)),
    ...servers.flatMap((server) => robotAddresses(ANOTHER_MACHINE, server)),
  ];
}

async function reservedInCloud(sources: Sources, addresses: string[]): Promise<LabelledRange[]> {
  const { cloud, reader, hetznerCluster: cluster, freshness } = sources;
  const machines = reader.list(HCloudMachine, inClusterOf(cluster));
  if (!cluster.spec.hcloudNetwork?.enabled && machines.length === 0) return [];
  const [{ servers, networks }, networkID] = [await cloud(), networkIDOf(cluster)];
  // A server has a whole /64, so no index finds it by an IPv6 address.
  const terms = addresses.flatMap((address) => (familyOf(address) === 4 ? withIPv4(address) : ALL_ENTRIES));
  const listed = await servers.read(reader, terms, freshness);
  // A node can trigger this as often as it likes, so servers that are listed or known to be gone are not read again.
  const unlisted = machines
    .flatMap((machine) => serverIDOf(machine) ?? [])
    .filter((id) => !servers.has(id) && !servers.isKnownGone(id));
  const holders = await servers.complete(listed, unlisted);
  const network = networkID ? await networks.get(reader, networkID, freshness) : undefined;
  if (cluster.spec.hcloudNetwork?.enabled && !network) {
    throw new Waiting('WaitingForNetwork', "The cluster's network is not known yet");
  }
  const gateways = network ? [firstHostOf(network.ip_range), ...network.subnets.map(({ gateway }) => gateway)] : [];
  return [
    ...rangesOf(GATEWAY, ...gateways),
    ...holders.flatMap((server) => cloudAddresses(ANOTHER_MACHINE, server, cluster)),
  ];
}
