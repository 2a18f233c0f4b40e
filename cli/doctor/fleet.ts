import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HOST_ANNOTATION, RELEASE_ANNOTATION } from '../../api/names.ts';
import { faultOf } from '../../domain/hosts/faults.ts';
import { hostStateOf } from '../../domain/hosts/state.ts';
import { VERSION_CONDITION } from '../../domain/nodes/kubelet-version.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { titleOf } from '../../operator/messages.ts';
import type { Reconciled } from '../../operator/scope.ts';
import { type Examination, minutesSince, remedyFor } from './examination.ts';

// What the operator says of hosts and machines.

/** As long as the templates give a node to start. */
const PATIENCE_MINUTES = { withoutHost: 30, withHost: 180 };

function isStalled(object: Reconciled): boolean {
  return conditionOf(object, 'Stalled')?.status === 'True';
}

export function checkHostStates(exam: Examination): void {
  const { hosts } = exam.objects;
  const before = exam.findings.length;
  for (const host of hosts) checkHost(exam, host);
  if (hosts.length > 0 && exam.findings.length === before) {
    exam.note('Host states', 'ok', `None of ${hosts.length} is quarantined, stalled or out of service`);
  }
}

function checkHost(exam: Examination, host: HetznerBareMetalHost): void {
  const fault = faultOf(host);
  if (fault)
    exam.note(
      'Host states',
      'problem',
      `${titleOf(host)} reports ${fault.reason}. ${fault.message}`,
      remedyFor(fault.reason),
    );
  else if (isStalled(host)) exam.relayCondition('Host states', host, 'Ready', 'problem');
  const { heldFor } = hostStateOf(host);
  if (heldFor && (fault || isStalled(host))) {
    const remedy = `fix the host; or, to give its data up and take a spare, annotate it with ${RELEASE_ANNOTATION}=true`;
    exam.note('Host states', 'problem', `${heldFor} waits for ${titleOf(host)}, and takes no spare for it`, remedy);
  }
  for (const type of ['ProtectedDisksPresent', 'SystemDisksPresent'])
    exam.relayCondition('Host states', host, type, 'problem');
  for (const mode of ['serviceMode', 'maintenanceMode'] as const) {
    if (host.spec[mode])
      exam.note('Host states', 'warning', `${titleOf(host)} has spec.${mode}`, 'set it to false when the work is done');
  }
}

export function checkMachines(exam: Examination): void {
  const machines: Reconciled[] = [...exam.objects.cloudMachines, ...exam.objects.dedicatedMachines];
  const unready = machines.filter((machine) => conditionOf(machine, 'Ready')?.status !== 'True');
  for (const machine of unready) checkUnreadyMachine(exam, machine);
  if (machines.length > 0 && unready.length === 0) exam.note('Machines', 'ok', `All ${machines.length} are ready`);
  for (const machine of machines) exam.relayCondition('Machines', machine, VERSION_CONDITION, 'problem');
  for (const remediation of exam.objects.remediations) exam.relayCondition('Remediation', remediation, 'Ready');
}

function checkUnreadyMachine(exam: Examination, machine: Reconciled): void {
  if (isStalled(machine)) return exam.relayCondition('Machines', machine, 'Ready', 'problem');
  const ready = conditionOf(machine, 'Ready');
  const { annotations, creationTimestamp } = machine.metadata;
  const minutes = minutesSince(ready?.lastTransitionTime ?? creationTimestamp);
  const patience = PATIENCE_MINUTES[annotations?.[HOST_ANNOTATION] ? 'withHost' : 'withoutHost'];
  // A repair has no deadline, so a machine whose host is in service mode is never overdue.
  const isOverdue = minutes > patience && ready?.reason !== 'ServiceMode';
  const state = ready ? `${ready.reason}. ${ready.message}` : 'the operator has not looked at it';
  const remedy = isOverdue ? (remedyFor(ready?.reason) ?? `see kubectl describe ${titleOf(machine)}`) : undefined;
  exam.note(
    'Machines',
    isOverdue ? 'problem' : 'warning',
    `${titleOf(machine)} has waited for ${minutes} min: ${state}`,
    remedy,
  );
}
