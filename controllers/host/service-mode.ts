import { REBOOT_ANNOTATION } from '../../api/names.ts';
import { machineOf } from '../../domain/clusters/owners.ts';
import { readBootID, type Shell } from '../../hetzner/host-shell.ts';
import { HostKeyMismatch, SshUnreachable } from '../../hetzner/ssh.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { notListed } from './listing.ts';
import { inNewRescue, leaveRescue, stateToStartOverIn } from './rescue.ts';
import type { HostScope } from './scope.ts';
import { adoptName, listingForReboot } from './server-name.ts';
import { installedShell, isOutOfReach } from './shells.ts';
import { assertSystemSurvives, inspectAfterRepair } from './system-disks.ts';

// A repair has three phases: `repair` while a technician has the server, `inspecting` until a rescue system has read its
// hardware, and `booting` until the installed system is back. A node's host stays `provisioned` through all of them.

/** Acts on a change of `spec.serviceMode`. */
export async function followServiceMode(host: HostScope): Promise<void> {
  const { scope, spec, provisioningState, state } = host;
  if (Boolean(spec.serviceMode) === (state.servicePhase === 'repair')) return;
  if (spec.serviceMode) {
    await host.enter(provisioningState, { servicePhase: 'repair' });
    return scope.event('ServiceModeStarted', 'Nothing is sent to the server until spec.serviceMode is false');
  }
  // An install that was under way begins again, and reads the hardware as ever.
  const next = stateToStartOverIn(provisioningState);
  await host.enter(next, { servicePhase: next === 'preparing' ? undefined : 'inspecting' });
}

/** Throws in service mode, unless the host is being released and that needs no access to the server. */
export function waitForTechnician(host: HostScope): void {
  const isLeavingUntouched = host.provisioningState === 'deprovisioning' && (host.state.isClean || host.isAbandoned);
  if (!host.spec.serviceMode || isLeavingUntouched) return;
  throw new Waiting('ServiceMode', 'A technician has the server: set spec.serviceMode to false when that is over');
}

/** Reads the hardware, and boots the node again. Nothing is written to a disk. */
export async function returnFromService(host: HostScope): Promise<void> {
  if (host.state.servicePhase === 'inspecting') await inspectInRescue(host);
  assertSystemSurvives(host);
  await bootNode(host);
  // The system has only just booted, so a reboot that was asked for meanwhile is done.
  await host.fulfil(REBOOT_ANNOTATION);
  await host.enter('provisioned', { servicePhase: undefined, rescueHostKeys: undefined, errorCount: 0 });
  host.scope.event('ServiceModeEnded', 'The hardware has been read, and the installed system has been booted again');
}

async function inspectInRescue(host: HostScope): Promise<void> {
  const server = await listingForReboot(host, { notBefore: host.enteredAt });
  if (!server) throw new Stalled('ServerNotFound', notListed(host));
  await adoptName(host, server);
  await inNewRescue(host, (shell) => inspectAfterRepair(host, shell));
  await host.enter('provisioned', { servicePhase: 'booting' });
}

/** Where we may not log in, sending the reboot is all that can be done. */
async function bootNode(host: HostScope): Promise<void> {
  const shell = await installedShell(host);
  const isSent = host.reboot.elapsedMs !== undefined;
  if (!shell) return isSent ? undefined : leaveRescue(host);
  if (hasNodeReported(host) || (await answers(host, shell))) return;
  await leaveRescue(host);
  throw host.poll('BootingInstalledSystem', 'Waiting for the installed system to answer', host.reboot.elapsedMs);
}

/** Its SSH port may have been closed since the install, and a node that runs must not be reset for that. */
function hasNodeReported({ scope, machine, enteredAt }: HostScope): boolean {
  const owner = machine && machineOf(scope, machine);
  const ready = owner && conditionOf(owner, 'NodeReady');
  return ready?.status === 'True' && Date.parse(ready.lastTransitionTime) > enteredAt;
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
