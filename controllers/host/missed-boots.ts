import { hasConfirmationAtStake, withoutConfirmationsBefore } from '../../domain/hosts/confirmations.ts';
import { isRescueUsed } from '../../hetzner/hardware.ts';
import { parseRobotTime } from '../../hetzner/robot/time.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { NewRescue } from './rescue-host-key.ts';
import type { HostScope } from './scope.ts';
import { rescueSession, unlessOutOfReach } from './shells.ts';

// A restore of etcd brings back a confirmation that may have acted since, and data shows no date. But every erase, wipe
// and install takes a boot of the rescue system, and Robot remembers the last one. So a confirmation lapses with any
// later boot that the host state has missed.

/** Takes Robot's time of a boot that is not this state's own. Throws if a confirmation lapses, so that all is decided anew. */
export async function noteEarlierBoot(host: HostScope, bootTime: string): Promise<void> {
  if (!bootTime || bootTime === host.state.knownRescueBoot) return;
  host.stageState({ knownRescueBoot: bootTime });
  const confirmations = withoutConfirmationsBefore(host.object, parseRobotTime(bootTime));
  if (!confirmations) return;
  await host.updateState({ confirmations });
  throw new Waiting('BootingRescue', 'A confirmation is older than the last boot of the rescue system', 0);
}

/** Call before a reboot is tried again after a long time: the pending one may come from a backup. */
export async function noteBootsSinceLastTry(host: HostScope): Promise<void> {
  if (!hasConfirmationAtStake(host.object)) return;
  const last = await (await host.robot()).client.lastRescue(host.spec.serverID);
  await noteEarlierBoot(host, last?.bootTime ?? '');
}

/**
 * Takes a verified rescue system for the one that the pending reboot was to bring. If that reboot comes from a backup, it
 * is a later one, which shows in that we have used it already. False if it cannot be asked yet.
 */
export async function adoptRescue(host: HostScope, { hostKeys, bootTime }: NewRescue): Promise<boolean> {
  const adoption = { rescueHostKeys: hostKeys, rebooted: true, knownRescueBoot: bootTime || undefined };
  if (!hasConfirmationAtStake(host.object)) {
    host.stageState(adoption);
    return true;
  }
  const isUsed = await isRescueUsed(await rescueSession(host, hostKeys).shell()).catch(unlessOutOfReach);
  if (isUsed === undefined) return false;
  if (isUsed) await noteEarlierBoot(host, bootTime);
  // Before its first use, which a repeated reconcile would take for somebody else's.
  await host.updateState(adoption);
  return true;
}
