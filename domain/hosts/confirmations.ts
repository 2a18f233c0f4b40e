import { createHash } from 'node:crypto';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import { ERASE_ANNOTATION, HAND_OVER_ANNOTATION, RELEASE_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { cameWithObject, isAppliedAnnotation } from '../../operator/applied.ts';
import type { Clock } from '../../time/clock.ts';
import { rememberRequest, requestOf, valueOf } from './requests.ts';
import { hostStateOf, isHostStateRestored, provisioningStateOf, writeHostState } from './state.ts';

// Confirmations: annotations that put data at risk. Each covers only the data that was there when it was set, so the
// host state stores its date. One that came with the host object, from Git or from a backup, may be of any age, and
// gets no date.

type Confirmation = NonNullable<HostState['confirmations']>[number];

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

function newConfirmation(host: HetznerBareMetalHost, annotation: string, clock: Clock): Confirmation {
  const confirmation = { annotation, value: valueOf(host, annotation) ?? '' };
  const isApplied = isAppliedAnnotation(host, annotation);
  // An object that is created again has no status.
  if (!host.status?.annotationsRead && (isApplied || cameWithObject(host, annotation))) return confirmation;
  if (isApplied && mayBeFromBeforeRestore(host, annotation)) return confirmation;
  // After a restore of etcd the object is the same, so an applied value covers only what the host state knows of.
  const coversUntil = (isApplied && hostStateOf(host).lastUpdated) || clock.stamp();
  const isInUse = host.spec.consumerRef && provisioningStateOf(host) !== 'deprovisioning';
  const wasInUse = annotation === ERASE_ANNOTATION && isInUse ? true : undefined;
  return { ...confirmation, hostUID: host.metadata.uid, coversUntil, wasInUse };
}

export function dateConfirmations(draft: HetznerBareMetalHost, clock: Clock): void {
  const confirmations = CONFIRMATIONS.filter((annotation) => requestOf(draft, annotation) !== undefined).map(
    (annotation) => confirmationOf(draft, annotation) ?? newConfirmation(draft, annotation, clock),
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
