import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import { isRequested, REBOOT_ANNOTATION } from '../../api/names.ts';
import { cameWithObject, isAppliedAnnotation } from '../../operator/applied.ts';
import { setEntry } from '../../operator/objects.ts';
import { hostStateOf, writeHostState } from './state.ts';

// Annotations that ask for one action. One that is set by hand is removed when it has acted. One from an applied
// manifest would come back at the next sync, so it stays, and the host state remembers its value. One that came with
// the object may be either, so it is both removed and remembered.

type Fulfilled = NonNullable<HostState['fulfilledRequests']>[number];

/** How many values are remembered for each annotation. More than one, so that reverting a commit repeats no action. */
const REMEMBERED_VALUES = 20;

/** The annotation's whole value, including any `#` suffix. */
export function valueOf({ metadata }: HetznerBareMetalHost, annotation: string): string | undefined {
  return metadata.annotations?.[annotation]?.trim();
}

function fulfilmentOf(host: HetznerBareMetalHost, annotation: string): Fulfilled | undefined {
  const value = valueOf(host, annotation);
  return hostStateOf(host).fulfilledRequests?.find((one) => one.annotation === annotation && one.value === value);
}

/** A value that has stayed on the host counts as carried out even if a restore has lost its field manager. */
function hasActed(host: HetznerBareMetalHost, annotation: string): boolean {
  const fulfilled = fulfilmentOf(host, annotation);
  return fulfilled !== undefined && (!fulfilled.isRemoved || isAppliedAnnotation(host, annotation));
}

/** The value that is still to be acted on. What follows a `#` only serves to make a value new. */
export function requestOf(host: HetznerBareMetalHost, annotation: string): string | undefined {
  if (!isRequested(host, annotation) || hasActed(host, annotation)) return undefined;
  return valueOf(host, annotation)?.replace(/\s*#.*/s, '');
}

export function fulfilRequest(draft: HetznerBareMetalHost, annotation: string): void {
  if (hasActed(draft, annotation)) return;
  const note = (isRemoved?: true): void => {
    if (isRequested(draft, annotation))
      rememberRequest(draft, { annotation, value: valueOf(draft, annotation) ?? '', isRemoved });
  };
  if (isAppliedAnnotation(draft, annotation)) return note();
  if (cameWithObject(draft, annotation)) note(true);
  setEntry(draft, 'annotations', annotation);
}

/** From now on, the value does not act when it is applied. */
export function rememberRequest(draft: HetznerBareMetalHost, request: Fulfilled): void {
  const { annotation, value } = request;
  const earlier = hostStateOf(draft).fulfilledRequests ?? [];
  if (earlier.some((one) => one.annotation === annotation && one.value === value)) return;
  const fulfilled = [...earlier, request];
  const forgotten = fulfilled.filter((one) => one.annotation === annotation).slice(0, -REMEMBERED_VALUES);
  writeHostState(draft, { fulfilledRequests: fulfilled.filter((one) => !forgotten.includes(one)) });
}

/** A value that has left the host may be set by hand again. A reboot, which destroys nothing, may be applied again too. */
export function noteRemovedRequests(draft: HetznerBareMetalHost): void {
  const { fulfilledRequests } = hostStateOf(draft);
  if (!fulfilledRequests) return;
  const isWithdrawn = ({ annotation, isRemoved }: Fulfilled): boolean =>
    annotation === REBOOT_ANNOTATION && !isRemoved && !isRequested(draft, annotation);
  const remembered = fulfilledRequests.filter((one) => !isWithdrawn(one));
  for (const one of remembered) {
    if (valueOf(draft, one.annotation) !== one.value) one.isRemoved = true;
    else if (isAppliedAnnotation(draft, one.annotation)) one.isRemoved = undefined;
  }
  writeHostState(draft, { fulfilledRequests: remembered });
}

/** Values that have acted, had left the host, and have just been applied again. Call before `noteRemovedRequests`. */
export function repeatedRequestsOf(host: HetznerBareMetalHost): Fulfilled[] {
  return (hostStateOf(host).fulfilledRequests ?? []).filter(
    (one) => one.isRemoved && fulfilmentOf(host, one.annotation) === one && isAppliedAnnotation(host, one.annotation),
  );
}

/**
 * For a remediation. If the host already has the reboot annotation, that value is made to act again, since a GitOps
 * sync would revert a new one.
 */
export function requestRemediationReboot(draft: HetznerBareMetalHost, orderedAt: string): void {
  if (!isRequested(draft, REBOOT_ANNOTATION)) setEntry(draft, 'annotations', REBOOT_ANNOTATION, '');
  const acted = hasActed(draft, REBOOT_ANNOTATION) && fulfilmentOf(draft, REBOOT_ANNOTATION);
  const fulfilledRequests = hostStateOf(draft).fulfilledRequests?.filter((one) => one !== acted);
  writeHostState(draft, { fulfilledRequests, remediationReboot: orderedAt });
}
