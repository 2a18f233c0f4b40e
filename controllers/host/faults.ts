import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { finalizersOf, PERMANENT_ERROR_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import type { StallReason } from '../../api/reasons/all.ts';
import { forgetVSwitch } from '../../domain/addresses/allocation.ts';
import { FATAL, faultOf, isQuarantined, MAX_FAILURES, markQuarantined, NO_ERROR } from '../../domain/hosts/faults.ts';
import { NO_REBOOT } from '../../domain/hosts/reboot-ladder.ts';
import { writeHostState } from '../../domain/hosts/state.ts';
import { removeFinalizers } from '../../operator/objects.ts';
import { stateToStartOverIn } from './rescue.ts';
import type { HostScope } from './scope.ts';

export async function noteQuarantine(
  { scope }: HostScope,
  errorReason: StallReason,
  errorMessage: string,
): Promise<void> {
  await scope.update((draft) => markQuarantined(draft, errorReason, errorMessage));
  scope.warn('PermanentErrorSet', errorMessage);
}

export function uncleanWarning({ state }: HostScope): string {
  const address = state.vSwitch?.ip ? ` and use ${state.vSwitch.ip}, which stays taken` : '';
  return `The server may still hold a node's credentials${address}: wipe its system, or name that system's disks in ${WIPE_DISK_ANNOTATION}`;
}

/** For a problem of the server itself: no machine uses the host until a user removes the permanent-error annotation. */
export async function quarantine(host: HostScope, reason: StallReason, message: string): Promise<never> {
  await noteQuarantine(host, reason, message);
  throw faultOf(host.scope.object);
}

/** For what may be the fault of the machine's image or bootstrap data. */
export async function failMachine(host: HostScope, errorReason: StallReason, errorMessage: string): Promise<never> {
  const errorCount = host.state.errorCount + 1;
  await host.updateState({ errorType: FATAL, errorReason, errorMessage, errorCount });
  if (errorCount >= MAX_FAILURES)
    return quarantine(host, errorReason, `${errorMessage} (${errorCount} failures in a row)`);
  throw faultOf(host.scope.object);
}

/** Clears the error once a user has removed the permanent-error annotation. An interrupted install begins again. */
export async function endQuarantineOnRequest(host: HostScope): Promise<void> {
  const { object } = host.scope;
  if (!isQuarantined(object) || object.metadata.annotations?.[PERMANENT_ERROR_ANNOTATION] !== undefined) return;
  const cleared = { ...NO_ERROR, ...NO_REBOOT, errorCount: 0, isCleanUpGivenUp: undefined };
  // By removing the annotation, the user confirms that a server whose clean-up failed no longer uses its address.
  const isUnclean = host.provisioningState === '' && host.state.isClean === false;
  if (isUnclean && host.state.heldFor) await host.updateState({ isClean: undefined });
  else if (isUnclean) {
    await forgetVSwitch(host.scope);
    await host.scope.update((draft) => {
      writeHostState(draft, { isClean: undefined });
      removeFinalizers(draft, finalizersOf(HetznerBareMetalHost));
    });
  }
  if (stateToStartOverIn(host.provisioningState) === 'preparing') await host.enter('preparing', cleared);
  else await host.updateState(cleared);
  host.scope.event('PermanentErrorWasRemoved', 'The host may be used again');
}
