import {
  ERASE_ANNOTATION,
  HAND_OVER_ANNOTATION,
  KEEP_NODE_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  REBOOT_ANNOTATION,
  RELEASE_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../api/names.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { outdatedHostStateOf, provisionedServerOf } from '../../domain/hosts/claims.ts';
import { NO_ERROR } from '../../domain/hosts/faults.ts';
import type { StateChanges } from '../../domain/hosts/lifecycle.ts';
import { setEntry } from '../../operator/objects.ts';
import type { HostScope } from './scope.ts';
import type { Transition } from './transition.ts';

// A machine gets its provider ID from a provisioned host. Beside such a machine, a host in any other state has come
// back from a backup, and going on from there would reboot or reinstall a running node.

/** These requests may have been carried out already, which only the lost host state knew. So they are dropped. */
const OUTDATED_REQUESTS = [
  REBOOT_ANNOTATION,
  WIPE_DISK_ANNOTATION,
  ERASE_ANNOTATION,
  RELEASE_ANNOTATION,
  HAND_OVER_ANNOTATION,
];

/** Throws unless the host state is current, or the user has asked to keep the node. */
export async function keepNodeOnRequest(host: HostScope): Promise<Transition | undefined> {
  const { scope, machine, spec, state } = host;
  if (!machine || machine.metadata.deletionTimestamp) return undefined;
  const outdated = outdatedHostStateOf(scope, host.object, machine);
  if (!outdated) return undefined;
  const isOnThisServer = provisionedServerOf(scope, machine) === spec.serverID;
  // A provisioned host needs `installImage`, which the machine's controller writes.
  if (!host.isAskedTo(KEEP_NODE_ANNOTATION) || !isOnThisServer || !state.installImage) throw outdated;
  const install = knownInstallOf(host);
  const installedDisks = install.installedDisks ?? host.hintedDisks;
  return {
    to: 'provisioned',
    changes: { ...NO_ERROR, ...install, installedDisks, rescueHostKeys: undefined },
    fulfils: [KEEP_NODE_ANNOTATION, ...OUTDATED_REQUESTS],
    alongside: (draft) => setEntry(draft, 'annotations', PERMANENT_ERROR_ANNOTATION),
    event: { reason: 'NodeKept', message: `The running node of ${machine.metadata.name} counts as provisioned` },
  };
}

/**
 * What outdated host state knows of the running node's install. If that install had not begun at the time, its disks
 * and keys are an earlier install's, and are dropped.
 */
export function knownInstallOf({ object, state, disks }: HostScope): StateChanges {
  const node = {
    disks: 'dirty',
    servedCluster: clusterNameOf(object) ?? state.servedCluster,
    erase: undefined,
  } as const;
  if (disks !== 'clean') return { ...node, installedDisks: state.installedDisks };
  return { ...node, installedDisks: undefined, hostKeys: undefined, systemVolumes: undefined };
}
