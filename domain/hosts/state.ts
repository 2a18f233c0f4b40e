import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import { conditionOf, mergeConditions } from '../../operator/conditions.ts';
import { defineIndex } from '../../operator/indexes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { type ProvisioningState, type StateChanges, withChanges } from './lifecycle.ts';
import { migrate } from './migration.ts';

const EMPTY_HOST_STATE: HostState = { hetznerClusterRef: '', errorCount: 0 };

/** The host's `spec.status`, in the present form whoever stored it. */
export function hostStateOf(host: HetznerBareMetalHost): HostState {
  return host.spec.status ? migrate(host.spec.status, host) : EMPTY_HOST_STATE;
}

export function provisioningStateOf(host: HetznerBareMetalHost): ProvisioningState {
  return (hostStateOf(host).provisioningState ?? '') as ProvisioningState;
}

/** From the moment that a technician has the server until its hardware has been inspected again. */
export function isUnderRepair(host: HetznerBareMetalHost): boolean {
  return Boolean(host.spec.serviceMode || hostStateOf(host).servicePhase);
}

/** Merges `changes` into a draft's host state, `spec.status`. */
export function writeHostState(draft: HetznerBareMetalHost, changes: StateChanges): void {
  draft.spec.status = withChanges(hostStateOf(draft), changes);
}

/**
 * Sets Ready to false. Call it before the write that starts work on a ready host: the status is written separately, and
 * would otherwise still say Ready.
 */
export async function withdrawReady(
  { runtime, clock }: BaseScope,
  host: HetznerBareMetalHost,
  reason: WaitReason,
  message: string,
): Promise<HetznerBareMetalHost> {
  if (conditionOf(host, 'Ready')?.status !== 'True') return host;
  const states = new Map([
    ['Ready', { isTrue: false, reason, message }],
    ['Reconciling', { isTrue: true, reason, message }],
  ]);
  const withdraw = (draft: HetznerBareMetalHost): void => {
    const conditions = mergeConditions(clock, draft.status?.conditions ?? [], states, draft.metadata.generation);
    draft.status = { ...draft.status, conditions };
  };
  return runtime.store.update(HetznerBareMetalHost, host, withdraw, 'status');
}

export const byServerID = defineIndex<HetznerBareMetalHost>(({ spec }) => spec.serverID);
export const byHetznerCluster = defineIndex<HetznerBareMetalHost>(({ spec }) => spec.status?.hetznerClusterRef);

/**
 * Whether the host state came with the object, from a backup or `clusterctl move`, and its provisioning state has
 * not changed since.
 */
export function isHostStateRestored(host: HetznerBareMetalHost): boolean {
  const { lastUpdated } = hostStateOf(host);
  return lastUpdated !== undefined && Date.parse(lastUpdated) < Date.parse(host.metadata.creationTimestamp);
}
