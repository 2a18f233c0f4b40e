import type { Machine } from '../../api/cluster-api.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { BaseScope, Scope } from '../../operator/scope.ts';
import type { Blame } from './decision.ts';
import type { Progress } from './progress.ts';
import type { Remediation } from './strategy.ts';

export interface InfrastructureMachine extends KubeObject {
  status?: { lastRemediatedAt?: string };
}

/** The server behind an unhealthy Machine: all that differs between the cloud and dedicated servers. */
export interface Target {
  /** Why it must not or cannot be rebooted, as far as Kubernetes knows. */
  obstacle?: string;
  /** While the last reboot is still under way: how long that may take. */
  rebootTakesMs?: number;
  /** While the last reboot is still under way: what holds it up, unless that is the server's own fault. */
  holdUp?: { message: string; isStalled: boolean };
  /** Throws unless the credentials work, and are for the account that the server is or was in. */
  assertRightAccount(): Promise<void>;
  /** Stores `next`, and only then reboots. Resolves to an obstacle that came to light instead, if any. */
  reboot(next: Progress): Promise<string | undefined>;
  /** Calls off a reboot that has not been carried out yet. */
  withdraw?(): Promise<void>;
  /** Counts a failed remediation against the server. It is safe to call again. */
  blame?(blame: Blame, cause: string): Promise<void>;
}

export interface TargetKind<M extends InfrastructureMachine> {
  request: Resource<Remediation>;
  machine: Resource<M>;
  reads: Resource[];
  /** Another object whose pausing pauses the request too. */
  related?(scope: BaseScope, machine: M): KubeObject | undefined;
  /** Whether the server is under repair, which pauses the request too. */
  isHeldOff?(scope: BaseScope, machine: M): boolean;
  targetOf(scope: Scope<Remediation>, machine: M, owner: Machine): Target | Promise<Target>;
}
