import { Waiting } from '../../../operator/outcomes.ts';
import { lookInRobot } from '../robot-status.ts';
import type { HostScope } from '../scope.ts';
import { stateToStartOverIn, type Transition } from '../transition.ts';
import { deprovisioning } from './deprovisioning.ts';

export async function beginRepair(host: HostScope): Promise<Transition | undefined> {
  if (!host.spec.serviceMode || host.lifecycleState === 'in-repair') return undefined;
  return {
    to: 'in-repair',
    event: { reason: 'ServiceModeStarted', message: 'Nothing is sent to the server until spec.serviceMode is false' },
  };
}

/** A technician has the server, so nothing is sent to it. A release goes on if it needs no access to the server. */
export async function inRepair(host: HostScope): Promise<Transition> {
  if (!host.spec.serviceMode) {
    const next = stateToStartOverIn(host.provisioningState || 'free');
    // An install that begins again reads the hardware anyway.
    const changes = { isInspectionDue: next !== 'preparing' };
    return { to: next === 'provisioned' ? 'inspecting-after-repair' : next, changes };
  }
  await lookInRobot(host);
  const needsNoAccess = host.disks === 'clean' || host.isAbandoned;
  if (host.provisioningState === 'deprovisioning' && needsNoAccess) return deprovisioning(host);
  throw new Waiting('ServiceMode', 'A technician has the server: set spec.serviceMode to false when that is over');
}
