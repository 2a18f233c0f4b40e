import { MAX_FAILURES } from '../../domain/hosts/faults.ts';
import { NO_REBOOT } from '../../domain/hosts/reboot-ladder.ts';
import { pollWhileSilent, rescueKey } from '../../domain/install/rescue-session.ts';
import { ignoring, isRefusal } from '../../hetzner/errors.ts';
import { NotInRescue } from '../../hetzner/host-jobs.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import { ALL_ENTRIES } from '../../hetzner/inventory.ts';
import { SshUnreachable } from '../../hetzner/ssh.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { readHealthInRescue } from './disk-health.ts';
import { assertOnlyHostOfServer } from './exclusive-use.ts';
import { adoptRescue, noteBootsSinceLastTry, noteEarlierBoot } from './missed-boots.ts';
import { RebootsExhausted, rebootWhenDue } from './reboot.ts';
import { STALLED_RETRY_MS, unknownHostKey, verifyNewRescue } from './rescue-host-key.ts';
import type { HostScope } from './scope.ts';
import { installedShell, isSshFailure, rescueSession } from './shells.ts';
import { RescueLost } from './transition.ts';

const SHORTEST_COSTLY_POLL_MS = 5000;

/** Runs `work` in a rescue system that was booted during this state, and throws until there is one. */
export async function inNewRescue<T>(host: HostScope, work: (shell: Shell) => Promise<T>): Promise<T> {
  if (!host.reboot.isDone) await bootRescue(host);
  return inRescue(host, async (shell) => {
    await readHealthInRescue(host, shell);
    return work(shell);
  });
}

/** Runs `work` in the rescue system that was last verified. If that one is gone, it starts over. */
export async function inRescue<T>(host: HostScope, work: (shell: Shell) => Promise<T>): Promise<T> {
  const { rescueHostKeys, sshStatus, errorCount } = host.state;
  // Start over if no host keys are stored (CAPH checked none), or if the rescue system was activated with an earlier
  // SSH key, and so refuses the current one.
  if (!rescueHostKeys || sshStatus?.rescueKey?.fingerprint !== (await rescueKey(host)).fingerprint) {
    throw new RescueLost(errorCount);
  }
  try {
    return await work(await rescueSession(host).shell());
  } catch (error) {
    const isDiskGone = error instanceof ScriptFailed && error.reason === 'DiskNotFound';
    if (!isSshFailure(error) && !(error instanceof NotInRescue) && !isDiskGone) throw error;
    // The network may be at fault, and starting over would end a running install.
    const isSilent = error instanceof SshUnreachable;
    const wait = isSilent && pollWhileSilent(host, 'RescueSystemUnreachable', 'The rescue system does not answer');
    if (wait) throw wait;
    host.scope.warn(isDiskGone ? 'DiskNotFound' : 'RescueSystemLost', error.message);
    if (errorCount + 1 >= MAX_FAILURES) throw new RebootsExhausted(`Rescue failed again and again: ${error.message}`);
    throw new RescueLost(errorCount + 1);
  }
}

/** Has the server boot from its disks. */
export async function leaveRescue(host: HostScope): Promise<void> {
  const { client } = await host.robot();
  const session = rescueSession(host);
  // An earlier reconcile may have ended between sending the reboot and storing its time.
  if (host.reboot.method && !host.reboot.sentAt && (await session.isOver())) {
    return host.updateState({ rebootTriggeredAt: host.scope.clock.stamp() });
  }
  await rebootWhenDue(host, {
    shells: [await session.shell()],
    prepare: () => client.disarmRescue(host.spec.serverID),
  });
}

/** Throws until a new rescue system answers under a host key that Robot or the user confirms. */
async function bootRescue(host: HostScope): Promise<void> {
  assertOnlyHostOfServer(host);
  const { client } = await host.robot();
  const { name, fingerprint } = await rescueKey(host);
  const { sshStatus, rescueHostKeys: oldKeys } = host.state;
  if (host.reboot.previousRescueBoot === undefined || sshStatus?.rescueKey?.fingerprint !== fingerprint) {
    const lastRescueBoot = (await client.lastRescue(host.spec.serverID))?.bootTime ?? '';
    await noteEarlierBoot(host, lastRescueBoot);
    host.stageState({
      ...NO_REBOOT,
      lastRescueBoot,
      sshStatus: { ...sshStatus, rescueKey: { name, fingerprint } },
    });
  }

  const seen = host.reboot.method ? await unknownHostKey(host) : undefined;
  const rescue = seen && (await verifyNewRescue(host, seen));
  if (rescue && (await adoptRescue(host, rescue))) return;
  const shells = [oldKeys && (await rescueSession(host).shell()), await installedShell(host)];
  const { clock } = host.scope;
  const lastTryAt = host.reboot.sentAt ? clock.timeOf(host.reboot.sentAt) : host.enteredAt;
  const prepare = async (): Promise<void> => {
    // A try that is repeated at once, as after a lost reply, may find the boot that the first one has caused.
    if (clock.now() - lastTryAt >= host.settings.rebootTimeoutMs) await noteBootsSinceLastTry(host);
    await arm(host);
  };
  await rebootWhenDue(host, { shells, prepare });
  const elapsedMs = host.reboot.elapsedMs ?? 0;
  if (!seen) throw host.poll('BootingRescue', 'Waiting for the rescue system to answer', elapsedMs);
  const pollMs = Math.min(Math.max(elapsedMs / 2, SHORTEST_COSTLY_POLL_MS), STALLED_RETRY_MS);
  throw new Waiting('BootingRescue', 'Waiting for the old system to go down', pollMs);
}

async function arm(host: HostScope): Promise<void> {
  const { client } = await host.robot();
  const { serverID } = host.spec;
  const fingerprint = await storeKeyInRobot(host);
  await client.armRescue(serverID, fingerprint).catch(async (error: unknown) => {
    if (isRefusal(error, 'BOOT_NOT_AVAILABLE'))
      throw new RebootsExhausted(`Robot offers no rescue system for the server. ${error.message}`);
    if (!isRefusal(error, 'BOOT_ALREADY_ENABLED')) throw error;
    // The rescue system may have been activated with another SSH key, or its activation may be about to expire.
    await client.disarmRescue(serverID);
    await client.armRescue(serverID, fingerprint);
  });
}

/** Keys are matched by fingerprint: another key may have the same name. */
async function storeKeyInRobot(host: HostScope): Promise<string> {
  const { client, keys } = await host.robot();
  const { name, publicKey, fingerprint } = await rescueKey(host);
  const stored = await keys.read(host.scope, ALL_ENTRIES, { notBefore: host.enteredAt });
  if (stored.some((key) => key.fingerprint === fingerprint)) return fingerprint;
  const freeName = stored.some((key) => key.name === name)
    ? `${name}-${fingerprint.replaceAll(':', '').slice(0, 8)}`
    : name;
  await client.addKey(freeName, publicKey).catch(ignoring('KEY_ALREADY_EXISTS'));
  keys.put({ name: freeName, fingerprint });
  return fingerprint;
}
