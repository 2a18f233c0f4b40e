import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { finalizersOf, PERMANENT_ERROR_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import type { StallReason } from '../../api/reasons/all.ts';
import { forgetVSwitch } from '../../domain/addresses/allocation.ts';
import { FATAL, faultOf, isQuarantined, MAX_FAILURES, markQuarantined, NO_ERROR } from '../../domain/hosts/faults.ts';
import { isInstallState } from '../../domain/hosts/lifecycle.ts';
import { NO_REBOOT } from '../../domain/hosts/reboot-ladder.ts';
import { writeHostState } from '../../domain/hosts/state.ts';
import { removeFinalizers } from '../../operator/objects.ts';
import type { HostScope } from './scope.ts';
import type { Transition } from './transition.ts';

export async function noteQuarantine(host: HostScope, errorReason: StallReason, errorMessage: string): Promise<void> {
  await host.update((draft) => markQuarantined(draft, host.scope.clock, errorReason, errorMessage));
  host.scope.warn('PermanentErrorSet', errorMessage);
}

export function uncleanWarning({ state }: HostScope): string {
  const address = state.vSwitch?.ip ? ` and use ${state.vSwitch.ip}, which stays taken` : '';
  return `The server may still hold a node's credentials${address}: wipe its system, or name that system's disks in ${WIPE_DISK_ANNOTATION}`;
}

/** For a problem of the server itself: no machine uses the host until a user removes the permanent-error annotation. */
export async function quarantine(host: HostScope, reason: StallReason, message: string): Promise<never> {
  await noteQuarantine(host, reason, message);
  throw faultOf(host.object);
}

/** For a problem that the machine's image or bootstrap data may have caused. The host may serve the next machine. */
export async function failMachine(host: HostScope, errorReason: StallReason, errorMessage: string): Promise<never> {
  const errorCount = host.state.errorCount + 1;
  await host.updateState({ errorType: FATAL, errorReason, errorMessage, errorCount });
  if (errorCount >= MAX_FAILURES)
    return quarantine(host, errorReason, `${errorMessage} (${errorCount} failures in a row)`);
  throw faultOf(host.object);
}

/** Clears the error once a user has removed the permanent-error annotation. An interrupted install begins again. */
export async function endQuarantineOnRequest(host: HostScope): Promise<Transition | undefined> {
  const { object, provisioningState, scope } = host;
  if (!isQuarantined(object) || object.metadata.annotations?.[PERMANENT_ERROR_ANNOTATION] !== undefined)
    return undefined;
  // An erase goes on despite the error, and must not lose its rescue system.
  if (provisioningState === 'erasing') return undefined;
  if (provisioningState === '' && host.disks !== 'clean') await acceptAsClean(host);
  const disks = host.disks === 'clean-up-failed' ? 'dirty' : undefined;
  const changes = { ...NO_ERROR, ...NO_REBOOT, errorCount: 0, disks } as const;
  const event = { reason: 'PermanentErrorWasRemoved', message: 'The host may be used again' };
  if (isInstallState(provisioningState)) return { to: 'preparing', changes, event };
  await host.updateState(changes);
  scope.event(event.reason, event.message);
  return undefined;
}

/** By removing the annotation, the user confirms that the old node no longer runs, and so no longer uses its address. */
async function acceptAsClean(host: HostScope): Promise<void> {
  const isHeld = Boolean(host.state.heldFor);
  if (!isHeld) await forgetVSwitch(host.scope);
  await host.update((draft) => {
    writeHostState(draft, { disks: 'clean' });
    if (!isHeld) removeFinalizers(draft, finalizersOf(HetznerBareMetalHost));
  });
}
