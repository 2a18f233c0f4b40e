import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { hostsByAddress } from '../../domain/addresses/pool-reader.ts';
import { vSwitchIDOf } from '../../domain/addresses/vswitch.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { claimantsOf, consumerIn } from '../../domain/hosts/claims.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { BaseScope, Scope } from '../../operator/scope.ts';

/** Whether a machine of this cluster has the host with this address. Undefined if no host is known to have it. */
export function holderOf(
  scope: BaseScope<HetznerCluster>,
  address: string | undefined,
): 'ours' | 'not ours' | undefined {
  const cluster = scope.object;
  // Another vSwitch may use the same private addresses.
  const hosts = scope.listAll(
    HetznerBareMetalHost,
    hostsByAddress(address),
    ({ spec: { status } }) =>
      status?.ipv4 === address || (status?.vSwitch !== undefined && status.vSwitch.id === vSwitchIDOf(cluster)),
  );
  if (hosts.length === 0) return undefined;
  if (hosts.some((host) => consumerIn(cluster, host))) return 'ours';
  const isOurs = claimantsOf(scope, hosts).some(
    (machine) =>
      machine.metadata.namespace === cluster.metadata.namespace && clusterNameOf(machine) === clusterNameOf(cluster),
  );
  return isOurs ? 'ours' : 'not ours';
}

/** A balancer whose Service has stalled or vanished is no longer planned, and must not lead to a host's next user. */
export async function removeForeignTargets(
  scope: Scope<HetznerCluster>,
  project: CloudProject,
  balancers: LoadBalancer[],
): Promise<void> {
  for (const { id, targets } of balancers) {
    for (const target of targets.filter(({ ip }) => ip && holderOf(scope, ip.ip) === 'not ours')) {
      await scope.beforeOutsideWrite();
      await project.loadBalancers.removeTarget(id, target);
      scope.event(
        'DeletedIPTargetOfLoadBalancer',
        `Removed ${target.ip?.ip} from balancer ${id}: its host has left the cluster`,
      );
    }
  }
}
