import type { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { REINSPECT_ANNOTATION, RELEASE_ANNOTATION } from '../../../api/names.ts';
import { reuseAddress } from '../../../domain/addresses/allocation.ts';
import { claimantsOf, hostOf, namedBy } from '../../../domain/hosts/claims.ts';
import { faultOf } from '../../../domain/hosts/faults.ts';
import type { ConditionState } from '../../../operator/conditions.ts';
import { Stalled, Waiting } from '../../../operator/outcomes.ts';
import { beginErase, forgetWithdrawnErase, isToBeErased } from '../erase-request.ts';
import { assertNoOtherNode, otherNodesOn } from '../exclusive-use.ts';
import { quarantine, uncleanWarning } from '../faults.ts';
import { withNoteOnHold } from '../hold.ts';
import { notListed } from '../listing.ts';
import { clustersWithRobot, lookInRobot } from '../robot-status.ts';
import type { HostScope } from '../scope.ts';
import type { Transition } from '../transition.ts';
import { isToBeInspected } from './inspecting.ts';

/** No machine holds the host, or one has only just claimed it. */
export async function free(host: HostScope): Promise<Transition | undefined> {
  const { scope, spec } = host;
  if (!spec.consumerRef) await lookInRobot(host);
  forgetWithdrawnErase(host);
  // A quarantined host is erased too: it may be on its way out, or hold a node that no clean-up could remove.
  if (!spec.consumerRef && isToBeErased(host)) {
    await assertUnused(host);
    return beginErase(host);
  }
  const fault = faultOf(host.object);
  if (fault) throw withNoteOnHold(host, fault);
  if (spec.consumerRef) {
    const { machine } = host.waitForConsumer();
    await reuseAddress(scope);
    const event = { reason: 'PreparingForProvisioning', message: `Claimed by ${machine.metadata.name}` };
    return { to: 'preparing', changes: { isInspectionDue: false }, event };
  }
  await assertUnused(host);
  if (host.disks !== 'clean') {
    const cause = 'A machine that had lost this host is gone, and nothing has cleaned its node up';
    return quarantine(host, 'CleanUpFailed', `${cause}. ${uncleanWarning(host)}`);
  }
  if (spec.maintenanceMode) {
    scope.setCondition('Ready', { isTrue: false, reason: 'MaintenanceMode', message: 'It is not claimed or rebooted' });
    return undefined;
  }
  if (scope.status.robot?.listed === false) throw new Stalled('ServerNotFound', notListed(host));
  if (isToBeInspected(host)) return { to: 'inspecting', changes: { hetznerClusterRef: clusterToInspectWith(host) } };
  scope.setCondition('Ready', { isTrue: true, ...availabilityOf(host) });
  return undefined;
}

async function assertUnused(host: HostScope): Promise<void> {
  await noteStrayNode(host);
  assertNoOtherNode(host);
  const [claimant] = claimantsOf(host.scope, [host.object]);
  if (claimant) throw new Waiting('NamedByMachine', namedBy(claimant));
}

function availabilityOf({ spec, state }: HostScope): Omit<ConditionState, 'isTrue'> {
  if (spec.cordoned) return { reason: 'Cordoned', message: 'No machine claims it' };
  if (!state.heldFor) return { reason: 'Available' };
  const message = `Only a machine of ${state.heldFor} may claim this host. To end that hold, annotate the host with ${RELEASE_ANNOTATION}=true`;
  return { reason: 'HeldForPool', message };
}

/** A machine that no longer holds its host is deleted without a clean-up, so the host must remember its node. */
async function noteStrayNode(host: HostScope): Promise<void> {
  const { scope } = host;
  const isStray = (machine: HetznerBareMetalMachine): boolean =>
    machine.metadata.namespace === scope.object.metadata.namespace && !hostOf(scope, machine);
  if (otherNodesOn(host).some(isStray)) await host.updateState({ disks: 'dirty' });
}

/** A free host has no credentials of its own, unless it is held. */
function clusterToInspectWith(host: HostScope): string {
  if (host.state.heldFor) return host.state.hetznerClusterRef;
  const wanted = host.request(REINSPECT_ANNOTATION);
  const usable = clustersWithRobot(host);
  const credentials = new Set(usable.map(({ spec }) => JSON.stringify(spec.hetznerSecretRef)));
  const chosen =
    usable.find(({ metadata }) => metadata.name === wanted) ??
    host.listedFor ??
    (credentials.size === 1 ? usable[0] : undefined);
  if (chosen) return chosen.metadata.name;
  const remedy = `set ${REINSPECT_ANNOTATION} to the name of a HetznerCluster here that has sshKeys.robotRescueSecretRef`;
  throw new Stalled('InspectionNeedsCluster', `It is not clear whose Robot credentials to use: ${remedy}`);
}
