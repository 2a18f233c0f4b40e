import type { DiskErase } from '../../../api/disk-erase.ts';
import { ERASE_ANNOTATION, PERMANENT_ERROR_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import type { StallReason } from '../../../api/reasons/all.ts';
import {
  describeErase,
  describeErased,
  describeProgress,
  eraseTimeoutMs,
  isEntryOf,
  withProgress,
} from '../../../domain/hosts/erase.ts';
import { NO_ERROR } from '../../../domain/hosts/faults.ts';
import { protectedNamesOf, protectedWwnsOf } from '../../../domain/hosts/protected-disks.ts';
import { pollAgain } from '../../../domain/install/rescue-job.ts';
import { pollWhileSilent } from '../../../domain/install/rescue-session.ts';
import { ERASE_JOB, eraseJob, readEraseProgress, stopErase } from '../../../hetzner/disk-erase.ts';
import { type Disk, describeDisks, type Examination, examineDisks } from '../../../hetzner/disks.ts';
import { type Job, NotInRescue, readJob, startJob } from '../../../hetzner/host-jobs.ts';
import { ScriptFailed, type Shell } from '../../../hetzner/host-shell.ts';
import { SshLoginRefused, SshUnreachable } from '../../../hetzner/ssh.ts';
import { hasCode } from '../../../operator/client.ts';
import type { Notice } from '../../../operator/events.ts';
import { setEntry } from '../../../operator/objects.ts';
import { Stalled, type Waiting } from '../../../operator/outcomes.ts';
import { noteDataDisks } from '../data-disks.ts';
import { disksNamed } from '../disk-wipe.ts';
import { planErase } from '../erase-plan.ts';
import { doubtAboutErase, isGivenUp, presentErase } from '../erase-request.ts';
import { assertOnlyHostOfServer } from '../exclusive-use.ts';
import { inspect } from '../hardware.ts';
import { notListed } from '../listing.ts';
import { RebootsExhausted } from '../reboot.ts';
import { inNewRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { listingForReboot } from '../server-name.ts';
import { isOutOfReach, rescueSession } from '../shells.ts';
import type { Transition } from '../transition.ts';

/** These end the erase until the user asks again. Left to wait, it would act on whatever the disks hold by then. */
const FINAL_REASONS: StallReason[] = [
  'EraseFailed',
  'EraseOutdated',
  'ProtectedDiskMissing',
  'ServerNotFound',
  'ServesAnotherCluster',
  'DuplicateServer',
  'ServerInUse',
];

/** Erases a free host's disks in a verified rescue system. Removing or changing the annotation calls it off. */
export async function erasing(host: HostScope): Promise<Transition> {
  const erase = presentErase(host);
  if (!erase || isGivenUp(host) || doubtAboutErase(host)) return callOff(host);
  try {
    if (!host.reboot.isDone && !(await listingForReboot(host, { notBefore: host.enteredAt }))?.server_ip)
      throw new Stalled('ServerNotFound', notListed(host));
    return await inNewRescue(host, (shell) => eraseInRescue(host, shell, erase));
  } catch (error) {
    const isFinal = error instanceof Stalled && FINAL_REASONS.includes(error.reason);
    if (!isFinal && !(error instanceof RebootsExhausted || error instanceof ScriptFailed)) throw error;
    await stopJob(host).catch(unlessUnaskable);
    const failure = { failureReason: isFinal ? error.reason : 'EraseFailed', failureMessage: error.message };
    return backToFree(host, { ...(host.state.erase ?? erase), ...failure });
  }
}

async function eraseInRescue(host: HostScope, shell: Shell, stored: DiskErase): Promise<Transition> {
  const found = await readJob(shell, ERASE_JOB);
  const erase = found ? stored : await start(host, shell, stored);
  const job = found ?? (await readJob(shell, ERASE_JOB));
  const progress = await readEraseProgress(shell);
  const disks = erase.disks.map((entry) => withProgress(entry, progress));
  for (const [index, disk] of disks.entries()) {
    if (!disk.erasedAt || erase.disks[index]?.erasedAt) continue;
    const message = `Server ${host.spec.serverID}: erased ${describeErased(disk)}`;
    await record(host, { type: 'Normal', reason: 'DiskErased', message }, `${disk.name} ${disk.erasedAt}`);
  }
  await host.updateState({ erase: { ...erase, disks } });
  const left = disks.filter(({ erasedAt }) => !erasedAt);
  const late = left.find(({ name }) => protectedWwnsOf(host.object).includes(name));
  const stopped = late && `The erase is stopped, since ${late.name} is now in spec.protectedDisks`;
  if (job?.isRunning) {
    assertInTime(host, job, disks);
    if (!stopped) throw pollAgain('Erasing', `Erasing ${describeProgress(progress)}`, job.ageMs);
    await host.beforeOutsideWrite();
    await stopErase(shell);
    throw waitForStep(stopped, job);
  }
  if (job?.failure) throw job.failure;
  const examination = await examineDisks(shell);
  noteDataDisks(host, examination, host.state.installedDisks ?? []);
  if (left.length === 0) return finish(host, { ...erase, disks }, examination);
  const causes = left.map(({ name, note = 'its erase has ended with no result' }) => `${name} is not erased: ${note}`);
  throw new Stalled('EraseFailed', stopped ?? causes.join('; '));
}

async function start(host: HostScope, shell: Shell, stored: DiskErase): Promise<DiskErase> {
  host.assertNotInMaintenance();
  assertOnlyHostOfServer(host);
  await inspect(host, shell);
  const { erase, targets } = await planErase(host, shell, await examineDisks(shell), stored);
  await host.beforeOutsideWrite({ erase, isInspectionDue: false });
  const names = targets.map((disk) => describeDisks([disk]));
  if (names.length > 0) await startJob(shell, ERASE_JOB, eraseJob(names, protectedNamesOf(host.object)));
  return erase;
}

/** The reboot for a next machine or erase would cut a drive's own erase short, and leave the drive locked. */
function waitForStep(cause: string, job: Job): Waiting {
  return pollAgain('Erasing', `${cause}. Waiting for the step that is under way`, job.ageMs);
}

function isInTime({ state }: HostScope, job: Job): boolean {
  return job.ageMs <= eraseTimeoutMs(state.erase?.disks ?? [], state.hardwareDetails?.storage);
}

function assertInTime(host: HostScope, job: Job, disks: DiskErase['disks']): void {
  if (isInTime(host, job)) return;
  const names = disks.flatMap(({ name, erasedAt }) => (erasedAt ? [] : name)).join(', ');
  throw new Stalled('EraseFailed', `The erase of ${names} has not ended in ${Math.floor(job.ageMs / 3_600_000)} hours`);
}

/** Call before the host state shows it: a retry in between sends the same Event, which is stored once. */
async function record({ scope }: HostScope, notice: Notice, occurrence: string): Promise<void> {
  scope.log.info({ reason: notice.reason }, notice.message);
  try {
    await scope.runtime.events.sendOnce(scope.object, notice, occurrence);
  } catch (error) {
    // A namespace that is being deleted refuses new Events.
    if (!hasCode(error, 403)) throw error;
  }
}

async function finish(host: HostScope, erased: DiskErase, examination: Examination): Promise<Transition> {
  const { scope, state, spec } = host;
  const erase = { ...erased, request: undefined, volumes: undefined, finishedAt: scope.clock.stamp() };
  const message = describeErase(spec.serverID, erase);
  await record(host, { type: 'Normal', reason: 'EraseDone', message }, erase.startedAt);
  // Not what the annotation names by now: `all` may have come to include a disk that the job never had.
  const isErased = (disk: Disk): boolean => erase.disks.some((one) => one.name === disk.device || isEntryOf(disk, one));
  const toWipe = disksNamed(host, examination.disks, WIPE_DISK_ANNOTATION);
  const fulfils = [ERASE_ANNOTATION, ...(toWipe.length > 0 && toWipe.every(isErased) ? [WIPE_DISK_ANNOTATION] : [])];

  const erasedNames = examination.disks.filter(isErased).flatMap(({ names }) => names);
  const isSystemGone =
    (state.installedDisks?.length
      ? state.installedDisks.every((wwn) => erasedNames.includes(wwn))
      : examination.disks.every(isErased)) && !examination.volumes.some(({ system }) => system?.hasKubeletCredentials);
  if (host.disks === 'clean' || !isSystemGone) return { ...backToFree(host, erase), fulfils };
  // That is the clean-up that had failed. The rest of the release gives back the server's name and address.
  const isCleared = state.errorReason === 'CleanUpFailed';
  return {
    to: 'deprovisioning',
    changes: { ...(isCleared && NO_ERROR), erase, disks: 'clean', hostKeys: undefined },
    fulfils,
    alongside: (draft) => isCleared && setEntry(draft, 'annotations', PERMANENT_ERROR_ANNOTATION),
  };
}

/** Asks the job to end, and gives it while it still runs. */
async function stopJob(host: HostScope): Promise<Job | undefined> {
  if (!host.state.rescueHostKeys || !host.reboot.isDone) return undefined;
  const shell = await rescueSession(host).shell();
  await host.beforeOutsideWrite();
  await stopErase(shell);
  const job = await readJob(shell, ERASE_JOB);
  return job?.isRunning ? job : undefined;
}

function unlessUnaskable(error: unknown): undefined {
  if (!isOutOfReach(error) && !(error instanceof NotInRescue) && !(error instanceof Stalled)) throw error;
}

/** The network or the rescue key may be at fault, and the job would go on erasing a host that counts as free. */
function waitWhileSilent(host: HostScope, error: unknown): undefined {
  const isLockedOut = error instanceof SshLoginRefused || error instanceof Stalled;
  if (!isLockedOut && !(error instanceof SshUnreachable)) return unlessUnaskable(error);
  const problem = isLockedOut ? `cannot be stopped: ${error.message}` : 'the rescue system does not answer';
  const wait = pollWhileSilent(host, 'RescueSystemUnreachable', `The erase is called off, but ${problem}`);
  if (wait) throw wait;
  const risk = `It may go on until server ${host.spec.serverID} is reset`;
  host.scope.warn('RescueSystemLost', `The erase is called off, but ${problem}. ${risk}`);
}

async function callOff(host: HostScope): Promise<Transition> {
  const { erase } = host.state;
  const job = isGivenUp(host) ? undefined : await stopJob(host).catch((error) => waitWhileSilent(host, error));
  if (job && isInTime(host, job)) throw waitForStep('The erase is called off', job);
  const left = erase?.disks.flatMap(({ name, erasedAt }) => (erasedAt ? [] : name)).join(', ');
  const message = `The erase of server ${host.spec.serverID} is called off. ${left || 'Its disks'} may still hold data`;
  host.scope.warn('EraseCalledOff', message);
  return backToFree(host, erase && { ...erase, request: undefined });
}

function backToFree({ state }: HostScope, erase: DiskErase | undefined): Transition {
  const ended = erase && { ...erase, volumes: undefined };
  return { to: 'free', changes: { erase: ended, hetznerClusterRef: state.heldFor ? state.hetznerClusterRef : '' } };
}
