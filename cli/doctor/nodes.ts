import type { Machine } from '../../api/cluster-api.ts';
import type { Node } from '../../domain/nodes/node.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { titleOf } from '../../operator/messages.ts';
import { type Examination, minutesSince, resultOfWait } from './examination.ts';
import type { Workload } from './workload.ts';

// A machine is ready once its server runs. Whether that server has become a working Node is checked here.

const CHECK = 'Nodes';

export function checkNodes(exam: Examination, workload?: Workload): void {
  const { machines, cloudMachines, dedicatedMachines } = exam.objects;
  const readiness = new Map(
    [...cloudMachines, ...dedicatedMachines].map((machine) => [titleOf(machine), conditionOf(machine, 'Ready')]),
  );
  const nodes = new Map(workload?.nodes.map((node) => [node.metadata.name, node]));
  const before = exam.findings.length;
  let expected = 0;
  for (const machine of machines) {
    const { kind, name } = machine.spec.infrastructureRef;
    const ready = readiness.get(`${kind} ${name}`);
    if (ready?.status !== 'True' || machine.metadata.deletionTimestamp) continue;
    expected++;
    const nodeName = machine.status?.nodeRef?.name;
    if (!nodeName) noteNoNode(exam, machine, ready.lastTransitionTime);
    else if (workload) checkNode(exam, machine, nodeName, nodes.get(nodeName));
  }
  if (workload && expected > 0 && exam.findings.length === before) exam.note(CHECK, 'ok', `All ${expected} are Ready`);
}

function noteNoNode(exam: Examination, machine: Machine, since: string): void {
  const readLog = 'read /var/log/cloud-init-output.log on the server';
  const remedy =
    exam.objects.hetznerCluster.spec.cloudProvider?.mode === 'Builtin'
      ? `${readLog}, and check that it reaches the internet and the API server`
      : `install Hetzner's cloud controller, or set spec.cloudProvider.mode to Builtin. If one runs, ${readLog}`;
  exam.note(CHECK, resultOfWait(since), `${titleOf(machine)} has had no Node for ${minutesSince(since)} min`, remedy);
}

function checkNode(exam: Examination, machine: Machine, name: string, node?: Node): void {
  if (!node) {
    const remedy = 'restart the kubelet on the server, so that it registers again, or delete the Machine';
    return exam.note(CHECK, 'problem', `The Node ${name} of ${titleOf(machine)} is missing`, remedy);
  }
  const ready = node.status?.conditions?.find(({ type }) => type === 'Ready');
  if (ready?.status === 'True') return;
  const since = ready?.lastTransitionTime ?? node.metadata.creationTimestamp;
  const remedy = `see kubectl describe node ${name} in the workload cluster; a new cluster needs a CNI`;
  exam.note(CHECK, resultOfWait(since), `Node ${name} has not been Ready for ${minutesSince(since)} min`, remedy);
}
