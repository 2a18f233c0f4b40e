import { machineOf } from '../../domain/clusters/owners.ts';
import { SSH_CONDITION } from '../../domain/install/rescue-session.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { HostScope } from './scope.ts';
import { rescueSession } from './shells.ts';

// Signs that a node runs again while its host state has it in rescue, as after a restore. They only hold back a reboot.

/** Its SSH port may have been closed since the install, and a node that runs must not be reset for that. */
export function hasNodeReported({ scope, machine, state }: HostScope): boolean {
  const owner = machine && machineOf(scope, machine);
  const ready = owner && conditionOf(owner, 'NodeReady');
  return ready?.status === 'True' && Date.parse(ready.lastTransitionTime) > Date.parse(state.lastUpdated ?? '');
}

/** It needs no login: a host key that is no rescue system's is the installed system's. */
export async function isNodeBack(host: HostScope): Promise<boolean> {
  const seen = await rescueSession(host).probeHostKey();
  if (!seen) return hasNodeReported(host);
  if (host.state.rescueHostKeys?.includes(seen)) return false;
  const lastRescue = await (await host.robot()).client.lastRescue(host.spec.serverID);
  return !lastRescue?.hostKeys.includes(seen);
}

/** The rescue system was seen to fall silent a moment ago, as in a power cut. So the host state is up to date. */
export function hasJustLostRescue({ scope, settings }: HostScope): boolean {
  const silence = conditionOf(scope.object, SSH_CONDITION);
  return silence !== undefined && scope.clock.since(silence.lastTransitionTime) < settings.rebootTimeoutMs;
}
