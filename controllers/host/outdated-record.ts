import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HostRecord } from '../../api/host-record.ts';
import {
  KEEP_NODE_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  REBOOT_ANNOTATION,
  RELEASE_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../api/names.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Reader } from '../../operator/pass.ts';
import { provisionedServerOf } from './claimants.ts';
import { namedDisks } from './disks.ts';
import type { Host } from './host.ts';
import { NO_ERROR, stateOf } from './record.ts';
import { fulfilRequest } from './requests.ts';

// A machine gets its provider ID from a provisioned host. Beside such a machine, a host in any other state has come
// back from a backup, and going on from there would reboot or reinstall a running node.

/** The record that has been lost may have known that these had acted. */
const OUTDATED_REQUESTS = [REBOOT_ANNOTATION, WIPE_DISK_ANNOTATION, RELEASE_ANNOTATION];

/** Why the host must not be worked on, if its record is behind its machine. */
export function outdatedRecordOf(
  pass: Reader,
  host: HetznerBareMetalHost,
  machine: HetznerBareMetalMachine,
): Stalled | undefined {
  const state = stateOf(host);
  const serverID = state === 'provisioned' ? undefined : provisionedServerOf(pass, machine);
  if (serverID === undefined) return undefined;
  const cause = `Machine ${machine.metadata.name} has been provisioned on server ${serverID}, but the record of host ${host.metadata.name} says "${state || 'claimed'}", as after a restore from an old backup. The server is left alone`;
  const cure =
    serverID === host.spec.serverID
      ? `To keep the node, annotate the host with ${KEEP_NODE_ANNOTATION}; to replace it, delete the Machine`
      : `The host is server ${host.spec.serverID}, so delete the Machine`;
  return new Stalled('HostRecordOutdated', `${cause}. ${cure}`);
}

/** Throws unless the record is current, or the user has asked to keep the node. */
export async function catchUpWithMachine(host: Host): Promise<void> {
  const { pass, machine, spec, record } = host;
  if (!machine || machine.metadata.deletionTimestamp) return;
  const outdated = outdatedRecordOf(pass, pass.object, machine);
  if (!outdated) return;
  const isOnThisServer = provisionedServerOf(pass, machine) === spec.serverID;
  // The machine first writes its order, which a provisioned host needs.
  if (!host.isAskedTo(KEEP_NODE_ANNOTATION) || !isOnThisServer || !record.installImage) throw outdated;
  const install = knownInstallOf(record);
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
  pass.event('NodeKept', `The running node of ${machine.metadata.name} counts as provisioned`);
}

/** What an outdated record knows of the running node's install. Unless that had begun, it speaks of an earlier one. */
export function knownInstallOf({ isClean, installedDisks, hostKeys }: HostRecord): Partial<HostRecord> {
  if (isClean === false) return { isClean, installedDisks, hostKeys };
  return { isClean: false, installedDisks: undefined, hostKeys: undefined };
}
