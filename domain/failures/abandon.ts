import { ABANDON_ANNOTATION } from '../../api/names.ts';
import { HetznerError } from '../../hetzner/errors.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { explain } from './explain.ts';

export function wayOut(leaving: string): string {
  return `To give up, and leave ${leaving} at Hetzner, set the annotation ${ABANDON_ANNOTATION} to "true"`;
}

/**
 * A failure that blocks a deletion, with advice added on how to abandon the resources. It is retried as it would have
 * been.
 */
export function withWayOut(error: unknown, leaving: string): unknown {
  const known = explain(error) ?? error;
  if (!(known instanceof Stalled || known instanceof HetznerError)) return error;
  const message = known.message.includes(ABANDON_ANNOTATION) ? known.message : `${known.message}. ${wayOut(leaving)}`;
  return known instanceof Stalled ? new Stalled(known.reason, message, known.retryAfterMs) : new Error(message);
}
