import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import { removeServiceResources, withBalancerLock } from '../../domain/balancers/service-removal.ts';
import { withWayOut } from '../../domain/failures/abandon.ts';
import { cloudRecordOf, isUntouched, recordedAbout } from '../../domain/ownership/record.ts';
import type { Services } from '../../domain/services.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { deleteBalancer } from './balancer.ts';
import { type ClusterScope, type Context, openCloud } from './context.ts';
import { waitForUnrouting } from './failover.ts';
import { deleteFirewalls, hasFirewalls } from './firewalls.ts';
import { deleteNetwork } from './network.ts';
import { deletePlacementGroups, hasPlacementGroups } from './placement-groups.ts';
import { assertNoUnknownServers } from './unknown-servers.ts';
import { deleteVSwitch } from './vswitch.ts';

const CREDENTIAL_REASONS = ['HCloudCredentialsInvalid', 'SecretNotFound', 'SecretKeyMissing', 'SecretValueInvalid'];

/** Call it once the cluster's machines have gone. */
export async function removeCluster(scope: ClusterScope, services: Services): Promise<void> {
  waitForUnrouting(scope);
  await removeAll(scope, services).catch((error: unknown) => Promise.reject(withWayOut(error, 'what remains')));
}

async function removeAll(scope: ClusterScope, services: Services): Promise<void> {
  const removals = removalsFor(scope.object);
  if (removals.length > 0 && isRequested(scope.object, ABANDON_ANNOTATION)) {
    scope.warn('ResourcesAbandoned', "Left the cluster's cloud resources at Hetzner, as asked");
  } else if (removals.length > 0) {
    await removeFromCloud(scope, services, removals);
  }
  await deleteVSwitch(scope, services.accounts);
}

type Removal = (context: Context) => Promise<void>;

/** In order: load balancers leave the network before that goes. */
function removalsFor(cluster: HetznerCluster): Removal[] {
  const { controlPlaneLoadBalancer, hcloudNetwork, cloudProvider } = cluster.spec;
  // The resource ledger may be from a backup that is older than the Services.
  const mayHaveServices =
    cloudRecordOf(cluster).has('service-balancers') ||
    (cloudProvider?.mode === 'Builtin' && (controlPlaneLoadBalancer?.enabled || hcloudNetwork?.enabled));
  return [
    ...(mayHaveServices ? [deleteServiceBalancers] : []),
    ...(controlPlaneLoadBalancer?.enabled ? [deleteBalancer] : []),
    ...(hasFirewalls(cluster) ? [deleteFirewalls] : []),
    ...(hasPlacementGroups(cluster) ? [deletePlacementGroups] : []),
    ...(hcloudNetwork?.enabled ? [deleteNetwork] : []),
  ];
}

function deleteServiceBalancers(context: Context): Promise<void> {
  const cluster = context.scope.object;
  return withBalancerLock(cluster, async () => {
    // Hetzner's lists may lack the load balancers, so direct reads put them into the inventory.
    await context.project.loadBalancers.readConfirmed(
      NO_WATCH,
      recordedAbout(cluster, 'service-balancers').map(Number),
    );
    await removeServiceResources(context, cluster);
  });
}

async function removeFromCloud(scope: ClusterScope, services: Services, removals: Removal[]): Promise<void> {
  try {
    const context = await openCloud(scope, services);
    await assertNoUnknownServers(context);
    for (const remove of removals) await remove(context);
  } catch (error) {
    const known = scope.explain(error);
    if (!(known instanceof Stalled)) throw error;
    // Credentials that never worked have created nothing.
    if (isUntouched(scope.object) && CREDENTIAL_REASONS.includes(known.reason)) return;
    throw new Stalled(known.reason, known.message, known.retryAfterMs ?? services.settings.syncPeriodMs);
  }
}
