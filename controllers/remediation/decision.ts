import type { WaitReason } from '../../api/reasons/all.ts';
import type { Clock } from '../../time/clock.ts';
import type { Health } from './health.ts';
import type { Progress } from './progress.ts';
import type { Strategy } from './strategy.ts';

/** Times are the clock's. */
export interface Facts {
  clock: Clock;
  strategy: Strategy;
  progress: Progress;
  health: Health;
  /** Why the server must not or cannot be rebooted. */
  obstacle?: string;
  /** While the last reboot is still under way: how long that may take. */
  rebootTakesMs?: number;
  /** What holds that reboot up, unless it is the server's own fault. */
  holdUp?: string;
  /**
   * A pause, a `clusterctl move` or a reboot has ended since the last reconcile. The node has not had that time to
   * recover.
   */
  hasResumed: boolean;
  lastRecoveryAt?: number;
}

/** `exhausted`: it has had every reboot that is allowed. `relapse`: it failed again soon after it had recovered. */
export type Blame = 'exhausted' | 'relapse';

export type Decision =
  | { action: 'wait'; reason: WaitReason; message: string; until?: number }
  | { action: 'giveUp'; cause: string; blame?: Blame }
  | { action: 'reboot' | 'restartTimeout' | 'removeAnnotation' | 'noteRecovery' | 'rest' | 'startOver' | 'handOver' };

/** The time that Cluster API gets to bring a Machine's conditions up to date, unless the timeout is shorter. */
const CATCH_UP_MS = 60_000;

export function decide(facts: Facts): Decision {
  const { clock, progress, health, obstacle } = facts;
  if (progress.isCured) return { action: health.check === 'failed' ? 'startOver' : 'rest' };
  if (health.check === 'passed') {
    // A new request is created just before its Machine is told.
    return progress.reboots > 0 ? { action: 'noteRecovery' } : waitForCheck('The Machine passes its health check');
  }
  const currentAt = caughtUpAt(facts, health.watchedSince);
  if (clock.now() < currentAt) return waitForCheck('The Machine is new, or has been paused or moved', currentAt);
  if (progress.givenUpBecause) return { action: 'handOver' };
  if (obstacle) return { action: 'giveUp', cause: obstacle };
  return progress.reboots === 0 ? begin(facts) : (awaitEffect(facts) ?? tryAgain(facts));
}

function begin({ clock, strategy, health, lastRecoveryAt }: Facts): Decision {
  // A user may set remediate-machine for reasons that have nothing to do with the server, so that is not blamed.
  const giveUp = (cause: string, blame: Blame): Decision => ({
    action: 'giveUp',
    cause,
    blame: health.isAnnotated ? undefined : blame,
  });
  if (strategy.retryLimit === 0) return giveUp('retryLimit is 0, so no reboot is tried', 'exhausted');
  if (lastRecoveryAt !== undefined && strategy.cooldownMs > 0 && clock.now() < lastRecoveryAt + strategy.cooldownMs) {
    return giveUp('The machine has failed again within the cooldown after its last recovery', 'relapse');
  }
  return { action: 'reboot' };
}

/** Undefined once it is clear that the last reboot has not helped. */
function awaitEffect(facts: Facts): Decision | undefined {
  const { clock, strategy, progress, health, rebootTakesMs } = facts;
  const now = clock.now();
  if (facts.hasResumed || !progress.waitingSince) return { action: 'restartTimeout' };
  const until = now + clock.untilDeadline(progress.waitingSince, (rebootTakesMs ?? 0) + strategy.timeoutMs);
  if (now < until) {
    const reboot = `reboot ${progress.reboots} of ${strategy.retryLimit}`;
    return rebootTakesMs === undefined
      ? { action: 'wait', reason: 'WaitingForNode', message: `Waiting for the node to recover from ${reboot}`, until }
      : { action: 'wait', reason: 'Rebooting', message: `Waiting for the host to carry out ${reboot}`, until };
  }
  if (health.isOutOfSight) {
    const message = 'Cluster API cannot reach the workload cluster, so it is not known whether the reboot has helped';
    return { action: 'wait', reason: 'WaitingForWorkloadCluster', message };
  }
  if (health.nodeHealthySince === undefined) return undefined;
  if (health.isAnnotated) return { action: 'removeAnnotation' };
  if (health.check === 'unknown') return { action: 'noteRecovery' };
  const judgedAt = caughtUpAt(facts, health.nodeHealthySince);
  return now < judgedAt ? waitForCheck('The node has only just recovered', judgedAt) : undefined;
}

function tryAgain({ strategy, progress: { reboots }, rebootTakesMs, holdUp }: Facts): Decision {
  // A reboot that has not taken place uses up no retry.
  if (rebootTakesMs !== undefined) {
    return holdUp === undefined
      ? { action: 'giveUp', cause: 'The host has not carried out the reboot' }
      : { action: 'wait', reason: 'Rebooting', message: `Reboot ${reboots} is overdue, and is waited for. ${holdUp}` };
  }
  if (reboots < strategy.retryLimit) return { action: 'reboot' };
  const cause = `The node is still unhealthy after ${reboots === 1 ? 'a reboot' : `${reboots} reboots`}`;
  return { action: 'giveUp', cause, blame: 'exhausted' };
}

function caughtUpAt({ strategy }: Facts, since: number): number {
  return since + Math.min(strategy.timeoutMs || CATCH_UP_MS, CATCH_UP_MS);
}

function waitForCheck(cause: string, until?: number): Decision {
  return { action: 'wait', reason: 'WaitingForHealthCheck', message: `${cause}; waiting for Cluster API`, until };
}
