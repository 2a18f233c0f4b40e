import { Machine } from '../../api/cluster-api.ts';
import { isControlPlane } from '../../domain/clusters/owners.ts';
import { hasRemediateAnnotation } from '../../domain/nodes/replacement.ts';
import { type Condition, conditionOf } from '../../operator/conditions.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Clock } from '../../time/clock.ts';

// The Machine's side of the contract: what Cluster API says about it, and what we say back.

const CHECK = 'HealthCheckSucceeded';
const OWNER = 'OwnerRemediated';

/** Times are the clock's. */
export interface Health {
  /** The MachineHealthCheck's verdict. */
  check: 'passed' | 'failed' | 'unknown';
  /** Since when Cluster API has been working on the Machine with no pause or move. */
  watchedSince: number;
  /** Absent while the Node is not healthy. A check may ask for more than this. */
  nodeHealthySince?: number;
  /** Cluster API cannot reach the workload cluster, and no reboot of this machine would change that. */
  isOutOfSight: boolean;
  /** The remediate-machine annotation fails the check, however well the Node is. */
  isAnnotated: boolean;
}

export function healthOf(machine: Machine, clock: Clock): Health {
  const { creationTimestamp } = machine.metadata;
  const [check, node, paused] = [CHECK, 'NodeHealthy', 'Paused'].map((type) => conditionOf(machine, type));
  return {
    check: ({ True: 'passed', False: 'failed' } as const)[check?.status as 'True' | 'False'] ?? 'unknown',
    watchedSince:
      paused?.status === 'True' ? clock.now() : clock.timeOf(paused?.lastTransitionTime ?? creationTimestamp),
    nodeHealthySince: node?.status === 'True' ? clock.timeOf(node.lastTransitionTime) : undefined,
    isOutOfSight: node?.reason === 'ConnectionDown' && !isControlPlane(machine),
    isAnnotated: hasRemediateAnnotation(machine),
  };
}

/** A condition that is False already is left as it is, since the Machine's owner explains its delays there. */
function withFalse(conditions: Condition[] = [], wanted: Omit<Condition, 'status'>): Condition[] {
  if (conditions.some(({ type, status }) => type === wanted.type && status === 'False')) return conditions;
  return [...conditions.filter(({ type }) => type !== wanted.type), { ...wanted, status: 'False' }];
}

/**
 * The owner replaces a Machine on which both conditions are False. A MachineHealthCheck writes nothing to a Machine
 * that already has a request, so its verdict would never come back after `clusterctl move`.
 */
export async function handToOwner(scope: BaseScope, machine: Machine, message: string): Promise<void> {
  const change = (draft: Machine): void => {
    const status = { ...draft.status };
    // Control plane providers that are built on the older API read the older list.
    const old = { ...status.deprecated?.v1beta1 };
    for (const [type, reason] of Object.entries({ [CHECK]: 'RemediationFailed', [OWNER]: 'WaitingForRemediation' })) {
      const condition = { type, reason, message, lastTransitionTime: scope.clock.stampInSeconds() };
      status.conditions = withFalse(status.conditions, { ...condition, observedGeneration: draft.metadata.generation });
      old.conditions = withFalse(old.conditions, { ...condition, severity: 'Warning' } as Omit<Condition, 'status'>);
    }
    draft.status = { ...status, deprecated: { ...status.deprecated, v1beta1: old } };
  };
  await scope.runtime.store.update(Machine, machine, change, 'status');
}
