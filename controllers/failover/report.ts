import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { controlPlanesOf } from '../../domain/clusters/control-planes.ts';
import { stageOfCluster } from '../../domain/failover/control-planes.ts';
import { apiPortOf } from '../../domain/failover/setup.ts';
import type { FailoverIP } from '../../hetzner/robot/schemas.ts';
import { namesOf } from '../../operator/messages.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { Decision, Probed } from './decision.ts';
import type { Survey } from './health.ts';

// What the condition says while the address stays where it is.

type ClusterScope = Scope<HetznerCluster>;

/** A single control plane gets this long to reboot. */
const SILENCE_UNTIL_STALL_MS = 5 * 60_000;

/** From now on, an API server ought to answer. */
export function hasStarted(scope: ClusterScope): boolean {
  return stageOfCluster(scope).isInitialized || controlPlanesOf(scope).dedicated.some(({ spec }) => spec.providerID);
}

export function assertNoCloudControlPlane(scope: ClusterScope): void {
  const names = controlPlanesOf(scope).cloud.map(({ metadata }) => metadata.name);
  if (names.length === 0) return;
  const cause = `spec.controlPlaneFailoverIP cannot be routed to the cloud servers of ${namesOf(names)}`;
  const remedy = 'give the control plane a HetznerBareMetalMachineTemplate';
  throw new Stalled('FailoverIPNeedsDedicatedServers', `${cause}: ${remedy}`);
}

function describe({ host, phase, health }: Probed): string {
  return `${host} (${health?.problem ?? (phase === 'installed' ? 'not probed yet' : phase)})`;
}

/** Undefined if all is well. */
export function outcomeOf(
  scope: ClusterScope,
  { ip, routedTo }: FailoverIP,
  { controlPlanes, obstacle }: Survey,
  decision: Exclude<Decision, { action: 'move' }>,
): NotReady | undefined {
  const holder = controlPlanes.find(({ serverIP }) => serverIP === routedTo);
  const where = routedTo ? `${ip} is with ${holder ? describe(holder) : routedTo}` : `${ip} is unrouted`;
  if (decision.action === 'wait') {
    return new Waiting('ControlPlaneNotAnswering', `${where}, and moves if that lasts`, decision.forMs);
  }
  if (decision.because === 'holder-answers') return undefined;
  if (decision.because === 'holder-paused') return new Waiting('FailoverIPHolderPaused', `${where}, and stays there`);
  if (!hasStarted(scope)) return new Waiting('WaitingForControlPlane', 'Waiting for the first API server');
  if (obstacle) return obstacle;
  if (decision.because === 'probing') return new Waiting('ControlPlaneNotAnswering', where);

  const others = controlPlanes.filter((each) => each !== holder).map(describe);
  const cause = `${where}, and no other control plane answers${others.length > 0 ? `; there are ${namesOf(others)}` : ''}`;
  const failingSince = controlPlanes.flatMap(({ health }) => health?.since ?? []);
  // With nothing to probe, the machines' own deadlines apply.
  if (failingSince.length === 0) return new Waiting('ControlPlaneNotAnswering', cause);
  const leftMs = Math.max(...failingSince) + SILENCE_UNTIL_STALL_MS - scope.clock.now();
  if (leftMs > 0) return new Waiting('ControlPlaneNotAnswering', cause, leftMs);
  const remedy = `check the API servers, and that the operator reaches their hosts at port ${apiPortOf(scope.object)}`;
  return new Stalled('NoControlPlaneAnswers', `${cause}: ${remedy}`);
}
