import { REBOOT_ANNOTATION } from '../../../api/names.ts';
import { deadlineStartOf, isOverdue } from '../../../domain/hosts/deadlines.ts';
import { NO_ERROR } from '../../../domain/hosts/faults.ts';
import { NO_REBOOT } from '../../../domain/hosts/reboot-ladder.ts';
import type { Shell } from '../../../hetzner/host-shell.ts';
import { type FirstBoot, readFirstBoot } from '../../../hetzner/installed-system.ts';
import { HostKeyMismatch, SshLoginRefused, SshUnreachable } from '../../../hetzner/ssh.ts';
import { failMachine } from '../faults.ts';
import { causesOfSilence } from '../reboot.ts';
import { leaveRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { installedShell, isOutOfReach, osKey } from '../shells.ts';
import { waitForSignOfBoot } from '../sign-of-boot.ts';
import type { Transition } from '../transition.ts';

/**
 * Boots the installed system, and waits for cloud-init's result or, with a whole-disk image, for a sign that it runs.
 */
export async function ensureProvisioned(host: HostScope): Promise<Transition> {
  const { nodeName, installer } = host.waitForConsumer();
  const shell = await installedShell(host);
  if (shell) await waitForCloudInit(host, shell);
  else if (installer.showsFirstBoot) await waitForSignOfBoot(host);
  else if (isStillInRescue(host) && host.reboot.elapsedMs === undefined) await leaveRescue(host);
  return {
    to: 'provisioned',
    changes: { ...NO_ERROR, errorCount: 0, rescueHostKeys: undefined },
    // The system has only just booted, so a reboot that was asked for meanwhile is done.
    fulfils: [REBOOT_ANNOTATION],
    event: { reason: 'ServerProvisioned', message: `Installed as ${nodeName}` },
  };
}

function isStillInRescue({ state }: HostScope): boolean {
  return state.rescueHostKeys !== undefined;
}

async function waitForCloudInit(host: HostScope, shell: Shell): Promise<void> {
  const { clock } = host.scope;
  const answer = await askInstalledSystem(host, shell);
  if (answer instanceof SshUnreachable && isStillInRescue(host)) {
    await leaveRescue(host);
    throw host.poll('BootingInstalledSystem', 'Waiting for the installed system to answer', host.reboot.elapsedMs);
  }
  // The installed system has answered. From here on it is never reset, even if its bootstrap reboots it. cloud-init's
  // deadline starts now, however long a pause or the reboots have taken.
  if (isStillInRescue(host))
    host.stageState({ ...NO_REBOOT, rescueHostKeys: undefined, deadlineStartedAt: clock.stamp() });
  // The right system has booted, but it does not know a rotated SSH key, so cloud-init's result cannot be read.
  if (answer instanceof SshLoginRefused && (await isKeyRotated(host))) return;
  if (!(answer instanceof Error) && answer.state === 'done') return;
  if (!(answer instanceof Error) && answer.state === 'failed') {
    return failMachine(host, 'CloudInitFailed', `The first boot failed: ${await host.redact(answer.cause)}`);
  }
  const problem = answer instanceof Error ? await host.redact(answer.message) : 'cloud-init is still running';
  if (isOverdue(host.state, clock, host.settings.installTimeoutMs)) {
    return failMachine(
      host,
      'CloudInitTimedOut',
      `The first boot did not finish in time: ${problem}${await causesOfSilence(host)}`,
    );
  }
  const reason = answer instanceof HostKeyMismatch ? 'HostKeyMismatch' : 'WaitingForCloudInit';
  throw host.poll(reason, problem, clock.since(deadlineStartOf(host.state)));
}

async function isKeyRotated(host: HostScope): Promise<boolean> {
  return (await osKey(host))?.fingerprint !== host.state.sshStatus?.osKey?.fingerprint;
}

async function askInstalledSystem(host: HostScope, shell: Shell): Promise<FirstBoot | Error> {
  const stillRescue = new SshUnreachable('The rescue system still answers');
  if (isStillInRescue(host) && !host.reboot.method) return stillRescue;
  try {
    return await readFirstBoot(shell);
  } catch (error) {
    if (!isOutOfReach(error)) throw error;
    if (!(error instanceof HostKeyMismatch) || !isStillInRescue(host)) return error;
    return host.state.rescueHostKeys?.includes(error.fingerprint) ? stillRescue : error;
  }
}
