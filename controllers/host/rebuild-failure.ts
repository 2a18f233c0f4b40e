import type { HostState } from '../../api/host-state.ts';
import { presentDisksBeingAdded, withRebuildGivenUp } from '../../domain/hosts/disk-swaps.ts';
import { protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { namedDisks } from '../../domain/hosts/root-disks.ts';
import { readJob } from '../../hetzner/host-jobs.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import { REBUILD_JOB, recordLostMembers, wipeHalfCopies } from '../../hetzner/raid.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';
import type { Transition } from './transition.ts';

// The ways in which a rebuild ends without its new disk. The node then runs on the disks that are left.

export const RETRY_MS = 60_000;
const MAX_TRIES = 3;

export async function problemOf(host: HostScope, cause: string): Promise<HostState['rebuildProblem']> {
  return { message: await host.redact(cause), namedDisks: namedDisks(host.spec.rootDeviceHints) };
}

export function countTry(host: HostScope): void {
  host.stageState({ rebuildTries: (host.state.rebuildTries ?? 0) + 1 });
}

export function hasTriesLeft({ state }: HostScope): boolean {
  return (state.rebuildTries ?? 0) < MAX_TRIES;
}

/** For a script that has failed for another cause than the copy. Throws until the tries are used up. */
export async function retryOrGiveUp(host: HostScope, shell: Shell, failure: ScriptFailed): Promise<Transition> {
  const cause = await host.redact(failure.message);
  // A job that hangs keeps the disks until the reboot.
  const isHanging = failure.reason === 'InstallTimedOut';
  if (hasTriesLeft(host) && !isHanging) {
    const message = `Try ${host.state.rebuildTries ?? 1} of ${MAX_TRIES} has failed: ${cause}`;
    throw new Waiting('RebuildingRAID', message, RETRY_MS);
  }
  const problem = isHanging ? `its job hangs. ${cause}` : `it has failed ${MAX_TRIES} times in rescue. ${cause}`;
  return giveUp(host, problem, async () => {
    // With no job in this boot, nothing has checked whose disks these are.
    if (!(await readJob(shell, REBUILD_JOB)) || host.protectedSystemDisks.length > 0) return;
    const added = presentDisksBeingAdded(host.state, protectedWwnsOf(host.object));
    await host.beforeOutsideWrite();
    if (added.length > 0) await wipeHalfCopies(shell, host.state.installedDisks ?? [], added, { holdOnlyCopies: true });
    await prepareForLoss(host, shell);
  });
}

/** Lets the node boot without the members that it has lost. */
export async function prepareForLoss(host: HostScope, shell: Shell): Promise<void> {
  await host.beforeOutsideWrite();
  await recordLostMembers(shell, host.state.installedDisks ?? []);
}

/** What has stopped the rebuild may stop `tidyUp` too, and must not keep the node down. */
export async function giveUp(host: HostScope, cause: string, tidyUp?: () => Promise<void>): Promise<Transition> {
  let note = '';
  try {
    await tidyUp?.();
  } catch (error) {
    if (!(error instanceof ScriptFailed) || error.reason === 'DiskNotFound') throw error;
    note = `. The disks could not be readied for a boot without it (${error.message}), so check that the node comes up`;
  }
  const rebuildProblem = await problemOf(host, cause + note);
  const changes = { rebuildProblem, formerDisks: withRebuildGivenUp(host.state), rebuildTries: undefined };
  return { to: 'booting-after-repair', changes };
}

/** Only a reboot could show whether the rebuild has ended, and that is the user's to ask for. */
export async function leaveNodeRunning(host: HostScope): Promise<Transition> {
  const cause = 'the node runs again, as after a restore, so the end of the rebuild was not seen';
  const remedy = 'If its arrays have the new disk, it is enough to name the present members in the hints';
  const { changes } = await giveUp(host, `${cause}. ${remedy}`);
  return { to: 'provisioned', changes: { ...changes, rescueHostKeys: undefined, errorCount: 0 } };
}
