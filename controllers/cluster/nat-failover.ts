import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { gatewaySpecOf } from '../../domain/nat/spec.ts';
import { networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import { isInLedger } from '../../domain/ownership/ledger.ts';
import { failOver } from '../../domain/resources/nat-gateway-route.ts';
import type { Services } from '../../domain/services.ts';
import type { Controller } from '../../operator/controller.ts';
import { type ClusterScope, openCloud } from './context.ts';
import { DEPENDANT_KINDS, dependantsInTheWay } from './dependants.ts';

/**
 * Moves the default route off a dead NAT gateway. The cluster's controller does that too, and reports on it, but may be
 * waiting for Robot or a load balancer for minutes.
 */
export function natFailoverController(services: Services): Controller<HetznerCluster> {
  async function reconcile(scope: ClusterScope): Promise<void> {
    const cluster = scope.object;
    const networkID = networkIDOf(cluster);
    if (!gatewaySpecOf(cluster) || !networkID || !isInLedger(cluster, 'default-route')) return;
    try {
      await failOver(await openCloud(scope, services), networkID);
    } catch (error) {
      const known = scope.explain(error);
      if (!known) throw error;
      scope.requeueAfter(known.retryAfterMs ?? services.settings.syncPeriodMs);
    }
  }

  return {
    name: 'natfailover',
    resource: HetznerCluster,
    reads: DEPENDANT_KINDS,
    hasStatus: false,
    concurrency: Number.POSITIVE_INFINITY,
    reconcile,
    isStillInUse: (scope, cluster) => Boolean(gatewaySpecOf(cluster) && dependantsInTheWay(scope)),
  };
}
