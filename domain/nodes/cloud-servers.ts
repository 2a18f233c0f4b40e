import type { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { BaseScope, Reader } from '../../operator/scope.ts';
import { firstHostOf } from '../addresses/ip.ts';
import { inClusterOf } from '../clusters/owners.ts';
import { claimOf, isOurs, MACHINE_LABEL, shortened, withMachineName } from '../ownership/labels.ts';

// The way from an HCloudMachine to its server.

export function serverIDOf({ spec }: { spec: { providerID?: string } }): number | undefined {
  const digits = /^hcloud:\/\/(\d+)$/.exec(spec.providerID ?? '')?.[1];
  return digits ? Number(digits) : undefined;
}

/** The finalizer is stored before the request, under CAPH too. */
export function hasAskedForServer({ metadata }: HCloudMachine): boolean {
  return finalizersOf(HCloudMachine).some((name) => metadata.finalizers?.includes(name));
}

/** Cluster API copies the provider ID when provisioning ends, and that copy survives `clusterctl move`. */
export function hasBooted(status: HCloudMachine['status'], owner: Machine): boolean {
  return Boolean(status?.initialization?.provisioned || status?.ready || owner.spec.providerID);
}

/** Whether the labels name this machine and do not rule its cluster out. It proves nothing: see `isServerOf`. */
export function mayBeServerOf(cluster: HetznerCluster, machine: HCloudMachine, server: Server): boolean {
  return server.labels[MACHINE_LABEL] === shortened(machine.metadata.name) && claimOf(cluster, server) !== 'foreign';
}

/** A provider ID alone proves nothing, since anyone who edits the machine can write one. */
export function isServerOf(scope: Reader, cluster: HetznerCluster, machine: HCloudMachine, server: Server): boolean {
  const id = serverIDOf(machine);
  if (!mayBeServerOf(cluster, machine, server) || (id !== undefined && id !== server.id)) return false;
  return isOurs(scope, cluster, server, id !== undefined);
}

/** The machine's server, from the inventory. Undefined does not prove that there is none. */
export async function findServer(
  scope: Reader,
  project: CloudProject,
  cluster: HetznerCluster,
  machine: HCloudMachine,
  freshness?: Freshness,
): Promise<Server | undefined> {
  const candidates = await project.servers.read(scope, [withMachineName(machine.metadata.name)], freshness);
  return candidates.find((server) => isServerOf(scope, cluster, machine, server));
}

interface ServerAddresses {
  ipv4?: string;
  /** The server's /64, and the address in it that Hetzner's images configure. */
  ipv6Subnet?: string;
  ipv6?: string;
  /** In the given network alone: another may give the same address to another server. */
  privateIP?: string;
  aliasIPs: string[];
}

export function addressesOf({ public_net, private_net }: Server, networkID?: number): ServerAddresses {
  const ipv6Subnet = public_net.ipv6?.ip;
  const ipv6 = ipv6Subnet && firstHostOf(ipv6Subnet);
  const attachment = private_net.find(({ network }) => network === networkID);
  return {
    ipv4: public_net.ipv4?.ip,
    ipv6Subnet,
    ipv6,
    privateIP: attachment?.ip,
    aliasIPs: attachment?.alias_ips ?? [],
  };
}

/** Undefined if the cluster has no network, or has not reported it yet. */
export function networkIDOf({ spec, status }: HetznerCluster): number | undefined {
  return spec.hcloudNetwork?.enabled ? (spec.hcloudNetwork.id ?? status?.networkStatus?.id) : undefined;
}

/** Every cloud machine wakes the reader, so a reconcile over a healthy cluster does not call it. */
export function serverIDsOfMembers(scope: BaseScope): number[] {
  return scope.list(HCloudMachine, inClusterOf(scope.object)).flatMap((machine) => serverIDOf(machine) ?? []);
}
