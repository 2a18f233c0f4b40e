import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { isRequested } from '../../api/names.ts';
import { isAppliedAnnotation } from '../../operator/applied.ts';
import { setEntry } from '../../operator/objects.ts';
import { recordOf, writeRecord } from './record.ts';

// Annotations that ask for one action. One that is set by hand is removed when it has acted. One from an applied
// manifest would come back at the next sync, so it stays, and the record remembers its value.

/** For each annotation. More than one, so that reverting a commit does not act again. */
const REMEMBERED_VALUES = 20;

function entryOf({ metadata }: HetznerBareMetalHost, annotation: string): { annotation: string; value: string } {
  return { annotation, value: metadata.annotations?.[annotation]?.trim() ?? '' };
}

function isRemembered(host: HetznerBareMetalHost, annotation: string): boolean {
  const { value } = entryOf(host, annotation);
  return (recordOf(host).fulfilledRequests ?? []).some((one) => one.annotation === annotation && one.value === value);
}

/** The value that is still to be acted on. What follows a `#` only serves to make a value new. */
export function requestOf(host: HetznerBareMetalHost, annotation: string): string | undefined {
  if (!isRequested(host, annotation)) return undefined;
  if (isRemembered(host, annotation) && isAppliedAnnotation(host, annotation)) return undefined;
  return entryOf(host, annotation).value.replace(/\s*#.*/s, '');
}

export function fulfilRequest(draft: HetznerBareMetalHost, annotation: string): void {
  if (!isAppliedAnnotation(draft, annotation)) return setEntry(draft, 'annotations', annotation);
  if (requestOf(draft, annotation) === undefined) return;
  const fulfilled = [...(recordOf(draft).fulfilledRequests ?? []), entryOf(draft, annotation)];
  const forgotten = fulfilled.filter((one) => one.annotation === annotation).slice(0, -REMEMBERED_VALUES);
  writeRecord(draft, { fulfilledRequests: fulfilled.filter((one) => !forgotten.includes(one)) });
}

/** Asks on the operator's own behalf. An applied value is made to act again, as a sync would undo any other. */
export function makeRequest(draft: HetznerBareMetalHost, annotation: string): void {
  if (!isRequested(draft, annotation) || !isAppliedAnnotation(draft, annotation)) {
    return setEntry(draft, 'annotations', annotation, '');
  }
  const { value } = entryOf(draft, annotation);
  const { fulfilledRequests } = recordOf(draft);
  writeRecord(draft, {
    fulfilledRequests: fulfilledRequests?.filter((one) => one.annotation !== annotation || one.value !== value),
  });
}
