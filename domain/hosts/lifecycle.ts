import type { HostState } from '../../api/host-state.ts';

// The states of a host and of its disks, and how they are stored. Other files read and write the names given here, and
// never the fields behind them.

/** The values of `spec.status.provisioningState`. All but `inspecting` and `erasing` are CAPH's. */
export type ProvisioningState =
  | ''
  | 'inspecting'
  | 'erasing'
  | 'preparing'
  | 'registering'
  | 'pre-provisioning'
  | 'image-installing'
  | 'ensure-provisioned'
  | 'provisioned'
  | 'deprovisioning';

/** The states that are not stored under their own name. A node's host shows as `provisioned` throughout a repair. */
const STORED_AS = {
  free: { provisioningState: undefined },
  'in-repair': { servicePhase: 'repair' },
  'inspecting-after-repair': { provisioningState: 'provisioned', servicePhase: 'inspecting' },
  'rebuilding-after-repair': { provisioningState: 'provisioned', servicePhase: 'rebuilding' },
  'booting-after-repair': { provisioningState: 'provisioned', servicePhase: 'booting' },
} satisfies Record<string, Partial<HostState>>;

/** Each has one handler in the host's controller. */
export type LifecycleState = Exclude<ProvisioningState, ''> | keyof typeof STORED_AS;

/**
 * - `clean`: no install has begun, or the node's credentials are known to be off the disks.
 * - `dirty`: they may hold a node's credentials, from the start of an install until a clean-up succeeds.
 * - `clean-up-failed`: like `dirty`, and the present release has stopped trying to clean them.
 */
export type DiskState = 'clean' | 'dirty' | 'clean-up-failed';

type HiddenField = 'provisioningState' | 'servicePhase' | 'isClean' | 'isCleanUpGivenUp';

/** Changes to a host state. An undefined value removes its field, except for the three below, which it leaves alone. */
export interface StateChanges extends Partial<Omit<HostState, HiddenField>> {
  lifecycle?: LifecycleState;
  disks?: DiskState;
  /** A repair has ended, and the hardware has not been read since. Setting it either way ends `in-repair`. */
  isInspectionDue?: boolean;
}

const INSTALL_STATES: (LifecycleState | '')[] = [
  'preparing',
  'registering',
  'pre-provisioning',
  'image-installing',
  'ensure-provisioned',
];

export function isInstallState(state: LifecycleState | ProvisioningState): boolean {
  return INSTALL_STATES.includes(state);
}

/** A repair interrupts any state. `provisioningState` keeps the one to go on from, and may change meanwhile. */
export function lifecycleStateOf({ provisioningState, servicePhase }: HostState): LifecycleState {
  if (servicePhase === 'repair') return 'in-repair';
  if (provisioningState !== 'provisioned' || !servicePhase) return (provisioningState || 'free') as LifecycleState;
  if (servicePhase === 'rebuilding') return 'rebuilding-after-repair';
  return servicePhase === 'inspecting' ? 'inspecting-after-repair' : 'booting-after-repair';
}

export function isInspectionDue({ servicePhase }: HostState): boolean {
  return servicePhase === 'inspecting';
}

export function diskStateOf({ isClean, isCleanUpGivenUp }: HostState): DiskState {
  if (isClean !== false) return 'clean';
  return isCleanUpGivenUp ? 'clean-up-failed' : 'dirty';
}

/** The stored form of `state` with `changes`. */
export function withChanges(state: HostState, changes: StateChanges): HostState {
  const { lifecycle, disks, isInspectionDue: isDue, ...fields } = changes;
  const next = { ...state, ...fields };
  if (isDue !== undefined) next.servicePhase = isDue ? 'inspecting' : undefined;
  if (lifecycle) {
    // A repair, and the inspection that is due after it, outlast a change of state. What follows those does not.
    if (next.servicePhase === 'rebuilding' || next.servicePhase === 'booting') next.servicePhase = undefined;
    Object.assign(next, STORED_AS[lifecycle as keyof typeof STORED_AS] ?? { provisioningState: lifecycle });
  }
  // A missing `isClean` marks an install of CAPH's (see migration.ts). So for clean disks it is set to true while
  // the host is deprovisioning, and is removed once the host is free, since CAPH may install it next.
  const restated = lifecycle === 'deprovisioning' || lifecycle === 'free' ? diskStateOf(state) : undefined;
  const diskState = disks ?? restated;
  if (diskState === 'clean') next.isClean = next.provisioningState ? true : undefined;
  else if (diskState) next.isClean = false;
  if (diskState) next.isCleanUpGivenUp = diskState === 'clean-up-failed' || undefined;
  return next;
}
