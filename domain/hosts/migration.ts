import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import { clusterNameOf } from '../clusters/owners.ts';
import { namedDisks } from './root-disks.ts';

// Turns the host state that CAPH or an earlier release stored into the present form. `hostStateOf` does that on every
// read, so a paused host reads the same, and the host's next write stores the result.

/** Gives the fields to change, or nothing if the host state needs no change. */
type Migration = (state: HostState, host: HetznerBareMetalHost) => Partial<HostState> | undefined;

const INSTALLED_STATES = ['image-installing', 'ensure-provisioned', 'provisioned', 'deprovisioning'];

function renameCaphStates({ provisioningState }: HostState): ReturnType<Migration> {
  if (provisioningState === 'provisioning') return { provisioningState: 'image-installing' };
  return provisioningState === 'deleting' ? { provisioningState: undefined } : undefined;
}

/** Conditions are in `.status` now, and these would never be updated. */
function dropCaphConditions({ conditions, v1beta2 }: HostState): ReturnType<Migration> {
  return conditions || v1beta2 ? { conditions: undefined, v1beta2: undefined } : undefined;
}

/** CAPH leaves a machine's error on the host after its release. Only a quarantine is about the host itself. */
function dropErrorOfFreeHost({ provisioningState, errorType, errorMessage }: HostState): ReturnType<Migration> {
  if (provisioningState || errorType === 'permanent error' || !(errorType || errorMessage)) return undefined;
  return { errorType: undefined, errorReason: undefined, errorMessage: undefined };
}

/** CAPH did not store how it had asked for a reboot, so that reboot cannot be waited for or escalated. */
function dropCaphReboot({ rebootMethod, rebootTriggeredAt }: HostState): ReturnType<Migration> {
  return rebootTriggeredAt && !rebootMethod ? { rebootTriggeredAt: undefined } : undefined;
}

/**
 * CAPH installed on the disks in `rootDeviceHints`. They are copied, since the hints may be edited for the next install
 * and a wipe must not follow that edit.
 */
function addDisksOfCaphInstall(state: HostState, { spec }: HetznerBareMetalHost): ReturnType<Migration> {
  if (state.isClean !== undefined || !INSTALLED_STATES.includes(state.provisioningState ?? '')) return undefined;
  return { isClean: false, installedDisks: namedDisks(spec.rootDeviceHints) };
}

/** Only an install of ours reports host keys. So we chose its disks, which an empty `systemVolumes` stands for. */
function addSystemVolumes({ isClean, hostKeys, systemVolumes, provisioningState }: HostState): ReturnType<Migration> {
  return provisioningState && isClean === false && hostKeys && !systemVolumes ? { systemVolumes: [] } : undefined;
}

/** The host's label names the cluster of a node or of a hold. For any other earlier install the cluster is unknown. */
function addServedCluster(state: HostState, host: HetznerBareMetalHost): ReturnType<Migration> {
  const { servedCluster, installedDisks, isClean, heldFor, reusedBy } = state;
  if (!installedDisks) return undefined;
  // `keep-node` after a restore once left the cluster of the backup here.
  const ofNode = state.provisioningState && isClean === false ? clusterNameOf(host) : undefined;
  if (servedCluster !== undefined) return ofNode && ofNode !== servedCluster ? { servedCluster: ofNode } : undefined;
  const cluster = isClean === false || heldFor || reusedBy ? clusterNameOf(host) : '';
  return cluster === undefined ? undefined : { servedCluster: cluster };
}

/** In order: each sees the result of those before it. */
const MIGRATIONS: Migration[] = [
  renameCaphStates,
  dropCaphConditions,
  dropErrorOfFreeHost,
  dropCaphReboot,
  addDisksOfCaphInstall,
  addSystemVolumes,
  addServedCluster,
];

/** Gives `stored` itself if it has the present form. */
export function migrate(stored: HostState, host: HetznerBareMetalHost): HostState {
  return MIGRATIONS.reduce((state, migration) => {
    const changes = migration(state, host);
    return changes ? { ...state, ...changes } : state;
  }, stored);
}
