import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { addressesOf, networkIDOf } from '../nodes/cloud-servers.ts';
import type { AddressFacts } from './policy.ts';
import { type LabelledRange, rangesOf } from './ranges.ts';

/** Private addresses count in the cluster's own network alone: another may give them to another server. */
export function cloudAddresses(label: string, server: Server, cluster: HetznerCluster): LabelledRange[] {
  const { ipv4, ipv6Subnet, privateIP, aliasIPs } = addressesOf(server, networkIDOf(cluster));
  return rangesOf(label, ipv4, ipv6Subnet, privateIP, ...aliasIPs);
}

export function cloudAddressFacts(server: Server | undefined, cluster: HetznerCluster): AddressFacts {
  if (!server) return { trusted: [], gap: "The Cloud API does not list the machine's server" };
  const isNetworkAwaited = cluster.spec.hcloudNetwork?.enabled && networkIDOf(cluster) === undefined;
  return {
    trusted: cloudAddresses(`the Cloud API lists it for server ${server.id}`, server, cluster),
    gap: isNetworkAwaited ? "The cluster's network is not known yet" : undefined,
  };
}
