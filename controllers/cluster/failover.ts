import { FAILOVER_CONDITION, FAILOVER_FINALIZER } from '../../api/failover-ip.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import { isStallReason } from '../../api/reasons/all.ts';
import { apiPortOf } from '../../domain/failover/setup.ts';
import { failoverStateOf } from '../../domain/failover/state.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { ClusterScope } from './context.ts';

// The failover address has a controller of its own. Here the cluster controller reads and waits for its results.

/** No machine is built for an address that the cluster cannot have. */
export async function setFailoverEndpoint(scope: ClusterScope, address: string): Promise<void> {
  if (!failoverStateOf(scope.object)) throw waitingFor(scope, `Waiting for Robot to confirm ${address}`);
  await scope.update((draft) => {
    draft.spec.controlPlaneEndpoint = {
      host: draft.spec.controlPlaneEndpoint?.host || address,
      port: apiPortOf(draft),
    };
  });
}

/** Only a stall of the failover controller fails Ready. A wait must not: the first API server needs a ready cluster. */
export function assertFailoverWorks(scope: ClusterScope): void {
  const stall = stallOf(scope);
  if (stall) throw stall;
}

export function waitForUnrouting(scope: ClusterScope): void {
  const { metadata, spec } = scope.object;
  if (!metadata.finalizers?.includes(FAILOVER_FINALIZER)) return;
  throw waitingFor(scope, `Waiting for ${spec.controlPlaneFailoverIP} to be unrouted`);
}

function waitingFor(scope: ClusterScope, message: string): Waiting {
  const details = `${message}; see the condition ${FAILOVER_CONDITION}`;
  return stallOf(scope) ?? new Waiting('WaitingForFailoverIP', details);
}

/** Ready repeats the reason, and leaves the Warning to the other controller. */
function stallOf(scope: ClusterScope): Waiting | undefined {
  const { reason, message = '' } = conditionOf(scope.object, FAILOVER_CONDITION) ?? {};
  if (!isStallReason(reason)) return undefined;
  scope.isStalledByAnother = true;
  return new Waiting(reason as WaitReason, message);
}
