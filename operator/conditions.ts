import type { Clock } from '../time/clock.ts';
import type { Reason } from './outcomes.ts';

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

export interface ConditionState {
  isTrue: boolean;
  /** With `isTrue` false: the status is Unknown. */
  isUnknown?: boolean;
  reason: Reason;
  message?: string;
  /** If set, an existing condition of the same generation is kept instead of this state. */
  isProvisional?: boolean;
}

const MAX_MESSAGE_LENGTH = 2048;

export function conditionOf(object: { status?: { conditions?: Condition[] } }, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

function statusOf({ isTrue, isUnknown }: ConditionState): string {
  if (isTrue) return 'True';
  return isUnknown ? 'Unknown' : 'False';
}

/** `existing` with the states applied, Ready first. An undefined state removes its condition. */
export function mergeConditions(
  clock: Clock,
  existing: Condition[],
  states: Map<string, ConditionState | undefined>,
  observedGeneration: number | undefined,
): Condition[] {
  const conditions = new Map(existing.map((condition) => [condition.type, condition]));
  for (const [type, state] of states) {
    if (!state) {
      conditions.delete(type);
      continue;
    }
    const status = statusOf(state);
    const old = conditions.get(type);
    if (state.isProvisional && old && old.observedGeneration === observedGeneration) continue;
    conditions.set(type, {
      type,
      status,
      reason: state.reason,
      message: state.message?.slice(0, MAX_MESSAGE_LENGTH) ?? '',
      lastTransitionTime: old?.status === status ? old.lastTransitionTime : clock.stampInSeconds(),
      observedGeneration,
    });
  }
  return [...conditions.values()].sort((a, b) => Number(b.type === 'Ready') - Number(a.type === 'Ready'));
}
