import type { MoveReason } from '../../api/failover-ip.ts';
import type { ControlPlane } from '../../domain/failover/control-planes.ts';

/** How long the holder must have failed while its successor answered. */
export const PATIENCE_MS = 15_000;
/** The same for shorter outages, added up over `FLAPPING_WINDOW_MS`. */
const FLAPPING_PATIENCE_MS = 30_000;
export const FLAPPING_WINDOW_MS = 2 * 60_000;
/** For this long after an outage, a control plane is the last choice. */
const DISTRUST_MS = 10 * 60_000;

/** What the probes say of one API server. Times are the clock's. */
export interface Health {
  /** Undefined while it answers. */
  problem?: string;
  /** Since when it has answered, or has not. */
  since: number;
  /** When its last outage began or, once that is over, ended. */
  failedAt?: number;
  /** Those that have ended lately. */
  outages?: { from: number; to: number }[];
}

/** It has no health before its first probe has ended. */
export type Probed = ControlPlane & { health?: Health };

export interface Situation {
  /** Undefined while it is unrouted. */
  routedTo?: string;
  controlPlanes: Probed[];
  /** Cluster API has seen an API server. */
  isInitialized: boolean;
  now: number;
}

export type Decision =
  | { action: 'move'; to: Probed; reason: MoveReason }
  | { action: 'stay'; because: 'holder-answers' | 'holder-paused' | 'probing' | 'no-successor' }
  | { action: 'wait'; forMs: number };

export function answers({ phase, health }: Probed): boolean {
  return phase === 'installed' && health !== undefined && health.problem === undefined;
}

/** Where the address belongs. It never goes back to an earlier holder just because that answers again. */
export function decide({ routedTo, controlPlanes, isInitialized, now }: Situation): Decision {
  const holder = controlPlanes.find(({ serverIP }) => serverIP === routedTo);
  if (holder?.phase === 'paused') return { action: 'stay', because: 'holder-paused' };
  if (holder && answers(holder)) return { action: 'stay', because: 'holder-answers' };
  if (holder?.phase === 'installed' && !holder.health) return { action: 'stay', because: 'probing' };

  const waitMsFor = ({ health }: Probed): number =>
    holder?.health && health ? patienceLeftMs(holder.health, health, now) : 0;
  const isShaky = ({ health }: Probed): number => Number(now - (health?.failedAt ?? -Infinity) < DISTRUST_MS);
  const isDue = (each: Probed): number => Number(waitMsFor(each) === 0);
  // A rolling upgrade replaces the newest machine last.
  const [successor] = controlPlanes
    .filter(answers)
    .sort((a, b) => isDue(b) - isDue(a) || isShaky(a) - isShaky(b) || b.createdAt - a.createdAt);
  if (successor) {
    const forMs = waitMsFor(successor);
    return forMs > 0 ? { action: 'wait', forMs } : { action: 'move', to: successor, reason: reasonToLeave(holder) };
  }

  // kubeadm init needs the address before any API server can answer.
  const [first, second] = controlPlanes;
  if (!isInitialized && !holder && first && !second && ['installing', 'installed'].includes(first.phase)) {
    return { action: 'move', to: first, reason: 'FirstControlPlane' };
  }
  return { action: 'stay', because: 'no-successor' };
}

/** The holder's failures count only while the successor answers: before that, the fault may have been on our side. */
function patienceLeftMs({ since, outages = [] }: Health, successor: Health, now: number): number {
  const countedFrom = Math.max(successor.since, now - FLAPPING_WINDOW_MS);
  const lengthOf = (from: number, to: number): number => Math.max(to - Math.max(from, countedFrom), 0);
  const earlierMs = outages.reduce((sum, { from, to }) => sum + lengthOf(from, to), 0);
  return Math.max(Math.min(PATIENCE_MS, FLAPPING_PATIENCE_MS - earlierMs) - lengthOf(since, now), 0);
}

function reasonToLeave(holder: Probed | undefined): MoveReason {
  if (!holder) return 'NoHolder';
  return holder.phase === 'leaving' ? 'HolderLeaving' : 'HolderNotAnswering';
}
