import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { finalizersOf, PERMANENT_ERROR_ANNOTATION } from '../../api/names.ts';
import { timestamp } from '../../operator/conditions.ts';
import { removeFinalizers, setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { forgetVSwitch } from '../vswitch/host.ts';
import type { Host } from './host.ts';
import { NO_ERROR, NO_REBOOT, recordOf, writeRecord } from './record.ts';

/** The machine has failed and needs replacing. The host may serve the next one. */
const FATAL = 'fatal error';
/** The host is set aside until a user has looked at it. */
const PERMANENT = 'permanent error';
/** So many failed attempts in a row point to the host, whatever their reasons. */
export const MAX_FAILURES = 3;

/** The error that stops all work on the host, if it has one. */
export function faultOf(host: HetznerBareMetalHost): Stalled | undefined {
  const { errorType, errorReason, errorMessage = '' } = recordOf(host);
  if (errorType === FATAL) return new Stalled(errorReason ?? 'ProvisioningFailed', errorMessage);
  if (errorType !== PERMANENT) return undefined;
  const cure = `Once that is mended, remove the annotation ${PERMANENT_ERROR_ANNOTATION} from the host`;
  return new Stalled(errorReason ?? 'PermanentError', `${errorMessage}. ${cure}`);
}

export function isSetAside(host: HetznerBareMetalHost): boolean {
  return recordOf(host).errorType === PERMANENT;
}

export function markSetAside(draft: HetznerBareMetalHost, errorReason: string, errorMessage: string): void {
  writeRecord(draft, { errorType: PERMANENT, errorReason, errorMessage });
  setEntry(draft, 'annotations', PERMANENT_ERROR_ANNOTATION, timestamp());
}

export async function noteSetAside({ pass }: Host, errorReason: string, errorMessage: string): Promise<void> {
  await pass.update((draft) => markSetAside(draft, errorReason, errorMessage));
  pass.warn('PermanentErrorSet', errorMessage);
}

export function uncleanWarning({ record }: Host): string {
  const address = record.vSwitch?.ip ? ` and use ${record.vSwitch.ip}, which stays taken` : '';
  return `The server may still hold a node's credentials${address}: wipe it`;
}

/** For what is wrong with the server itself. */
export async function setAside(host: Host, reason: string, message: string): Promise<never> {
  await noteSetAside(host, reason, message);
  throw faultOf(host.pass.object);
}

/** For what may be the fault of the machine's image or bootstrap data. */
export async function failMachine(host: Host, errorReason: string, errorMessage: string): Promise<never> {
  const errorCount = host.record.errorCount + 1;
  await host.note({ errorType: FATAL, errorReason, errorMessage, errorCount });
  if (errorCount >= MAX_FAILURES)
    return setAside(host, errorReason, `${errorMessage} (${errorCount} failures in a row)`);
  throw faultOf(host.pass.object);
}

/** Acts on a user's removal of the annotation. What was under way has gone stale, so it begins again. */
export async function clearLiftedFault(host: Host): Promise<void> {
  const { object } = host.pass;
  if (!isSetAside(object) || object.metadata.annotations?.[PERMANENT_ERROR_ANNOTATION] !== undefined) return;
  const cleared = { ...NO_ERROR, ...NO_REBOOT, errorCount: 0, isCleanUpGivenUp: undefined };
  // This is the user's word that a server whose clean-up failed no longer uses its address.
  if (host.state === '' && host.record.isClean === false) {
    await forgetVSwitch(host.pass);
    await host.pass.update((draft) => {
      writeRecord(draft, { isClean: undefined });
      removeFinalizers(draft, finalizersOf(HetznerBareMetalHost));
    });
  }
  if (['', 'provisioned', 'deprovisioning', 'inspecting'].includes(host.state)) await host.note(cleared);
  else await host.enter('preparing', cleared);
  host.pass.event('PermanentErrorWasRemoved', 'The host may be used again');
}
