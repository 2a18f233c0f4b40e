import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { addressesOf, networkIDOf } from '../shared/cloud-servers.ts';
import { type Block, blocks } from './blocks.ts';
import type { Testimony } from './policy.ts';

/** Private addresses count in the cluster's own network alone: another may give them to another server. */
export function cloudAddresses(label: string, server: Server, cluster: HetznerCluster): Block[] {
  const { ipv4, ipv6Subnet, privateIP, aliasIPs } = addressesOf(server, networkIDOf(cluster));
  return blocks(label, ipv4, ipv6Subnet, privateIP, ...aliasIPs);
}

export function cloudTestimony(server: Server | undefined, cluster: HetznerCluster): Testimony {
  if (!server) return { grants: [], gap: "The Cloud API does not list the machine's server" };
  const isNetworkAwaited = cluster.spec.hcloudNetwork?.enabled && networkIDOf(cluster) === undefined;
  return {
    grants: cloudAddresses(`the Cloud API lists it for server ${server.id}`, server, cluster),
    gap: isNetworkAwaited ? "The cluster's network is not known yet" : undefined,
  };
}
