import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import { conditionOf, mergeConditions } from '../../operator/conditions.ts';
import { defineIndex } from '../../operator/indexes.ts';
import type { Store } from '../../operator/store.ts';

/** The values of `spec.status.provisioningState`. All but `inspecting` are CAPH's. */
export type ProvisioningState =
  | ''
  | 'inspecting'
  | 'preparing'
  | 'registering'
  | 'pre-provisioning'
  | 'image-installing'
  | 'ensure-provisioned'
  | 'provisioned'
  | 'deprovisioning';

/** States that CAPH may have left, and what they come to. */
const RETIRED_STATES: Record<string, ProvisioningState> = { provisioning: 'image-installing', deleting: '' };

const EMPTY_HOST_STATE: HostState = { hetznerClusterRef: '', errorCount: 0 };

export function hostStateOf(host: HetznerBareMetalHost): HostState {
  return host.spec.status ?? EMPTY_HOST_STATE;
}

export function provisioningStateOf(host: HetznerBareMetalHost): ProvisioningState {
  const state = hostStateOf(host).provisioningState ?? '';
  return RETIRED_STATES[state] ?? (state as ProvisioningState);
}

/** From the moment that a technician has the server until its hardware has been inspected again. */
export function isUnderRepair(host: HetznerBareMetalHost): boolean {
  return Boolean(host.spec.serviceMode || hostStateOf(host).servicePhase);
}

/** Merges `changes` into a draft's host state, `spec.status`. An undefined value removes its field. */
export function writeHostState(draft: HetznerBareMetalHost, changes: Partial<HostState>): void {
  draft.spec.status = { ...hostStateOf(draft), ...changes };
}

/**
 * Sets Ready to false. Call it before the write that starts work on a ready host: the status is written separately, and
 * would otherwise still say Ready.
 */
export async function withdrawReady(
  store: Store,
  host: HetznerBareMetalHost,
  reason: WaitReason,
  message: string,
): Promise<HetznerBareMetalHost> {
  if (conditionOf(host, 'Ready')?.status !== 'True') return host;
  const states = new Map([['Ready', { isTrue: false, reason, message }]]);
  const withdraw = (draft: HetznerBareMetalHost): void => {
    const conditions = mergeConditions(
      store.client.clock,
      draft.status?.conditions ?? [],
      states,
      draft.metadata.generation,
    );
    draft.status = { ...draft.status, conditions };
  };
  return store.update(HetznerBareMetalHost, host, withdraw, 'status');
}

export const byServerID = defineIndex<HetznerBareMetalHost>(({ spec }) => spec.serverID);
export const byHetznerCluster = defineIndex<HetznerBareMetalHost>(({ spec }) => spec.status?.hetznerClusterRef);

/**
 * Whether the host state came with the object, from a backup or a move, and its provisioning state has not changed
 * since.
 */
export function isHostStateRestored(host: HetznerBareMetalHost): boolean {
  const { lastUpdated } = hostStateOf(host);
  return lastUpdated !== undefined && Date.parse(lastUpdated) < Date.parse(host.metadata.creationTimestamp);
}
