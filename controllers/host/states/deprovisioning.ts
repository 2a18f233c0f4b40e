import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import {
  ABANDON_ANNOTATION,
  CLUSTER_NAME_LABEL,
  finalizersOf,
  REBOOT_ANNOTATION,
  RELEASE_ANNOTATION,
} from '../../../api/names.ts';
import { endMembership, forgetVSwitch } from '../../../domain/addresses/allocation.ts';
import { waitForHandOver } from '../../../domain/failover/hand-over.ts';
import { awaitsRemovalOfData } from '../../../domain/hosts/erase.ts';
import { isQuarantined, NO_ERROR } from '../../../domain/hosts/faults.ts';
import { isInspectionDue } from '../../../domain/hosts/lifecycle.ts';
import { protectedNamesOf } from '../../../domain/hosts/protected-disks.ts';
import { normalWwn } from '../../../domain/hosts/root-disks.ts';
import { writeHostState } from '../../../domain/hosts/state.ts';
import { type Disk, describeDisks, examineDisks, type Volume, wipeDisks } from '../../../hetzner/disks.ts';
import { readHardware } from '../../../hetzner/hardware.ts';
import { ScriptFailed, type Shell } from '../../../hetzner/host-shell.ts';
import { cleanUpNode } from '../../../hetzner/installed-system.ts';
import { removeFinalizers, setEntry } from '../../../operator/objects.ts';
import { noteDataDisks } from '../data-disks.ts';
import { assertNotReinstalled } from '../disk-owner.ts';
import { assertHostOfNoOtherNode, assertOnlyHostOfServer } from '../exclusive-use.ts';
import { noteQuarantine, uncleanWarning } from '../faults.ts';
import { showVlan } from '../hardware.ts';
import { confirmHold } from '../hold.ts';
import { notListed, refreshListing } from '../listing.ts';
import { disksNamedBy, disksOfNode, uuidsOn } from '../node-disks.ts';
import { RebootsExhausted } from '../reboot.ts';
import { inNewRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { adoptName, listingForReboot, restoreName } from '../server-name.ts';
import { installedShell, isOutOfReach } from '../shells.ts';
import { inspectAfterRepair, rebuiltDisks } from '../system-disks.ts';
import type { Transition } from '../transition.ts';

/** Takes the node's credentials off the server, and frees the host. It leaves the vSwitch, unless it is held. */
export async function deprovisioning(host: HostScope): Promise<Transition> {
  const { scope } = host;
  const isToBeCleaned = host.disks === 'dirty';
  if (host.isAbandoned) {
    if (isToBeCleaned) await giveUpCleaning(host, 'Its clean-up was abandoned');
    await host.updateState({ heldFor: undefined });
  } else {
    // A host that never got as far as Robot needs no credentials to be freed.
    if (isToBeCleaned) await cleanUp(host);
    assertHostOfNoOtherNode(host);
    // Until the server is clean, it keeps the node's name in Robot, which tells other clusters to leave it alone.
    if (host.disks === 'clean' && host.state.serverName) {
      await restoreName(host, await refreshListing(host, { notBefore: host.enteredAt }));
    }
    await confirmHold(host);
    if (host.state.vSwitch?.ownsMembership && !host.state.heldFor) await endMembership(scope, await host.robot());
  }
  if (host.disks === 'clean' && !host.state.heldFor) await forgetVSwitch(scope);
  showVlan(host, undefined);
  return release(host);
}

async function cleanUp(host: HostScope): Promise<void> {
  assertOnlyHostOfServer(host);
  if (!host.state.hetznerClusterRef) return giveUpCleaning(host, 'Its host state is lost');
  waitForHandOver(host.scope, host.enteredAt);
  const [protectedDisk] = host.protectedSystemDisks;
  if (protectedDisk)
    return giveUpCleaning(host, `It was installed on ${protectedDisk}, which is in spec.protectedDisks`);
  const server = await listingForReboot(host, { notBefore: host.enteredAt });
  if (!server?.server_ip) return giveUpCleaning(host, notListed(host));
  await adoptName(host, server);
  const isRescueUnderWay = host.reboot.previousRescueBoot !== undefined;
  if (!isRescueUnderWay && (await cleanUpInPlace(host)))
    return host.storeOutcome((draft) => writeHostState(draft, { disks: 'clean' }));
  if (host.spec.maintenanceMode) return giveUpCleaning(host, 'It does not answer over SSH, and is in maintenance');
  try {
    await wipeFromRescue(host);
  } catch (error) {
    if (!(error instanceof RebootsExhausted || error instanceof ScriptFailed)) throw error;
    await giveUpCleaning(host, await host.redact(error.message));
  }
}

async function cleanUpInPlace(host: HostScope): Promise<boolean> {
  const shell = await installedShell(host);
  if (!shell) return false;
  await host.beforeOutsideWrite();
  try {
    await cleanUpNode(shell, protectedNamesOf(host.object), host.state.vSwitch?.vlanID);
  } catch (error) {
    if (!isOutOfReach(error)) throw error;
    const cause = await host.redact(error.message);
    host.scope.warn('FailedResetKubeAdm', `${cause}. Cleaning up from the rescue system instead`);
    return false;
  }
  host.scope.event('SuccessfulResetKubeAdm', "The kubelet is stopped, and the node's credentials are removed");
  return true;
}

/** The reboot ends whatever runs, an installer too. Only disks that are seen to hold this node's system are wiped. */
async function wipeFromRescue(host: HostScope): Promise<void> {
  const installed = (): string[] => host.state.installedDisks ?? [];
  if (installed().length === 0) return giveUpCleaning(host, 'It is not known which disks it was installed on');
  const present = await inNewRescue(host, async (shell) => {
    // The disks that a technician has taken out are no longer ours to wipe.
    if (isInspectionDue(host.state)) await inspectAfterRepair(host, shell);
    // A disk of an array may have been replaced since. The others must be wiped all the same.
    const found = (await readHardware(shell)).storage.map(({ wwn = '' }) => normalWwn(wwn));
    const examination = await examineDisks(shell);
    const wwns = [...installed().filter((wwn) => found.includes(wwn)), ...rebuiltDisks(host, examination)];
    await assertNotReinstalled(host, shell, examination, wwns);
    const listed = disksNamedBy(wwns, examination);
    if (listed.length < wwns.length)
      throw new ScriptFailed('CleanUpFailed', `Not all of ${wwns.join(', ')} can be read`);
    noteDataDisks(host, examination, wwns);
    await wipeSystem(host, shell, disksOfNode(host, examination, listed), examination.volumes);
    return wwns;
  });
  const missing = installed().filter((wwn) => !present.includes(wwn));
  if (missing.length > 0)
    return giveUpCleaning(host, `It was installed on ${missing.join(', ')}, which it no longer has`);
  await host.storeOutcome((draft) =>
    writeHostState(draft, { disks: 'clean', hostKeys: undefined, isInspectionDue: false }),
  );
}

async function wipeSystem(host: HostScope, shell: Shell, disks: Disk[], volumes: Volume[]): Promise<void> {
  if (disks.length === 0) return;
  // An interrupted wipe leaves no system to recognise, so a retry finds the disks by these volume UUIDs.
  await host.beforeOutsideWrite({ systemVolumes: uuidsOn(disks, volumes) });
  await wipeDisks(
    shell,
    disks.flatMap(({ names }) => names[0] ?? []),
  );
  host.scope.event('WipeDiskDone', `Wiped ${describeDisks(disks)}`);
}

async function giveUpCleaning(host: HostScope, cause: string): Promise<void> {
  const message = `${cause}. ${uncleanWarning(host)}`;
  const { errorMessage = '' } = host.state;
  if (!isQuarantined(host.object)) await noteQuarantine(host, 'CleanUpFailed', message);
  // A quarantined host keeps its first reason. But clearing that error (by removing the permanent-error annotation)
  // frees its address too, so the user must read both messages.
  else if (!errorMessage.endsWith(uncleanWarning(host))) {
    await host.updateState({ errorMessage: `${errorMessage}. ${message}` });
    host.scope.warn('CleanUpFailed', message);
  }
  await host.updateState({ disks: 'clean-up-failed' });
}

function release({ object, disks, state: { heldFor, hetznerClusterRef } }: HostScope): Transition {
  const isClean = disks === 'clean';
  return {
    to: 'free',
    changes: {
      ...(isQuarantined(object) ? {} : NO_ERROR),
      disks: isClean ? 'clean' : 'dirty',
      hetznerClusterRef: heldFor ? hetznerClusterRef : '',
      replacedDisks: undefined,
      newDisks: undefined,
      rebuildProblem: undefined,
      rebuildTries: undefined,
      systemVolumes: undefined,
      reusedBy: undefined,
      installImage: undefined,
      userData: undefined,
      sshSpec: undefined,
      sshStatus: undefined,
    },
    fulfils: [RELEASE_ANNOTATION, REBOOT_ANNOTATION],
    alongside: (draft) => {
      delete draft.spec.consumerRef;
      if (heldFor) return;
      setEntry(draft, 'labels', CLUSTER_NAME_LABEL);
      if (draft.metadata.deletionTimestamp) return;
      setEntry(draft, 'annotations', ABANDON_ANNOTATION);
      // A dirty host keeps its address, and so its finalizer, which frees the address when the host is deleted. An
      // address is never freed just because its host is missing.
      if (isClean && !awaitsRemovalOfData(draft)) removeFinalizers(draft, finalizersOf(HetznerBareMetalHost));
    },
    event: { reason: 'HostReleased', message: heldFor ? `The host is held for ${heldFor}` : 'The host is free' },
  };
}
