import type { HostState } from '../../api/host-state.ts';
import {
  HAND_OVER_ANNOTATION,
  KEEP_NODE_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  REBOOT_ANNOTATION,
  RELEASE_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../api/names.ts';
import { outdatedHostStateOf, provisionedServerOf } from '../../domain/hosts/claims.ts';
import { NO_ERROR } from '../../domain/hosts/faults.ts';
import { fulfilRequest } from '../../domain/hosts/requests.ts';
import { namedDisks } from '../../domain/hosts/root-disks.ts';
import { setEntry } from '../../operator/objects.ts';
import type { HostScope } from './scope.ts';

// A machine gets its provider ID from a provisioned host. Beside such a machine, a host in any other state has come
// back from a backup, and going on from there would reboot or reinstall a running node.

/** These requests may have been carried out already, which only the lost host state knew. So they are dropped. */
const OUTDATED_REQUESTS = [REBOOT_ANNOTATION, WIPE_DISK_ANNOTATION, RELEASE_ANNOTATION, HAND_OVER_ANNOTATION];

/** Throws unless the host state is current, or the user has asked to keep the node. */
export async function catchUpWithMachine(host: HostScope): Promise<void> {
  const { scope, machine, spec, state } = host;
  if (!machine || machine.metadata.deletionTimestamp) return;
  const outdated = outdatedHostStateOf(scope, scope.object, machine);
  if (!outdated) return;
  const isOnThisServer = provisionedServerOf(scope, machine) === spec.serverID;
  // The machine first writes what to install, which a provisioned host needs.
  if (!host.isAskedTo(KEEP_NODE_ANNOTATION) || !isOnThisServer || !state.installImage) throw outdated;
  const install = knownInstallOf(state);
  await host.enter(
    'provisioned',
    {
      ...NO_ERROR,
      ...install,
      installedDisks: install.installedDisks ?? namedDisks(spec.rootDeviceHints),
      rescueHostKeys: undefined,
      isCleanUpGivenUp: undefined,
    },
    (draft) => {
      setEntry(draft, 'annotations', PERMANENT_ERROR_ANNOTATION);
      for (const annotation of [KEEP_NODE_ANNOTATION, ...OUTDATED_REQUESTS]) fulfilRequest(draft, annotation);
    },
  );
  scope.event('NodeKept', `The running node of ${machine.metadata.name} counts as provisioned`);
}

/**
 * What outdated host state knows of the running node's install. If that install had not begun at the time, its disks
 * and keys are an earlier install's, and are dropped.
 */
export function knownInstallOf({ isClean, installedDisks, hostKeys }: HostState): Partial<HostState> {
  if (isClean === false) return { isClean, installedDisks, hostKeys };
  return { isClean: false, installedDisks: undefined, hostKeys: undefined, systemVolumes: undefined };
}
