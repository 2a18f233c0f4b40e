import { createHash } from 'node:crypto';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import { ERASE_ANNOTATION, HAND_OVER_ANNOTATION, RELEASE_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { cameWithObject, isAppliedAnnotation, writtenAt } from '../../operator/applied.ts';
import type { Clock } from '../../time/clock.ts';
import { rememberRequest, requestOf, valueOf } from './requests.ts';
import { hostStateOf, isHostStateRestored, provisioningStateOf, writeHostState } from './state.ts';

// Confirmations: annotations that put data at risk. Each covers only the data that was there when it was set, so the
// host state stores its date. One that came with the host object, from Git or from a backup, may be of any age, and
// gets no date. One that has lapsed loses it.

type Confirmation = NonNullable<HostState['confirmations']>[number];

/** These cover whatever data they find. A release takes only a system that is seen to be the host's own node. */
const FOR_DATA = [WIPE_DISK_ANNOTATION, ERASE_ANNOTATION, HAND_OVER_ANNOTATION];
const CONFIRMATIONS = [WIPE_DISK_ANNOTATION, ERASE_ANNOTATION, RELEASE_ANNOTATION, HAND_OVER_ANNOTATION];

function confirmationOf(host: HetznerBareMetalHost, annotation: string): Confirmation | undefined {
  const value = valueOf(host, annotation);
  return hostStateOf(host).confirmations?.find((one) => one.annotation === annotation && one.value === value);
}

/**
 * A GitOps sync may give a restored host a wipe-disk or erase value that has already acted since the backup. The disks cannot
 * settle that, since not every installed system shows when it was installed.
 */
function mayBeFromBeforeRestore(host: HetznerBareMetalHost, annotation: string): boolean {
  const isRenewal = hostStateOf(host).confirmations?.some((one) => one.annotation === annotation);
  return [WIPE_DISK_ANNOTATION, ERASE_ANNOTATION].includes(annotation) && isHostStateRestored(host) && !isRenewal;
}

function newConfirmation(host: HetznerBareMetalHost, annotation: string, setAt: string): Confirmation {
  const confirmation = { annotation, value: valueOf(host, annotation) ?? '' };
  const isApplied = isAppliedAnnotation(host, annotation);
  // An object that is created again has no status.
  if (!host.status?.annotationsRead && (isApplied || cameWithObject(host, annotation))) return confirmation;
  if (isApplied && mayBeFromBeforeRestore(host, annotation)) return confirmation;
  // After a restore of etcd the object is the same, so an applied value covers only what the host state knows of.
  const coversUntil = (isApplied && hostStateOf(host).lastUpdated) || setAt;
  const isInUse = host.spec.consumerRef && provisioningStateOf(host) !== 'deprovisioning';
  const wasInUse = annotation === ERASE_ANNOTATION && isInUse ? true : undefined;
  return { ...confirmation, hostUID: host.metadata.uid, coversUntil, wasInUse };
}

function pendingOn(host: HetznerBareMetalHost): string[] {
  return CONFIRMATIONS.filter((annotation) => requestOf(host, annotation) !== undefined);
}

export function hasNewConfirmation(host: HetznerBareMetalHost): boolean {
  return pendingOn(host).some((annotation) => !confirmationOf(host, annotation));
}

/**
 * `stored` is the host as the API server has it, which shows when each annotation was written. That may be long ago, if
 * the host was paused or the operator down, and a backup from then has come back.
 */
export function dateConfirmations(draft: HetznerBareMetalHost, clock: Clock, stored?: HetznerBareMetalHost): void {
  const setAt = (annotation: string): string => (stored && writtenAt(stored, annotation)) ?? clock.stamp();
  const confirmations = pendingOn(draft).map(
    (annotation) => confirmationOf(draft, annotation) ?? newConfirmation(draft, annotation, setAt(annotation)),
  );
  // A value of unknown age would count as new when the next sync brings it back.
  for (const { annotation, value, hostUID } of hostStateOf(draft).confirmations ?? []) {
    const hasLeft = valueOf(draft, annotation) !== value;
    if (hasLeft && hostUID !== draft.metadata.uid) rememberRequest(draft, { annotation, value, isRemoved: true });
  }
  if (confirmations.length > 0) writeHostState(draft, { confirmations });
  else if (hostStateOf(draft).confirmations) writeHostState(draft, { confirmations: undefined });
}

/** In milliseconds. Undefined unless the annotation has yet to act, and was seen to be set on this very object. */
export function confirmedUntil(host: HetznerBareMetalHost, annotation: string): number | undefined {
  const { hostUID, coversUntil } = confirmationOf(host, annotation) ?? {};
  const isValid = hostUID === host.metadata.uid && requestOf(host, annotation) !== undefined;
  return isValid && coversUntil ? Date.parse(coversUntil) : undefined;
}

/** For an annotation that `confirmedUntil` gives no time for. It follows the annotation's name in a message. */
export function whyUnconfirmed(host: HetznerBareMetalHost, annotation: string): string {
  return confirmationOf(host, annotation)?.hasLapsed
    ? 'is older than a boot of the rescue system that the host state had missed, as after a restore of etcd'
    : 'came with the host object, as from Git or a backup';
}

export function hasConfirmationAtStake(host: HetznerBareMetalHost): boolean {
  return FOR_DATA.some((annotation) => confirmedUntil(host, annotation));
}

/** The confirmations to store, with those from before `time` lapsed: all, if it is NaN. Undefined if none lapses. */
export function withoutConfirmationsBefore(host: HetznerBareMetalHost, time: number): Confirmation[] | undefined {
  const { confirmations = [] } = hostStateOf(host);
  const lapses = ({ annotation }: Confirmation): boolean => {
    const until = confirmedUntil(host, annotation);
    return FOR_DATA.includes(annotation) && until !== undefined && !(time <= until);
  };
  if (!confirmations.some(lapses)) return undefined;
  return confirmations.map((one) =>
    lapses(one) ? { annotation: one.annotation, value: one.value, hasLapsed: true } : one,
  );
}

export function wasSetInUse(host: HetznerBareMetalHost, annotation: string): boolean {
  return confirmationOf(host, annotation)?.wasInUse === true;
}

/** What to set so that the annotation counts as new, even if the host has this value now or has had it. */
export function renewalOf(host: HetznerBareMetalHost, annotation: string, value: string): string {
  const present = valueOf(host, annotation);
  const isKnown =
    requestOf(host, annotation)?.toLowerCase() === value ||
    hostStateOf(host).fulfilledRequests?.some((one) => one.annotation === annotation && one.value === value);
  if (!isKnown) return `${annotation}="${value}"`;
  const tag = createHash('sha256').update(`${host.metadata.uid} ${present}`).digest('hex').slice(0, 6);
  return `${annotation}="${value} # ${tag}"`;
}
