import {
  disksBeingAdded,
  lostMembers,
  presentDisksBeingAdded,
  replacementsOf,
} from '../../../domain/hosts/disk-swaps.ts';
import { protectedWwnsOf } from '../../../domain/hosts/protected-disks.ts';
import { type FormerDisk, survives } from '../../../domain/hosts/root-disks.ts';
import { volumesOn } from '../../../domain/install/disk-contents.ts';
import { planRebuild } from '../../../domain/install/raid-rebuild.ts';
import { runJob } from '../../../domain/install/rescue-job.ts';
import { examineDisks } from '../../../hetzner/disks.ts';
import { ScriptFailed, type Shell } from '../../../hetzner/host-shell.ts';
import { REBUILD_JOB, readGeometry, rebuildJob, wipeHalfCopies } from '../../../hetzner/raid.ts';
import type { Script } from '../../../hetzner/ssh.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { isInstalledSince } from '../disk-owner.ts';
import { disksNamedBy } from '../node-disks.ts';
import { RebootsExhausted } from '../reboot.ts';
import {
  countTry,
  giveUp,
  hasTriesLeft,
  leaveNodeRunning,
  prepareForLoss,
  problemOf,
  RETRY_MS,
  retryOrGiveUp,
} from '../rebuild-failure.ts';
import { inRescue } from '../rescue.ts';
import { hasJustLostRescue, isNodeBack } from '../running-node.ts';
import type { HostScope } from '../scope.ts';
import { installedShell } from '../shells.ts';
import { assertSystemSurvives } from '../system-disks.ts';
import { RescueLost, type Transition } from '../transition.ts';

/** The job gives up by itself when a copy stands still. The largest hard disks take three days. */
const TIMEOUT_MS = 7 * 24 * 3_600_000;

const NO_REPLACEMENT = 'no disk is known to be the replacement';

/** No new disk can be added, so the node goes on without one. */
class NotRebuilt extends Error {}
/** Nor may the remaining disks be written to. */
class LeftAlone extends NotRebuilt {}

export function isToBeRebuilt(host: HostScope): boolean {
  const { installedDisks = [], replacedDisks = [] } = host.state;
  const isRedundant = survives(host.waitForConsumer().installImage, installedDisks.length + replacedDisks.length, 1);
  return isRedundant && installedDisks.length > 0 && replacedDisks.length > 0;
}

/** Adds new disks to the system's RAID, in the rescue system that has read the hardware. */
export async function rebuildingAfterRepair(host: HostScope): Promise<Transition> {
  host.waitForConsumer();
  try {
    return await inRescue(host, (shell) => rebuild(host, shell));
  } catch (error) {
    const isRescueGone = error instanceof RescueLost || error instanceof RebootsExhausted;
    if (!isRescueGone || hasJustLostRescue(host) || !(await isNodeBack(host))) throw error;
    return leaveNodeRunning(host);
  }
}

async function rebuild(host: HostScope, shell: Shell): Promise<Transition> {
  try {
    const { failure, sections } = await runJob(host.rescueSystem(shell), {
      name: REBUILD_JOB,
      waiting: ['RebuildingRAID', 'Adding the new disk to the RAID'],
      script: () => prepareJob(host, shell),
      retryMs: hasTriesLeft(host) ? RETRY_MS : undefined,
      timeoutMs: TIMEOUT_MS,
    });
    if (!failure) return finish(host, !sections.unfinished);
    // With this reason alone, the job has taken back what it left half copied.
    if (failure.reason === 'RebuildFailed') throw new NotRebuilt(failure.message);
    // A fresh inspection will show what has become of the disk.
    if (failure.reason === 'DiskNotFound') throw failure;
    return retryOrGiveUp(host, shell, failure);
  } catch (error) {
    if (error instanceof LeftAlone) return giveUp(host, error.message);
    if (error instanceof NotRebuilt) return giveUp(host, error.message, () => prepareForLoss(host, shell));
    if (!(error instanceof ScriptFailed) || error.reason === 'DiskNotFound') throw error;
    // This try has not got as far as its job.
    countTry(host);
    return retryOrGiveUp(host, shell, error);
  }
}

/** Looks at the disks, and stages the intent that is stored before the job starts. */
async function prepareJob(host: HostScope, shell: Shell): Promise<Script> {
  const { installedDisks: kept = [], replacedDisks = [], formerDisks = [] } = host.state;
  const protectedWwns = protectedWwnsOf(host.object);
  const replacements = replacementsOf(host.state, host.hintedDisks, protectedWwns);
  const examination = await examineDisks(shell, [...kept, ...replacements]);
  const contents = disksNamedBy(kept, examination).flatMap((disk) => volumesOn(disk, examination.volumes));
  const system = contents.find((volume) => volume.system?.layout.length)?.system;
  const hasDeadArray = contents.some(({ type, isOpened }) => type === 'linux_raid_member' && !isOpened);
  if (hasDeadArray || !system) assertSystemSurvives(host);
  if (hasDeadArray && !system) throw lostRaid(host);
  if (hasDeadArray) throw new LeftAlone('an array on the remaining disks does not start');
  if (!system) throw new LeftAlone('the remaining disks show no system that installimage has written');
  if (isInstalledSince(host, system)) throw new LeftAlone("the remaining disks hold another node's system");
  const [protectedDisk] = host.protectedSystemDisks;
  if (protectedDisk) throw new LeftAlone(`its member ${protectedDisk} is in spec.protectedDisks`);
  if (replacements.length === 0) throw new NotRebuilt(NO_REPLACEMENT);

  const { plan, problems } = planRebuild({
    examination,
    geometry: await readGeometry(shell, [...kept, ...replacements]),
    kept,
    lost: lostMembers(host.state),
    replacements,
    layout: system.layout,
    canWatchNode: host.settings.diskHealthIntervalMs > 0 && (await installedShell(host)) !== undefined,
  });
  const givenUp = presentDisksBeingAdded(host.state, protectedWwns).filter(
    (begun) => !plan?.added.some(({ wwn }) => wwn === begun),
  );
  if (givenUp.length > 0) {
    await host.beforeOutsideWrite();
    await wipeHalfCopies(shell, kept, givenUp);
  }
  if (!plan) throw new NotRebuilt(problems.join('; '));
  if (replacements.length < replacedDisks.length) problems.push(NO_REPLACEMENT);
  const rebuildProblem = problems.length > 0 ? await problemOf(host, problems.join('; ')) : undefined;
  const withIntent = (disk: FormerDisk): FormerDisk =>
    replacedDisks.includes(disk.wwn)
      ? { ...disk, replacedBy: plan.added.find(({ replaces }) => replaces === disk.wwn)?.wwn, isGivenUp: undefined }
      : disk;
  const message = `Adding ${plan.added.map(({ wwn, replaces }) => `${wwn} in place of ${replaces}`).join(', ')}`;
  host.stageState({ formerDisks: formerDisks.map(withIntent), rebuildProblem }, () =>
    host.scope.event('RAIDRebuildStarted', message),
  );
  countTry(host);
  return rebuildJob(plan);
}

/** As when a member goes before the last new one has been copied, or a degraded RAID 5 loses power. */
function lostRaid({ state: { installedDisks = [], replacedDisks = [] } }: HostScope): Stalled {
  const cause = `The system's array does not start from ${installedDisks.join(', ')}, so the server waits in rescue`;
  const remedies = [
    `If ${replacedDisks.join(', ')} still works, have it put back in service mode`,
    'after a power cut, start the array once in rescue with mdadm --assemble --force',
    'or delete the Machine to have the server installed again',
  ];
  return new Stalled('SystemDiskReplaced', `${cause}. ${remedies.join('; ')}`, 5 * RETRY_MS);
}

function finish({ state }: HostScope, isCopied: boolean): Transition {
  const { installedDisks = [], replacedDisks = [], formerDisks = [], newDisks = [] } = state;
  const added = disksBeingAdded(state);
  const missing = replacedDisks.filter((wwn) => !formerDisks.some((disk) => disk.wwn === wwn && disk.replacedBy));
  const unused = newDisks.filter((wwn) => !added.includes(wwn));
  const rest = isCopied
    ? 'All arrays have been copied'
    : 'The node copies the rest while it runs: take out no other disk until the condition RAIDHealthy is True';
  return {
    to: 'booting-after-repair',
    changes: {
      installedDisks: [...installedDisks, ...added],
      replacedDisks: missing.length > 0 ? missing : undefined,
      newDisks: missing.length > 0 && unused.length > 0 ? unused : undefined,
      rebuildTries: undefined,
    },
    event: { reason: 'RAIDRebuilt', message: `The RAID has ${added.join(', ')}, with a boot loader. ${rest}` },
  };
}
