import { Machine } from '../../api/cluster-api.ts';
import { finalizersOf, REMEDIATE_MACHINE_ANNOTATION, SKIP_REMEDIATION_ANNOTATION } from '../../api/names.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import { machineOf } from '../../domain/clusters/owners.ts';
import { assertNoOutage, BRAKE_READS, isHandedOver, replaceInTurn } from '../../domain/nodes/replacement.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Controller } from '../../operator/controller.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { BaseScope, Predicate, Scope } from '../../operator/scope.ts';
import { lastRecoveryOf, startCooldown } from './cooldown.ts';
import { type Blame, type Decision, decide } from './decision.ts';
import { handToOwner, healthOf } from './health.ts';
import { type Progress, phaseOf, progressOf, writeProgress } from './progress.ts';
import { type Remediation, strategyOf } from './strategy.ts';
import type { InfrastructureMachine, Target, TargetKind } from './target.ts';

type RequestScope = Scope<Remediation>;

interface Case<M extends InfrastructureMachine> {
  scope: RequestScope;
  kind: TargetKind<M>;
  owner: Machine;
  machine: M;
}

/** A MachineHealthCheck deletes a request just before it writes its verdict on the Machine. */
const VERDICT_MS = 5000;

export function remediationController<M extends InfrastructureMachine>(kind: TargetKind<M>): Controller<Remediation> {
  return {
    name: kind.request.kind.toLowerCase(),
    resource: kind.request,
    reads: [...BRAKE_READS, ...kind.reads],
    finalizers: [finalizersOf(kind.request)[0]],
    predicate: predicateOf(kind),
    reconcile: (scope) => reconcile(caseOf(scope, kind)),
    finalize: (scope) => finalize(scope, kind),
  };
}

function machineBehind<M extends InfrastructureMachine>(
  scope: BaseScope,
  { machine }: TargetKind<M>,
  owner?: Machine,
): M | undefined {
  const reference = owner?.spec.infrastructureRef;
  return reference?.kind === machine.kind ? scope.get(machine, reference.name) : undefined;
}

/** Whoever pauses a Machine or its server does not expect a reboot either. */
function predicateOf<M extends InfrastructureMachine>(kind: TargetKind<M>): Predicate {
  return (scope, request) => {
    const { predicate } = scope.runtime;
    const own = predicate(scope, request);
    if (own !== 'active') return own;
    const owner = machineOf(scope, request);
    const machine = machineBehind(scope, kind, owner);
    const isSkipped =
      owner?.metadata.annotations?.[SKIP_REMEDIATION_ANNOTATION] !== undefined ||
      (machine && kind.isHeldOff?.(scope, machine));
    if (isSkipped && !request.metadata.deletionTimestamp) return 'paused';
    const others = [owner, machine, machine && kind.related?.(scope, machine)];
    return others.some((other) => other && predicate(scope, other) === 'paused') ? 'paused' : 'active';
  };
}

function caseOf<M extends InfrastructureMachine>(scope: RequestScope, kind: TargetKind<M>): Case<M> {
  const owner = machineOf(scope);
  if (!owner) throw new Waiting('WaitingForMachine', 'Waiting for a Machine to own it');
  const reference = owner.spec.infrastructureRef;
  if (reference.kind !== kind.machine.kind) {
    const remedy = 'give it a MachineHealthCheck with the other kind of template, and delete this request';
    throw new Stalled('WrongMachineKind', `Machine ${owner.metadata.name} has a ${reference.kind}: ${remedy}`);
  }
  const machine = machineBehind(scope, kind, owner);
  if (owner.metadata.deletionTimestamp || machine?.metadata.deletionTimestamp) {
    throw new Waiting('MachineDeleting', 'The Machine is being deleted');
  }
  if (!machine) throw new Waiting('WaitingForMachine', `Waiting for the ${reference.kind} ${reference.name}`);
  return { scope, kind, owner, machine };
}

async function reconcile<M extends InfrastructureMachine>(current: Case<M>): Promise<void> {
  const { scope, kind, owner, machine } = current;
  const [strategy, progress, { clock }] = [strategyOf(scope.object), progressOf(scope.object), scope];
  const target = await kind.targetOf(scope, machine, owner);
  const { obstacle, rebootTakesMs } = target;
  const holdUp = target.holdUp?.message;
  const hasRebootEnded = conditionOf(scope.object, 'Ready')?.reason === 'Rebooting' && rebootTakesMs === undefined;
  const hasResumed = hasRebootEnded || conditionOf(scope.object, 'Paused')?.status !== 'False';
  const [health, lastRecoveryAt] = [healthOf(owner, clock), lastRecoveryOf(machine, clock)];
  try {
    const facts = { clock, strategy, progress, health, obstacle, rebootTakesMs, holdUp, hasResumed, lastRecoveryAt };
    await carryOut(current, target, decide(facts));
  } finally {
    const reached = progressOf(scope.object);
    scope.status.phase = phaseOf(reached, strategy);
    scope.status.retryCount = reached.reboots;
    if (reached.orderedAt) scope.status.lastRemediated = reached.orderedAt.replace(/\.\d+/, '');
  }
}

async function carryOut<M extends InfrastructureMachine>(
  current: Case<M>,
  target: Target,
  decision: Decision,
): Promise<void> {
  const { scope, owner } = current;
  const now = scope.clock.stamp();
  // The next reconcile decides what follows, from what this one has stored.
  const again = (reason: WaitReason, message: string): Error => new Waiting(reason, message, 0);
  switch (decision.action) {
    case 'wait':
      scope.isStalledByAnother = decision.reason === 'Rebooting' && target.holdUp?.isStalled === true;
      throw new Waiting(decision.reason, decision.message, decision.until && decision.until - scope.clock.now());
    case 'reboot': {
      assertNoOutage(scope, owner);
      await target.assertRightAccount();
      const reboots = progressOf(scope.object).reboots + 1;
      const obstacle = await target.reboot({ reboots, orderedAt: now, waitingSince: now });
      if (!obstacle) throw again('Rebooting', `Asked for reboot ${reboots}`);
      // Stored at once, so that Hetzner is not asked again while the Machine waits for its turn.
      await giveUp(current, target, obstacle);
      return handOver(current, target);
    }
    case 'removeAnnotation':
      // Cluster API never removes the annotation, and only then can the check pass.
      await note(scope, { waitingSince: now });
      await scope.runtime.store.update(Machine, owner, (draft) =>
        setEntry(draft, 'annotations', REMEDIATE_MACHINE_ANNOTATION),
      );
      throw again('WaitingForNode', `Removed ${REMEDIATE_MACHINE_ANNOTATION} from the Machine`);
    case 'restartTimeout':
      await note(scope, { waitingSince: now });
      throw again('WaitingForNode', 'Waiting for the node to recover');
    case 'startOver':
      await scope.update((draft) => writeProgress(draft, { reboots: 0 }));
      throw again('WaitingForHealthCheck', 'The Machine has failed again');
    case 'giveUp':
      return handOver(current, target, () => giveUp(current, target, decision.cause, decision.blame));
    case 'handOver':
      return handOver(current, target);
    case 'noteRecovery':
      await target.withdraw?.();
      return noteRecovery(current);
    case 'rest':
      return;
  }
}

function note(scope: RequestScope, changes: Partial<Progress>): Promise<void> {
  return scope.update((draft) => writeProgress(draft, { ...progressOf(draft), ...changes }));
}

async function noteRecovery<M extends InfrastructureMachine>({ scope, kind, machine }: Case<M>): Promise<void> {
  await startCooldown(scope, kind.machine, machine);
  await note(scope, { isCured: true, givenUpBecause: undefined });
  scope.event('RemediationSucceeded', 'The node is healthy again, so the machine is kept');
}

async function giveUp<M extends InfrastructureMachine>(
  current: Case<M>,
  target: Target,
  cause: string,
  blame?: Blame,
): Promise<void> {
  const { scope } = current;
  await target.withdraw?.();
  // Before the hand-over, which frees the host for the next machine.
  if (blame) await target.blame?.(blame, cause);
  await note(scope, { givenUpBecause: cause });
  scope.event(
    blame === 'relapse' ? 'RemediationSkipped' : 'ExitRemediation',
    `${cause}; the Machine is to be replaced`,
  );
}

/** `prepare` runs only once the brake has let the Machine through, so a host is not blamed for an outage. */
async function handOver<M extends InfrastructureMachine>(
  { scope, owner }: Case<M>,
  target: Target,
  prepare?: () => Promise<void>,
): Promise<never> {
  const causeNow = (): string => progressOf(scope.object).givenUpBecause ?? '';
  const replace = async (): Promise<void> => {
    await prepare?.();
    await handToOwner(scope, owner, causeNow());
  };
  if (!isHandedOver(owner)) {
    assertNoOutage(scope, owner);
    await target.assertRightAccount();
    await replaceInTurn(scope, owner, replace);
  } else await replace();
  const cause = causeNow();
  const controller = owner.metadata.ownerReferences?.find((reference) => reference.controller);
  if (!controller) throw new Stalled('MachineHasNoOwner', `${cause}, and nothing replaces the Machine: delete it`);
  throw new Waiting('WaitingForOwner', `${cause}. Waiting for ${controller.kind} ${controller.name} to replace it`);
}

/** Deleting the request is how a MachineHealthCheck reports that the node has recovered. */
async function finalize<M extends InfrastructureMachine>(scope: RequestScope, kind: TargetKind<M>): Promise<void> {
  const owner = machineOf(scope);
  const machine = machineBehind(scope, kind, owner);
  if (!owner || !machine || owner.metadata.deletionTimestamp) return;
  await (await kind.targetOf(scope, machine, owner)).withdraw?.();
  const { reboots, isCured } = progressOf(scope.object);
  if (reboots === 0 || isCured) return;
  if (healthOf(owner, scope.clock).check === 'passed') return noteRecovery({ scope, kind, owner, machine });
  const leftMs = VERDICT_MS - scope.clock.since(scope.object.metadata.deletionTimestamp);
  if (leftMs > 0) throw new Waiting('WaitingForHealthCheck', 'Waiting to learn whether the node has recovered', leftMs);
}
