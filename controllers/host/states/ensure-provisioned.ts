import { REBOOT_ANNOTATION } from '../../../api/names.ts';
import type { Shell } from '../../../hetzner/host-shell.ts';
import { type FirstBoot, readFirstBoot } from '../../../hetzner/installed-system.ts';
import { HostKeyMismatch, SshLoginRefused, SshUnreachable } from '../../../hetzner/ssh.ts';
import { failMachine } from '../faults.ts';
import type { Host } from '../host.ts';
import { quotable } from '../jobs.ts';
import { orderOf } from '../order.ts';
import { rebootWhenDue, sinceRebootMs } from '../reboot.ts';
import { NO_ERROR } from '../record.ts';
import { installedShell, isOutOfReach, osKey, rescueShell } from '../shells.ts';
import { causesOfSilence } from '../silence.ts';

/** Boots the installed system and, where we may talk to it, waits for cloud-init's verdict. */
export async function ensureProvisioned(host: Host): Promise<void> {
  const { nodeName } = orderOf(host);
  const shell = await installedShell(host);
  if (shell) await waitForCloudInit(host, shell);
  else if (isStillInRescue(host) && sinceRebootMs(host) === undefined) await leaveRescue(host);
  // The system has only just booted, so a reboot that was asked for meanwhile is done.
  await host.fulfil(REBOOT_ANNOTATION);
  await host.enter('provisioned', { ...NO_ERROR, errorCount: 0, rescueHostKeys: undefined });
  host.pass.event('ServerProvisioned', `Installed as ${nodeName}`);
}

function isStillInRescue({ record }: Host): boolean {
  return record.rescueHostKeys !== undefined;
}

async function leaveRescue(host: Host): Promise<void> {
  const { client } = await host.robot();
  await rebootWhenDue(host, {
    shells: [await rescueShell(host)],
    prepare: () => client.disarmRescue(host.spec.serverID),
  });
}

async function waitForCloudInit(host: Host, shell: Shell): Promise<void> {
  const answer = await askInstalledSystem(host, shell);
  if (answer instanceof SshUnreachable && isStillInRescue(host)) {
    await leaveRescue(host);
    throw host.poll('BootingInstalledSystem', 'Waiting for the installed system to answer', sinceRebootMs(host));
  }
  // Something has answered. From here on no reset may cut into the bootstrap, even if it reboots the node.
  // Its time starts now too, however long a pause or the reboots have taken.
  if (isStillInRescue(host)) await host.enter('ensure-provisioned', { rescueHostKeys: undefined });
  // The right system has booted, but a rotated key cannot ask for its verdict.
  if (answer instanceof SshLoginRefused && (await isKeyRotated(host))) return;
  if (!(answer instanceof Error) && answer.state === 'done') return;
  if (!(answer instanceof Error) && answer.state === 'failed') {
    return failMachine(host, 'CloudInitFailed', `The first boot failed: ${await quotable(host, answer.cause)}`);
  }
  const problem = answer instanceof Error ? await quotable(host, answer.message) : 'cloud-init is still running';
  if (Date.now() - host.enteredAt > host.settings.installTimeoutMs) {
    return failMachine(
      host,
      'CloudInitTimedOut',
      `The first boot did not finish in time: ${problem}${await causesOfSilence(host)}`,
    );
  }
  throw host.poll(answer instanceof HostKeyMismatch ? 'HostKeyMismatch' : 'WaitingForCloudInit', problem);
}

async function isKeyRotated(host: Host): Promise<boolean> {
  return (await osKey(host))?.fingerprint !== host.record.sshStatus?.osKey?.fingerprint;
}

async function askInstalledSystem(host: Host, shell: Shell): Promise<FirstBoot | Error> {
  const stillRescue = new SshUnreachable('The rescue system still answers');
  if (isStillInRescue(host) && !host.record.rebootMethod) return stillRescue;
  try {
    return await readFirstBoot(shell);
  } catch (error) {
    if (!isOutOfReach(error)) throw error;
    if (!(error instanceof HostKeyMismatch) || !isStillInRescue(host)) return error;
    return host.record.rescueHostKeys?.includes(error.fingerprint) ? stillRescue : error;
  }
}
