import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { holderOf } from '../../domain/load-balancers/membership.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Scope } from '../../operator/scope.ts';

/**
 * Removes IP targets whose hosts have left the cluster. Nothing else updates a load balancer whose Service has vanished
 * or is out of reach, and it must not send traffic to a host's next user.
 */
export async function removeForeignTargets(
  scope: Scope<HetznerCluster>,
  project: CloudProject,
  balancers: LoadBalancer[],
): Promise<void> {
  for (const { id, targets } of balancers) {
    for (const target of targets.filter(({ ip }) => ip && holderOf(scope, scope.object, ip.ip) === 'not ours')) {
      await scope.beforeOutsideWrite();
      await project.loadBalancers.removeTarget(id, target);
      scope.event(
        'DeletedIPTargetOfLoadBalancer',
        `Removed ${target.ip?.ip} from load balancer ${id}: its host has left the cluster`,
      );
    }
  }
}
