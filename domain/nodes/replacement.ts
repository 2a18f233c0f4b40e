import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HOST_ANNOTATION, REMEDIATE_MACHINE_ANNOTATION, SKIP_REMEDIATION_ANNOTATION } from '../../api/names.ts';
import { type Condition, conditionOf } from '../../operator/conditions.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { Locks } from '../../operator/locks.ts';
import { setEntry } from '../../operator/objects.ts';
import type { NotReady } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Clock } from '../../time/clock.ts';
import { isControlPlane } from '../clusters/owners.ts';
import { poolOf } from '../hosts/pools.ts';
import { type Member, outageAround, queueBefore } from './brake.ts';

// The two ways in which the operator has a Machine replaced, a remediation and an annotation, both pass the brake here.

export const BRAKE_READS = [Machine, HCloudMachine, HetznerBareMetalMachine];

/** A booted machine with no Node is taken to be joining for this long. */
const JOINING_MS = 10 * 60_000;
/** A MachineHealthCheck that selects a Machine with the remediate-machine annotation has judged it by then. */
const ANNOTATION_NOTICED_MS = 60_000;

const byCluster = defineIndex<Machine>(({ spec }) => spec.clusterName);
/** By cluster. Each replacement is in the cache before the next is decided. */
const turns = new Locks();

export function hasRemediateAnnotation({ metadata }: Machine): boolean {
  return metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined;
}

function ifFalse(machine: Machine, type: string): Condition | undefined {
  const condition = conditionOf(machine, type);
  return condition?.status === 'False' ? condition : undefined;
}

function timeOf(clock: Clock, condition: Condition | undefined): number | undefined {
  return condition && clock.timeOf(condition.lastTransitionTime);
}

/** What Cluster API last saw of the Machine's Node. */
export function nodeConditionOf(machine: Machine): Condition | undefined {
  return conditionOf(machine, 'NodeReady') ?? conditionOf(machine, 'NodeHealthy');
}

/** Whether it has had a server, and cannot go on with it. */
function hasServerFailed(scope: BaseScope, { spec: { infrastructureRef } }: Machine): boolean {
  const { kind, name } = infrastructureRef;
  if (kind === HCloudMachine.kind) {
    return scope.select(HCloudMachine, name, (one) => Boolean(one?.spec.providerID && conditionOf(one, 'Stalled')));
  }
  return scope.select(HetznerBareMetalMachine, name, (one) =>
    Boolean(one?.kind === kind && one.metadata.annotations?.[HOST_ANNOTATION] && conditionOf(one, 'Stalled')),
  );
}

/**
 * The Node's condition takes precedence over the MachineHealthCheck's verdict: while one remediation request exists,
 * the MachineHealthCheck may judge no further Machine.
 */
function healthOf(scope: BaseScope, machine: Machine, judged: Machine): Pick<Member, 'health' | 'since'> {
  const { metadata, spec, status } = machine;
  if (metadata.deletionTimestamp || metadata.annotations?.[SKIP_REMEDIATION_ANNOTATION] !== undefined) return {};
  const node = nodeConditionOf(machine);
  // A control plane that is down hides every worker, and must still get its reboot.
  if (node?.reason === 'ConnectionDown' && isControlPlane(judged) && !isControlPlane(machine)) return {};
  const isNodeDue =
    status?.nodeRef ?? (spec.providerID && scope.clock.now() - (timeOf(scope.clock, node) ?? 0) > JOINING_MS);
  if (node && node.status !== 'True' && isNodeDue) return { health: 'unhealthy', since: timeOf(scope.clock, node) };
  // The remediate-machine annotation fails every health check, however healthy the machine is.
  const verdict = hasRemediateAnnotation(machine) ? undefined : ifFalse(machine, 'HealthCheckSucceeded');
  if (verdict) return { health: 'unhealthy', since: timeOf(scope.clock, verdict) };
  if (node?.status === 'True') return { health: 'healthy', since: timeOf(scope.clock, node) };
  if (hasServerFailed(scope, machine)) return { health: 'unhealthy' };
  return isNodeDue ? { health: 'healthy' } : {};
}

/** Whether its owner has been told to replace it, and that still holds. */
export function isHandedOver(machine: Machine): boolean {
  const isUnwanted = machine.metadata.deletionTimestamp ?? ifFalse(machine, 'HealthCheckSucceeded');
  return Boolean(isUnwanted && ifFalse(machine, 'OwnerRemediated'));
}

/** In a rollout an old MachineSet replaces nothing. Its Machine goes only after its successor has come. */
function leavingSince(clock: Clock, machine: Machine): number | undefined {
  const condition = conditionOf(machine, 'OwnerRemediated');
  const isStaying = condition?.reason === 'CannotBeRemediated' && !machine.metadata.deletionTimestamp;
  return isHandedOver(machine) && !isStaying ? timeOf(clock, condition) : undefined;
}

/**
 * Like `leavingSince`, but the remediate-machine annotation counts too. If no MachineHealthCheck selects the Machine,
 * the annotation has no effect, so it soon ceases to count.
 */
function leavingOrAnnotatedSince(scope: BaseScope, machine: Machine): number | undefined {
  if (!hasRemediateAnnotation(machine) || ifFalse(machine, 'OwnerRemediated'))
    return leavingSince(scope.clock, machine);
  const judgedAt = timeOf(scope.clock, ifFalse(machine, 'HealthCheckSucceeded'));
  const annotatedAt = scope.clock.timeOf(machine.metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION]);
  const leftMs = annotatedAt + ANNOTATION_NOTICED_MS - scope.clock.now();
  if (judgedAt !== undefined || !(leftMs > 0)) return judgedAt;
  scope.requeueAfter(leftMs);
  return annotatedAt;
}

type ReplacedSince = (machine: Machine) => number | undefined;

function membersAround(scope: BaseScope, machine: Machine, replacedSince: ReplacedSince): [Member, Member[]] {
  const memberOf = (each: Machine): Member => {
    const { name, namespace, ownerReferences } = each.metadata;
    const owner = ownerReferences?.find(({ controller }) => controller);
    return {
      name,
      namespace,
      pool: poolOf(each) ?? (owner && `${owner.kind}/${owner.name}`),
      isControlPlane: isControlPlane(each),
      isDedicated: each.spec.infrastructureRef.kind === HetznerBareMetalMachine.kind,
      ...healthOf(scope, each, machine),
      // Nothing replaces a Machine with no owner, so it must not hold the others up.
      replacedSince: owner && replacedSince(each),
    };
  };
  const all = scope.list(Machine, byCluster(machine.spec.clusterName));
  return [memberOf(machine), all.filter(({ metadata }) => metadata.uid !== machine.metadata.uid).map(memberOf)];
}

/** For a remediation. After a restore no Machine has a status, and its request may be one of many from an outage. */
function membersInRemediation(scope: BaseScope, machine: Machine): [Member, Member[]] {
  const [member, others] = membersAround(scope, machine, (each) => leavingSince(scope.clock, each));
  const isUnjudged = (one: Machine | undefined): boolean =>
    one !== undefined && !nodeConditionOf(one) && !conditionOf(one, 'HealthCheckSucceeded');
  if (!isUnjudged(machine)) return [member, others];
  const doubted = (peer: Member): Member =>
    peer.health && scope.select(Machine, peer.name, isUnjudged) ? { ...peer, health: 'unhealthy' } : peer;
  return [member, others.map(doubted)];
}

/** Throws while the Machine's failure may be part of an outage. */
export function assertNoOutage(scope: BaseScope, machine: Machine): void {
  const outage = outageAround(...membersInRemediation(scope, machine), scope.clock.now());
  if (outage) throw outage;
}

function inTurn<T>({ metadata, spec }: Machine, work: () => Promise<T>): Promise<T> {
  return turns.hold(`${metadata.namespace}/${spec.clusterName}`, work);
}

/** Runs `handOver`, which sets the Machine's OwnerRemediated condition, or throws why that has to wait. */
export function replaceInTurn(scope: BaseScope, machine: Machine, handOver: () => Promise<void>): Promise<void> {
  return inTurn(machine, () => {
    const members = membersInRemediation(scope, machine);
    const hold = outageAround(...members, scope.clock.now()) ?? queueBefore(...members, scope.clock.now());
    if (hold) throw hold;
    return handOver();
  });
}

/**
 * Gives up on a Machine. It has effect only where a MachineHealthCheck selects it. Resolves to a sentence for the
 * caller's message if the brake holds it back, and else to the empty text.
 */
export async function askForReplacement(scope: BaseScope, machine: Machine, cause: string): Promise<string> {
  if (hasRemediateAnnotation(machine)) return '';
  const hold = await inTurn(machine, async (): Promise<NotReady | undefined> => {
    const now = scope.clock.now();
    const [member, others] = membersAround(scope, machine, (each) => leavingOrAnnotatedSince(scope, each));
    // The caller has found a fault, so there is no recovery to wait for.
    const obstacle = outageAround({ ...member, since: undefined }, others, now) ?? queueBefore(member, others, now);
    if (obstacle) return obstacle;
    await scope.runtime.store.update(Machine, machine, (draft) => {
      setEntry(draft, 'annotations', REMEDIATE_MACHINE_ANNOTATION, scope.clock.stampInSeconds());
    });
    return undefined;
  });
  if (hold) return `. ${hold.message}`;
  scope.warn(
    `${scope.object.kind}WillBeRemediated`,
    `${cause}; asked for Machine ${machine.metadata.name} to be replaced`,
  );
  return '';
}
