import { type Static, Type } from 'typebox';
import { checked } from '../../hetzner/validation.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Remediation, Strategy } from './strategy.ts';

/** On a request. A move drops `.status`, and a count that began again would mean more reboots than allowed. */
export const PROGRESS_ANNOTATION = 'capi.syself.com/remediation-progress';

const time = Type.Optional(Type.String({ pattern: '^\\d{4}-\\d\\d-\\d\\dT[\\d:.]+Z$' }));
const schema = Type.Object({
  reboots: Type.Integer({ minimum: 0 }),
  /** When we ordered the last reboot. Absent if that was CAPH. */
  orderedAt: time,
  /** When the timeout began to run. */
  waitingSince: time,
  /** The node has recovered. */
  isCured: Type.Optional(Type.Boolean()),
  givenUpBecause: Type.Optional(Type.String()),
});
export type Progress = Static<typeof schema>;

export function progressOf(request: Remediation): Progress {
  const text = request.metadata.annotations?.[PROGRESS_ANNOTATION];
  if (text === undefined) return leftByCaph(request);
  try {
    return checked(schema, JSON.parse(text), (problem) => new Error(problem));
  } catch {
    throw new Stalled('ProgressUnreadable', `The annotation ${PROGRESS_ANNOTATION} has been edited: remove it`);
  }
}

function leftByCaph({ status = {} }: Remediation): Progress {
  return {
    reboots: status.retryCount ?? 0,
    givenUpBecause: status.phase === 'Deleting machine' ? 'The reboots did not help' : undefined,
  };
}

export function writeProgress(draft: Remediation, progress: Progress): void {
  setEntry(draft, 'annotations', PROGRESS_ANNOTATION, JSON.stringify(progress));
}

/** The phases have CAPH's names. */
export function phaseOf({ reboots, isCured, givenUpBecause }: Progress, { retryLimit }: Strategy): string {
  if (isCured) return 'Succeeded';
  if (givenUpBecause) return 'Deleting machine';
  return reboots > 0 && reboots >= retryLimit ? 'Waiting' : 'Running';
}
