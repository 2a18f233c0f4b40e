import { Machine } from '../../api/cluster-api.ts';
import { finalizersOf, REMEDIATE_MACHINE_ANNOTATION, SKIP_REMEDIATION_ANNOTATION } from '../../api/names.ts';
import { conditionOf, timestamp } from '../../operator/conditions.ts';
import type { Controller, Gate } from '../../operator/controller.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass, Reader } from '../../operator/pass.ts';
import { machineOf } from '../shared/owners.ts';
import { lastCureOf, startCooldown } from './cooldown.ts';
import { type Blame, type Decision, decide } from './decision.ts';
import { handToOwner, healthOf } from './health.ts';
import { type Progress, phaseOf, progressOf, writeProgress } from './progress.ts';
import { type Remediation, strategyOf } from './strategy.ts';
import type { InfrastructureMachine, Target, TargetKind } from './target.ts';

type RequestPass = Pass<Remediation>;

interface Case<M extends InfrastructureMachine> {
  pass: RequestPass;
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
    reads: [Machine, kind.machine, ...kind.reads],
    finalizers: [finalizersOf(kind.request)[0]],
    gate: gateOf(kind),
    reconcile: (pass) => reconcile(caseOf(pass, kind)),
    finalize: (pass) => finalize(pass, kind),
  };
}

function machineBehind<M extends InfrastructureMachine>(
  pass: Reader,
  { machine }: TargetKind<M>,
  owner?: Machine,
): M | undefined {
  const reference = owner?.spec.infrastructureRef;
  return reference?.kind === machine.kind ? pass.get(machine, reference.name) : undefined;
}

/** Whoever pauses a Machine or its server does not expect a reboot either. */
function gateOf<M extends InfrastructureMachine>(kind: TargetKind<M>): Gate {
  return (pass, request) => {
    const { gate } = pass.runtime;
    const own = gate(pass, request);
    if (own !== 'open') return own;
    const owner = machineOf(pass, request);
    const isSkipped = owner?.metadata.annotations?.[SKIP_REMEDIATION_ANNOTATION] !== undefined;
    if (isSkipped && !request.metadata.deletionTimestamp) return 'paused';
    const machine = machineBehind(pass, kind, owner);
    const others = [owner, machine, machine && kind.related?.(pass, machine)];
    return others.some((other) => other && gate(pass, other) === 'paused') ? 'paused' : 'open';
  };
}

function caseOf<M extends InfrastructureMachine>(pass: RequestPass, kind: TargetKind<M>): Case<M> {
  const owner = machineOf(pass);
  if (!owner) throw new Waiting('WaitingForMachine', 'Waiting for a Machine to own it');
  const reference = owner.spec.infrastructureRef;
  if (reference.kind !== kind.machine.kind) {
    const cure = 'give it a MachineHealthCheck with the other kind of template, and delete this request';
    throw new Stalled('WrongMachineKind', `Machine ${owner.metadata.name} has a ${reference.kind}: ${cure}`);
  }
  const machine = machineBehind(pass, kind, owner);
  if (owner.metadata.deletionTimestamp || machine?.metadata.deletionTimestamp) {
    throw new Waiting('MachineDeleting', 'The Machine is being deleted');
  }
  if (!machine) throw new Waiting('WaitingForMachine', `Waiting for the ${reference.kind} ${reference.name}`);
  return { pass, kind, owner, machine };
}

async function reconcile<M extends InfrastructureMachine>(current: Case<M>): Promise<void> {
  const { pass, kind, owner, machine } = current;
  const [strategy, progress, now] = [strategyOf(pass.object), progressOf(pass.object), Date.now()];
  const target = await kind.targetOf(pass, machine, owner);
  const { obstacle, rebootTakesMs } = target;
  const hasRebootEnded = conditionOf(pass.object, 'Ready')?.reason === 'Rebooting' && rebootTakesMs === undefined;
  const hasResumed = hasRebootEnded || conditionOf(pass.object, 'Paused')?.status !== 'False';
  const [health, lastCureAt] = [healthOf(owner, now), lastCureOf(machine)];
  try {
    const facts = { now, strategy, progress, health, obstacle, rebootTakesMs, hasResumed, lastCureAt };
    await carryOut(current, target, decide(facts));
  } finally {
    const reached = progressOf(pass.object);
    pass.status.phase = phaseOf(reached, strategy);
    pass.status.retryCount = reached.reboots;
    if (reached.orderedAt) pass.status.lastRemediated = timestamp(new Date(reached.orderedAt));
  }
}

async function carryOut<M extends InfrastructureMachine>(
  current: Case<M>,
  target: Target,
  decision: Decision,
): Promise<void> {
  const { pass, owner } = current;
  const now = new Date().toISOString();
  // The next pass decides what follows, from what this one has stored.
  const again = (reason: string, message: string): Error => new Waiting(reason, message, 0);
  switch (decision.action) {
    case 'wait':
      throw new Waiting(decision.reason, decision.message, decision.until && decision.until - Date.now());
    case 'reboot': {
      const reboots = progressOf(pass.object).reboots + 1;
      const obstacle = await target.reboot({ reboots, orderedAt: now, waitingSince: now });
      if (obstacle) return giveUp(current, target, obstacle);
      throw again('Rebooting', `Asked for reboot ${reboots}`);
    }
    case 'unmark':
      // Cluster API never removes the annotation, and only then can the check pass.
      await note(pass, { waitingSince: now });
      await pass.runtime.store.update(Machine, owner, (draft) =>
        setEntry(draft, 'annotations', REMEDIATE_MACHINE_ANNOTATION),
      );
      throw again('WaitingForNode', `Removed ${REMEDIATE_MACHINE_ANNOTATION} from the Machine`);
    case 'restartTimeout':
      await note(pass, { waitingSince: now });
      throw again('WaitingForNode', 'Waiting for the node to recover');
    case 'startOver':
      await pass.update((draft) => writeProgress(draft, { reboots: 0 }));
      throw again('WaitingForHealthCheck', 'The Machine has failed again');
    case 'giveUp':
      return giveUp(current, target, decision.cause, decision.blame);
    case 'handOver':
      return handOver(current);
    case 'recordCure':
      await target.withdraw?.();
      return recordCure(current);
    case 'rest':
      return;
  }
}

function note(pass: RequestPass, changes: Partial<Progress>): Promise<void> {
  return pass.update((draft) => writeProgress(draft, { ...progressOf(draft), ...changes }));
}

async function recordCure<M extends InfrastructureMachine>({ pass, kind, machine }: Case<M>): Promise<void> {
  await startCooldown(pass, kind.machine, machine);
  await note(pass, { isCured: true, givenUpBecause: undefined });
  pass.event('RemediationSucceeded', 'The node is healthy again, so the machine is kept');
}

async function giveUp<M extends InfrastructureMachine>(
  current: Case<M>,
  target: Target,
  cause: string,
  blame?: Blame,
): Promise<never> {
  const { pass } = current;
  await target.withdraw?.();
  // Before the hand-over, which frees the host for the next machine.
  if (blame) await target.blame?.(blame, cause);
  await note(pass, { givenUpBecause: cause });
  pass.event(blame === 'relapse' ? 'RemediationSkipped' : 'ExitRemediation', `${cause}; the Machine is to be replaced`);
  return handOver(current);
}

async function handOver<M extends InfrastructureMachine>({ pass, owner }: Case<M>): Promise<never> {
  const { givenUpBecause: cause = '' } = progressOf(pass.object);
  await handToOwner(pass, owner, cause);
  const controller = owner.metadata.ownerReferences?.find((reference) => reference.controller);
  if (!controller) throw new Stalled('MachineHasNoOwner', `${cause}, and nothing replaces the Machine: delete it`);
  throw new Waiting('WaitingForOwner', `${cause}. Waiting for ${controller.kind} ${controller.name} to replace it`);
}

/** Deleting the request is how a MachineHealthCheck reports a cure. */
async function finalize<M extends InfrastructureMachine>(pass: RequestPass, kind: TargetKind<M>): Promise<void> {
  const owner = machineOf(pass);
  const machine = machineBehind(pass, kind, owner);
  if (!owner || !machine || owner.metadata.deletionTimestamp) return;
  await (await kind.targetOf(pass, machine, owner)).withdraw?.();
  const { reboots, isCured } = progressOf(pass.object);
  if (reboots === 0 || isCured) return;
  if (healthOf(owner, Date.now()).check === 'passed') return recordCure({ pass, kind, owner, machine });
  const leftMs = Date.parse(pass.object.metadata.deletionTimestamp ?? '') + VERDICT_MS - Date.now();
  if (leftMs > 0) throw new Waiting('WaitingForHealthCheck', 'Waiting to learn whether the node is cured', leftMs);
}
