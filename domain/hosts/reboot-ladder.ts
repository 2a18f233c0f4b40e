import type { HostState } from '../../api/host-state.ts';
import type { Clock } from '../../time/clock.ts';
import type { StateChanges } from './lifecycle.ts';

/**
 * From gentle to hard. Each is used once for one boot, which bounds the escalation. SSH comes first because Robot
 * allows only 50 resets an hour. The power button is only for a server that is off, and has a second turn because a
 * press that may have been lost counts as made.
 */
const METHODS = ['ssh', 'power', 'power-again', 'sw', 'hw'] as const;
export type RebootMethod = (typeof METHODS)[number];

/** The reboot that a host is waiting for. */
export interface Reboot {
  /** Stored before it is sent. */
  method?: RebootMethod;
  /** Undefined until it counts as sent. */
  sentAt?: string;
  elapsedMs?: number;
  /** The new rescue system has been verified, or the reboot of a running node is known to have been sent. */
  isDone: boolean;
  /** For a boot into rescue: Robot's time of the one before it, or the empty text. */
  previousRescueBoot?: string;
  /** For a running node: its boot ID before the reboot. */
  previousBootID?: string;
}

/** The one reader of the host state's fields about a reboot. */
export function rebootOf(state: HostState, clock: Clock): Reboot {
  const method = METHODS.find((each) => each === state.rebootMethod);
  const sentAt = state.rebootTriggeredAt;
  return {
    method,
    sentAt,
    elapsedMs: sentAt ? clock.since(sentAt) : undefined,
    isDone: state.rebooted ?? false,
    previousRescueBoot: state.lastRescueBoot,
    previousBootID: state.nodeBootID,
  };
}

/** The ways to reboot the server now. What is undefined has not been asked of Robot yet. */
export interface RebootOffer {
  hasShell: boolean;
  resetTypes?: string[];
  isOff?: boolean;
  /**
   * A change of provisioning state clears the stored press of the power button, while Robot may still report the server
   * as off.
   */
  wasJustSwitchedOn: boolean;
  /** Methods that have just been tried, and could not be sent. */
  failed: RebootMethod[];
}

export interface RebootPolicy {
  /** How long one reboot gets before a harder one. */
  timeoutMs: number;
  /** A node in service goes from SSH straight to the reset button. */
  isInService: boolean;
}

export type RebootStep = RebootMethod | 'wait' | 'ask Robot' | 'give up';

export function nextRebootStep(state: HostState, clock: Clock, offer: RebootOffer, policy: RebootPolicy): RebootStep {
  const { method: last, sentAt } = rebootOf(state, clock);
  if (sentAt && clock.untilDeadline(sentAt, policy.timeoutMs) > 0) return 'wait';
  // A method with no time may not have been sent, so it is sent again.
  const first = last ? METHODS.indexOf(last) + (sentAt ? 1 : 0) : 0;
  const untried = METHODS.slice(first).filter((method) => !offer.failed.includes(method));
  if (untried.includes('ssh') && offer.hasShell) return 'ssh';
  if (untried.every((method) => method === 'ssh')) return 'give up';

  const { resetTypes, isOff } = offer;
  if (!resetTypes) return 'ask Robot';
  const hasPressed = [last, ...offer.failed].some((method) => method?.startsWith('power'));
  const isOnOffer: Record<RebootMethod, boolean> = {
    ssh: false,
    power: resetTypes.includes('power') && isOff !== false && !offer.wasJustSwitchedOn,
    'power-again': resetTypes.includes('power') && isOff !== false && hasPressed,
    sw: resetTypes.includes('sw') && !(policy.isInService && resetTypes.includes('hw')),
    hw: resetTypes.includes('hw'),
  };
  const method = untried.find((each) => isOnOffer[each]);
  return method?.startsWith('power') && isOff === undefined ? 'ask Robot' : (method ?? 'give up');
}

export const NO_REBOOT: StateChanges = {
  rebootMethod: undefined,
  rebootTriggeredAt: undefined,
  lastRescueBoot: undefined,
  rebooted: undefined,
  nodeBootID: undefined,
};
