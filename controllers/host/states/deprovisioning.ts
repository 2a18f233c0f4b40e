import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import {
  ABANDON_ANNOTATION,
  CLUSTER_NAME_LABEL,
  finalizersOf,
  isRequested,
  REBOOT_ANNOTATION,
  RELEASE_ANNOTATION,
} from '../../../api/names.ts';
import { wipeDisks } from '../../../hetzner/disks.ts';
import { readHardware } from '../../../hetzner/hardware.ts';
import { ScriptFailed } from '../../../hetzner/host-shell.ts';
import { cleanUpNode } from '../../../hetzner/installed-system.ts';
import { removeFinalizers, setEntry } from '../../../operator/objects.ts';
import { endMembership, forgetVSwitch } from '../../vswitch/host.ts';
import { normalWwn } from '../disks.ts';
import { assertNoOtherMark } from '../disks-owner.ts';
import { assertHostOfNoOtherNode, assertOnlyHostOfServer } from '../exclusive-use.ts';
import { isSetAside, noteSetAside, uncleanWarning } from '../faults.ts';
import { showVlan } from '../hardware.ts';
import type { Host } from '../host.ts';
import { quotable } from '../jobs.ts';
import { notListed, peekAtListing, readListing } from '../listing.ts';
import { RebootsExhausted } from '../reboot.ts';
import { NO_ERROR, NO_REBOOT, recordOf, writeRecord } from '../record.ts';
import { fulfilRequest } from '../requests.ts';
import { inNewRescue } from '../rescue.ts';
import { adoptName, restoreName } from '../server-name.ts';
import { installedShell, isOutOfReach } from '../shells.ts';

/** Takes the node's credentials off the server, leaves the vSwitch, and frees the host. */
export async function deprovisioning(host: Host): Promise<void> {
  const { pass, machine } = host;
  const isToBeCleaned = !host.record.isClean && !host.record.isCleanUpGivenUp;
  if ([pass.object, machine].some((object) => object && isRequested(object, ABANDON_ANNOTATION))) {
    if (isToBeCleaned) await giveUpCleaning(host, 'Its clean-up was abandoned');
  } else {
    // A host that never got as far as Robot needs no credentials to be freed.
    if (isToBeCleaned) await cleanUp(host);
    assertHostOfNoOtherNode(host);
    // Until it is clean, its name warns other clusters off.
    if (host.record.isClean && host.record.serverName) {
      await restoreName(host, await peekAtListing(host, { notBefore: host.enteredAt }));
    }
    if (host.record.vSwitch?.ownsMembership) await endMembership(pass, await host.robot());
  }
  if (host.record.isClean) await forgetVSwitch(pass);
  await showVlan(host, undefined);
  await release(host);
}

async function cleanUp(host: Host): Promise<void> {
  assertOnlyHostOfServer(host);
  if (!host.record.hetznerClusterRef) return giveUpCleaning(host, 'Its record is lost');
  const server = await readListing(host, { notBefore: host.enteredAt });
  if (!server?.server_ip) return giveUpCleaning(host, notListed(host));
  await adoptName(host, server);
  const isRescueUnderWay = host.record.lastRescueBoot !== undefined;
  if (!isRescueUnderWay && (await cleanUpInPlace(host))) return host.note({ isClean: true });
  if (host.spec.maintenanceMode) return giveUpCleaning(host, 'It does not answer over SSH, and is in maintenance');
  try {
    await wipeFromRescue(host);
  } catch (error) {
    if (!(error instanceof RebootsExhausted || error instanceof ScriptFailed)) throw error;
    await giveUpCleaning(host, await quotable(host, error.message));
  }
}

async function cleanUpInPlace(host: Host): Promise<boolean> {
  const shell = await installedShell(host);
  if (!shell) return false;
  await host.intend();
  try {
    await cleanUpNode(shell, host.record.vSwitch?.vlanID);
  } catch (error) {
    if (!isOutOfReach(error)) throw error;
    const cause = await quotable(host, error.message);
    host.pass.warn('FailedResetKubeAdm', `${cause}. Cleaning up from the rescue system instead`);
    return false;
  }
  host.pass.event('SuccessfulResetKubeAdm', "The kubelet is stopped, and the node's credentials are removed");
  return true;
}

/** The reboot ends whatever runs, an installer too. Only the disks that were installed on are wiped. */
async function wipeFromRescue(host: Host): Promise<void> {
  const installed = host.record.installedDisks ?? [];
  if (installed.length === 0) return giveUpCleaning(host, 'It is not known which disks it was installed on');
  const present = await inNewRescue(host, async (shell) => {
    // A disk of an array may have been replaced since. The others must be wiped all the same.
    const found = (await readHardware(shell)).storage.map(({ wwn = '' }) => normalWwn(wwn));
    const wwns = installed.filter((wwn) => found.includes(wwn));
    await assertNoOtherMark(host, shell, wwns);
    await host.intend();
    await wipeDisks(shell, wwns);
    return wwns;
  });
  if (present.length > 0) host.pass.event('WipeDiskDone', `Wiped ${present.join(', ')}`);
  const missing = installed.filter((wwn) => !present.includes(wwn));
  if (missing.length > 0)
    return giveUpCleaning(host, `It was installed on ${missing.join(', ')}, which it no longer has`);
  await host.note({ isClean: true, hostKeys: undefined });
}

async function giveUpCleaning(host: Host, cause: string): Promise<void> {
  const message = `${cause}. ${uncleanWarning(host)}`;
  const { errorMessage = '' } = host.record;
  if (!isSetAside(host.pass.object)) await noteSetAside(host, 'CleanUpFailed', message);
  // It keeps its first reason. But lifting that frees its address too, so the user must read both.
  else if (!errorMessage.endsWith(uncleanWarning(host))) {
    await host.note({ errorMessage: `${errorMessage}. ${message}` });
    host.pass.warn('CleanUpFailed', message);
  }
  await host.note({ isClean: false, isCleanUpGivenUp: true });
}

async function release({ pass }: Host): Promise<void> {
  await pass.update((draft) => {
    writeRecord(draft, {
      ...NO_REBOOT,
      ...(isSetAside(draft) ? {} : NO_ERROR),
      provisioningState: undefined,
      lastUpdated: new Date().toISOString(),
      hetznerClusterRef: '',
      installImage: undefined,
      userData: undefined,
      sshSpec: undefined,
      sshStatus: undefined,
      isClean: recordOf(draft).isClean ? undefined : false,
      isCleanUpGivenUp: undefined,
    });
    delete draft.spec.consumerRef;
    setEntry(draft, 'labels', CLUSTER_NAME_LABEL);
    for (const request of [RELEASE_ANNOTATION, REBOOT_ANNOTATION]) fulfilRequest(draft, request);
    if (draft.metadata.deletionTimestamp) return;
    setEntry(draft, 'annotations', ABANDON_ANNOTATION);
    // An address that stays taken must go with the host, and a host that is merely missing frees none.
    if (recordOf(draft).isClean !== false) removeFinalizers(draft, finalizersOf(HetznerBareMetalHost));
  });
  pass.event('HostReleased', 'The host is free');
}
