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
import { forgetVSwitch, leaveVSwitch } from '../../vswitch/host.ts';
import { normalWwn } from '../disks.ts';
import { isSetAside, noteSetAside } from '../faults.ts';
import { showVlan } from '../hardware.ts';
import type { Host } from '../host.ts';
import { quotable } from '../jobs.ts';
import { assertOnlyHostOfServer, notListed, readListing, rename } from '../listing.ts';
import { RebootsExhausted } from '../reboot.ts';
import { NO_ERROR, NO_REBOOT, writeRecord } from '../record.ts';
import { inNewRescue } from '../rescue.ts';
import { installedShell, isOutOfReach } from '../shells.ts';

/** Takes the node's credentials off the server, leaves the vSwitch, and frees the host. */
export async function deprovisioning(host: Host): Promise<void> {
  const { pass, machine } = host;
  if ([pass.object, machine].some((object) => object && isRequested(object, ABANDON_ANNOTATION))) {
    if (!host.record.isClean) await giveUpCleaning(host, 'Its clean-up was abandoned');
    await forgetVSwitch(pass);
  } else {
    // A host that never got as far as Robot needs no credentials to be freed.
    if (!host.record.isClean) await cleanUp(host);
    if (host.record.vSwitch?.ownsMembership) await leaveVSwitch(pass, await host.robot());
    else await forgetVSwitch(pass);
  }
  await showVlan(host, undefined);
  await release(host);
}

async function cleanUp(host: Host): Promise<void> {
  assertOnlyHostOfServer(host);
  if (!(await readListing(host))?.server_ip) return giveUpCleaning(host, notListed(host));
  await rename(host, (name) => name.replace(/^bm-/, ''));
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
  const message = `${cause}. The server may still hold a node's credentials: wipe it`;
  // A host that is already set aside keeps its first reason.
  if (isSetAside(host.pass.object)) host.pass.warn('CleanUpFailed', message);
  else await noteSetAside(host, 'CleanUpFailed', message);
  await host.note({ isClean: true });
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
      isClean: undefined,
    });
    delete draft.spec.consumerRef;
    setEntry(draft, 'labels', CLUSTER_NAME_LABEL);
    for (const request of [RELEASE_ANNOTATION, REBOOT_ANNOTATION]) setEntry(draft, 'annotations', request);
    if (draft.metadata.deletionTimestamp) return;
    setEntry(draft, 'annotations', ABANDON_ANNOTATION);
    removeFinalizers(draft, finalizersOf(HetznerBareMetalHost));
  });
  pass.event('HostReleased', 'The host is free');
}
