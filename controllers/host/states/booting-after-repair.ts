import { REBOOT_ANNOTATION } from '../../../api/names.ts';
import { readBootID, type Shell } from '../../../hetzner/host-shell.ts';
import { HostKeyMismatch, SshUnreachable } from '../../../hetzner/ssh.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { notListed, refreshListing } from '../listing.ts';
import { leaveRescue } from '../rescue.ts';
import { hasNodeReported, isNodeBack } from '../running-node.ts';
import type { HostScope } from '../scope.ts';
import { installedShell, isOutOfReach } from '../shells.ts';
import { assertSystemSurvives } from '../system-disks.ts';
import type { Transition } from '../transition.ts';

/** Boots the node again, if the repair has left enough of its disks. */
export async function bootingAfterRepair(host: HostScope): Promise<Transition> {
  host.waitForConsumer();
  if (!(await refreshListing(host))) throw new Stalled('ServerNotFound', notListed(host));
  // A rebuild has seen whether the arrays start, which for RAID 10 no count of disks can tell.
  if (!host.state.rebuildProblem) assertSystemSurvives(host);
  await bootNode(host);
  return {
    to: 'provisioned',
    changes: { rescueHostKeys: undefined, errorCount: 0 },
    // The system has only just booted, so a reboot that was asked for meanwhile is done.
    fulfils: [REBOOT_ANNOTATION],
    event: {
      reason: 'ServiceModeEnded',
      message: 'The hardware has been read, and the installed system has been booted again',
    },
  };
}

/** Where we may not log in, sending the reboot is all that can be done. */
async function bootNode(host: HostScope): Promise<void> {
  const shell = await installedShell(host);
  const isSent = host.reboot.elapsedMs !== undefined;
  if (!shell) return isSent || (await isNodeBack(host)) ? undefined : leaveRescue(host);
  if (hasNodeReported(host) || (await answers(host, shell))) return;
  await leaveRescue(host);
  throw host.poll('BootingInstalledSystem', 'Waiting for the installed system to answer', host.reboot.elapsedMs);
}

/** Whether the installed system answers. Its keys may have changed, so any answer but the rescue system's counts. */
async function answers({ state }: HostScope, shell: Shell): Promise<boolean> {
  try {
    await readBootID(shell);
    return true;
  } catch (error) {
    if (!isOutOfReach(error)) throw error;
    if (error instanceof HostKeyMismatch) return !state.rescueHostKeys?.includes(error.fingerprint);
    return !(error instanceof SshUnreachable);
  }
}
