import type { HostState } from '../../api/host-state.ts';
import type { Clock } from '../../time/clock.ts';

// A host's stored times, read so that a step of the wall clock neither fails nor stalls it.

/** When the host entered its state, on the scale of `clock.now`. Long ago, if that is not stored. */
export function enteredAt({ lastUpdated }: HostState, clock: Clock): number {
  return clock.timeOf(lastUpdated) || 0;
}

/** A state's deadline runs from its entry, unless its handler has restarted it since. */
export function deadlineStartOf({ deadlineStartedAt, lastUpdated }: HostState): string | undefined {
  return deadlineStartedAt ?? lastUpdated;
}

/** A deadline with no start has passed. */
export function isOverdue(state: HostState, clock: Clock, timeoutMs: number): boolean {
  return !(clock.untilDeadline(deadlineStartOf(state), timeoutMs) > 0);
}
