import { Cluster, MachineDeployment } from '../../api/cluster-api.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { RELEASE_ANNOTATION } from '../../api/names.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { claimantsOf } from '../../domain/hosts/claims.ts';
import { hasServedAnotherCluster } from '../../domain/hosts/data-disks.ts';
import { isQuarantined } from '../../domain/hosts/faults.ts';
import { deploymentIn, hostsHeldFor, poolReusingHostOf, servingCount, sizeOf } from '../../domain/hosts/pools.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';
import type { Transition } from './transition.ts';

// A released host that is held for its pool stays in its cluster and on the vSwitch. So it is paused and moved with the
// cluster, which in turn waits for it before it goes.

/**
 * The pool to hold the host for when its release begins. A host that has served the pool has the pool's data, so it is
 * held even with an error. A spare that never ran a node is held only if the pool could use it.
 */
export function poolToHoldFor({ scope, object, machine, state }: HostScope, hasRunNode: boolean): string | undefined {
  if (!machine || !state.hetznerClusterRef) return undefined;
  const isOfNoUse = isQuarantined(object) || hasServedAnotherCluster(object, clusterNameOf(machine));
  return hasRunNode || state.reusedBy || !isOfNoUse ? poolReusingHostOf(scope, machine) : undefined;
}

export function withNoteOnHold({ state }: HostScope, fault: Stalled): Stalled {
  if (!state.heldFor) return fault;
  return new Stalled(
    fault.reason,
    `${fault.message}. Meanwhile it stays held for ${state.heldFor}, which waits for it`,
  );
}

/** For a host that is being released: it is held only if its pool has a use for it. */
export async function confirmHold(host: HostScope): Promise<void> {
  const cause = await whyHoldEnds(host);
  if (!cause) return;
  await host.updateState({ heldFor: undefined });
  host.scope.event('HoldEnded', cause);
}

/** Ends the hold of an unclaimed host, which goes back to `deprovisioning` for the rest of its release. */
export async function endHoldWhenDue(host: HostScope): Promise<Transition | undefined> {
  const { scope, object, provisioningState, spec, state } = host;
  if (!state.heldFor || provisioningState !== '' || spec.consumerRef) return undefined;
  const cause = claimantsOf(scope, [object]).length === 0 && (await whyHoldEnds(host));
  if (!cause) return undefined;
  // Host state from an old backup may hide a node that we know nothing of, so no clean-up is started here.
  const disks = host.disks === 'clean' ? 'clean' : 'clean-up-failed';
  return {
    to: 'deprovisioning',
    changes: { heldFor: undefined, disks },
    event: { reason: 'HoldEnded', message: cause },
  };
}

async function whyHoldEnds(host: HostScope): Promise<string | undefined> {
  const { scope, state } = host;
  const pool = state.heldFor;
  if (!pool) return undefined;
  const notHeld = (cause: string): string => `It is not held for ${pool}, since ${cause}`;
  if (scope.object.metadata.deletionTimestamp) return notHeld('it is being deleted');
  if (host.isAskedTo(RELEASE_ANNOTATION)) return notHeld(`${RELEASE_ANNOTATION} asks so`);
  if (isClusterGoing(host)) return notHeld('its cluster is being deleted');
  if (await isDeploymentGone(host, pool)) return notHeld('that pool has gone');
  return isSurplus(host, pool) ? notHeld('that pool has all the hosts that it needs') : undefined;
}

function isGoing(object: KubeObject | undefined): boolean {
  return object?.metadata.deletionTimestamp !== undefined;
}

function isClusterGoing({ scope, state }: HostScope): boolean {
  const clusterName = clusterNameOf(scope.object) ?? '';
  if (scope.select(Cluster, clusterName, isGoing)) return true;
  const deleted = scope.select(HetznerCluster, state.hetznerClusterRef, (it) => (isGoing(it) ? it : undefined));
  return deleted !== undefined && !isLiving(scope, deleted);
}

/**
 * During `clusterctl move` or a restore the host may arrive first, so a missing pool counts as gone only if its
 * Cluster exists.
 */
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
