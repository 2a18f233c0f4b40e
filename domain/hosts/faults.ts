import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { PERMANENT_ERROR_ANNOTATION } from '../../api/names.ts';
import { isStallReason, type StallReason } from '../../api/reasons/all.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Clock } from '../../time/clock.ts';
import type { StateChanges } from './lifecycle.ts';
import { hostStateOf, writeHostState } from './state.ts';

/** The machine has failed and needs replacing. The host may serve the next one. */
export const FATAL = 'fatal error';

/** The host is quarantined until a user has looked at it. */
const PERMANENT = 'permanent error';

/** So many failed attempts in a row point to the host, whatever their reasons. */
export const MAX_FAILURES = 3;

/** The error that stops all work on the host, if it has one. */
export function faultOf(host: HetznerBareMetalHost): Stalled | undefined {
  const { errorType, errorReason, errorMessage = '' } = hostStateOf(host);
  const reason = isStallReason(errorReason) ? errorReason : undefined;
  if (errorType === FATAL) return new Stalled(reason ?? 'ProvisioningFailed', errorMessage);
  if (errorType !== PERMANENT) return undefined;
  const remedy = `Once that is fixed, remove the annotation ${PERMANENT_ERROR_ANNOTATION} from the host`;
  return new Stalled(reason ?? 'PermanentError', `${errorMessage}. ${remedy}`);
}

export function isQuarantined(host: HetznerBareMetalHost): boolean {
  return hostStateOf(host).errorType === PERMANENT;
}

export function markQuarantined(
  draft: HetznerBareMetalHost,
  clock: Clock,
  errorReason: StallReason,
  errorMessage: string,
): void {
  writeHostState(draft, { errorType: PERMANENT, errorReason, errorMessage });
  setEntry(draft, 'annotations', PERMANENT_ERROR_ANNOTATION, clock.stampInSeconds());
}

export const NO_ERROR: StateChanges = { errorType: undefined, errorReason: undefined, errorMessage: undefined };

/** The count puts the host behind the others when the next machine chooses. */
export function countFailedRemediation(draft: HetznerBareMetalHost, failedRemediations: string[]): void {
  writeHostState(draft, { failedRemediations, errorCount: hostStateOf(draft).errorCount + 1 });
}

export function retire(draft: HetznerBareMetalHost, clock: Clock, message: string): void {
  markQuarantined(draft, clock, 'RemediationFailed', message);
  writeHostState(draft, { failedRemediations: undefined });
}
