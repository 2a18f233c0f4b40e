import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { withWayOut } from '../shared/abandon.ts';
import type { Services } from '../shared/services.ts';
import { deleteVSwitch } from '../vswitch/cluster.ts';
import { deleteBalancer } from './balancer.ts';
import { type ClusterPass, type Context, openCloud } from './context.ts';
import { waitForDependants } from './dependants.ts';
import { deleteFirewalls, hasFirewalls } from './firewalls.ts';
import { deleteNetwork } from './network.ts';
import { deletePlacementGroups, hasPlacementGroups } from './placement-groups.ts';
import { isUntouched } from './record.ts';

const CREDENTIAL_REASONS = ['HCloudCredentialsInvalid', 'SecretNotFound', 'SecretKeyMissing', 'SecretValueInvalid'];

export async function finalize(pass: ClusterPass, services: Services): Promise<void> {
  waitForDependants(pass);
  await removeAll(pass, services).catch((error: unknown) => Promise.reject(withWayOut(error, 'what remains')));
}

async function removeAll(pass: ClusterPass, services: Services): Promise<void> {
  const removals = removalsFor(pass.object);
  if (removals.length > 0 && isRequested(pass.object, ABANDON_ANNOTATION)) {
    pass.warn('ResourcesAbandoned', "Left the cluster's cloud resources at Hetzner, as asked");
  } else if (removals.length > 0) {
    await removeFromCloud(pass, services, removals);
  }
  await deleteVSwitch(pass, services.accounts);
}

type Removal = (context: Context) => Promise<void>;

/** In order: the balancer leaves the network before that goes. */
function removalsFor(cluster: HetznerCluster): Removal[] {
  const { controlPlaneLoadBalancer, hcloudNetwork } = cluster.spec;
  return [
    ...(controlPlaneLoadBalancer?.enabled ? [deleteBalancer] : []),
    ...(hasFirewalls(cluster) ? [deleteFirewalls] : []),
    ...(hasPlacementGroups(cluster) ? [deletePlacementGroups] : []),
    ...(hcloudNetwork?.enabled ? [deleteNetwork] : []),
  ];
}

async function removeFromCloud(pass: ClusterPass, services: Services, removals: Removal[]): Promise<void> {
  try {
    const context = await openCloud(pass, services);
    for (const remove of removals) await remove(context);
  } catch (error) {
    const known = pass.explain(error);
    if (!(known instanceof Stalled)) throw error;
    // Credentials that never worked have created nothing.
    if (isUntouched(pass.object) && CREDENTIAL_REASONS.includes(known.reason)) return;
    throw new Stalled(known.reason, known.message, known.retryAfterMs ?? services.settings.syncPeriodMs);
  }
}
