import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { LoadBalancer, Target } from '../../hetzner/cloud/load-balancers.ts';
import type { Reader } from '../../operator/scope.ts';
import { hostsByAddress } from '../addresses/pool-reader.ts';
import { vSwitchIDOf } from '../addresses/vswitch.ts';
import { clusterNameOf, inClusterOf } from '../clusters/owners.ts';
import { claimantsOf, consumerIn } from '../hosts/claims.ts';
import { isHostStateRestored } from '../hosts/state.ts';
import { serverIDOf } from '../nodes/cloud-servers.ts';

// Which cluster the targets of a load balancer belong to.

/** What is known of the cluster. Each question may cost a watch, so it is asked only when it matters. */
export interface Membership {
  cluster: HetznerCluster;
  /** Whether a machine of the cluster has this server or address. Undefined for an address of no known host. */
  holderOf: (target: Target) => 'ours' | 'not ours' | undefined;
  /** Whether the Service that this load balancer is labelled with no longer exists. */
  isOrphan: (balancer: LoadBalancer) => boolean;
}

/** Whether a machine of this cluster has the host with this address. Undefined if no host is known to have it. */
export function holderOf(
  reader: Reader,
  cluster: HetznerCluster,
  address: string | undefined,
): 'ours' | 'not ours' | undefined {
  // Another vSwitch may use the same private addresses.
  const hosts = reader.listAll(
    HetznerBareMetalHost,
    hostsByAddress(address),
    ({ spec: { status } }) =>
      status?.ipv4 === address || (status?.vSwitch !== undefined && status.vSwitch.id === vSwitchIDOf(cluster)),
  );
  // A host may have been claimed since the backup in which it was free.
  if (hosts.every((host) => !host.spec.consumerRef && isHostStateRestored(host))) return undefined;
  if (hosts.some((host) => consumerIn(cluster, host))) return 'ours';
  const isOurs = claimantsOf(reader, hosts).some(
    (machine) =>
      machine.metadata.namespace === cluster.metadata.namespace && clusterNameOf(machine) === clusterNameOf(cluster),
  );
  return isOurs ? 'ours' : 'not ours';
}

export function membershipOf(reader: Reader, cluster: HetznerCluster, isOrphan: Membership['isOrphan']): Membership {
  let servers: (number | undefined)[] | undefined;
  return {
    cluster,
    holderOf({ server, ip }) {
      if (!server) return holderOf(reader, cluster, ip?.ip);
      servers ??= reader.list(HCloudMachine, inClusterOf(cluster)).map(serverIDOf);
      return servers.includes(server.id) ? 'ours' : 'not ours';
    },
    isOrphan,
  };
}
