import { Cluster, MachineDeployment } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { RELEASE_ANNOTATION } from '../../api/names.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { claimantsOf } from '../../domain/hosts/claims.ts';
import { isSetAside } from '../../domain/hosts/faults.ts';
import { deploymentIn, hostsHeldFor, servingCount, sizeOf } from '../../domain/hosts/pools.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { HostScope } from './scope.ts';

// A released host that is held for its pool stays in its cluster and on the vSwitch. So it is paused and moved with the
// cluster, which in turn waits for it before it goes.

/** For a host that is being released: it is held only if its pool has a use for it. */
export async function confirmHold(host: HostScope): Promise<void> {
  const cause = await whyHoldEnds(host);
  if (!cause) return;
  await host.updateRecord({ heldFor: undefined });
  host.scope.event('HoldEnded', cause);
}

/** For a host at rest. What is left of its release is done then. */
export async function endHoldWhenDue(host: HostScope): Promise<void> {
  const { scope, state, spec, record } = host;
  if (!record.heldFor || state !== '' || spec.consumerRef || claimantsOf(scope, [scope.object]).length > 0) return;
  const cause = await whyHoldEnds(host);
  if (!cause) return;
  // An old backup may hide a node that we know nothing of, and no clean-up is aimed at that.
  const isClean = record.isClean ?? true;
  await host.enter('deprovisioning', { heldFor: undefined, isClean, isCleanUpGivenUp: !isClean || undefined });
  scope.event('HoldEnded', cause);
}

async function whyHoldEnds(host: HostScope): Promise<string | undefined> {
  const { scope, record } = host;
  const pool = record.heldFor;
  if (!pool) return undefined;
  const notHeld = (cause: string): string => `It is not held for ${pool}, since ${cause}`;
  if (scope.object.metadata.deletionTimestamp) return notHeld('it is being deleted');
  if (host.isAskedTo(RELEASE_ANNOTATION)) return notHeld(`${RELEASE_ANNOTATION} asks so`);
  if (isSetAside(scope.object) || record.isClean === false) return notHeld('it is set aside');
  if (isClusterGoing(host)) return notHeld('its cluster is being deleted');
  if (await isDeploymentGone(host, pool)) return notHeld('that has gone');
  return isSurplus(host, pool) ? notHeld('that has all the hosts that it needs') : undefined;
}

function isGoing(object: KubeObject | undefined): boolean {
  return object?.metadata.deletionTimestamp !== undefined;
}

function isClusterGoing({ scope, record }: HostScope): boolean {
  const clusterName = clusterNameOf(scope.object) ?? '';
  return scope.select(Cluster, clusterName, isGoing) || scope.select(HetznerCluster, record.hetznerClusterRef, isGoing);
}

/** In a move or a restore the host may arrive first, so a missing pool counts only beside its Cluster. */
async function isDeploymentGone({ scope }: HostScope, pool: string): Promise<boolean> {
  const name = deploymentIn(pool);
  if (!name || !scope.select(Cluster, clusterNameOf(scope.object) ?? '', Boolean)) return false;
  if (scope.select(MachineDeployment, name, (cached) => cached && !isGoing(cached))) return false;
  const stored = await scope.runtime.store.client.get(MachineDeployment, { ...scope.object.metadata, name });
  return !stored || isGoing(stored);
}

/** A rollout that surges is at its full size between two steps, and its next machine is still to come. */
function isSurplus({ scope }: HostScope, pool: string): boolean {
  const size = sizeOf(scope, pool);
  if (!size || size.isRollingOut) return false;
  const heldAhead = hostsHeldFor(scope, pool).filter(({ metadata }) => metadata.name < scope.object.metadata.name);
  return servingCount(scope, pool) + heldAhead.length >= size.replicas;
}
