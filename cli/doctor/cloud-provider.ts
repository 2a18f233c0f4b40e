import { defaultsOf } from '../../domain/balancers/annotations.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Examination } from './examination.ts';

const CHECK = 'Cloud provider';

export async function checkCloudProvider(exam: Examination): Promise<void> {
  const { hetznerCluster } = exam.objects;
  const { cloudProvider, workloadSecretRef } = hetznerCluster.spec;
  if (workloadSecretRef)
    await exam.attempt('Secrets', () => exam.secret(workloadSecretRef.name, 'workloadSecretRef.name'));
  if (cloudProvider?.mode === 'Builtin') await checkBuiltin(exam);
  else checkExternal(exam);
  const copy = conditionOf(hetznerCluster, 'TargetClusterSecretReady')?.reason ?? '';
  if (
    ['CredentialsLeftBehind', 'CredentialsNotCopied', 'WorkloadSecretInvalid', 'TargetSecretRefused'].includes(copy)
  ) {
    exam.relayCondition('Workload Secret', hetznerCluster, 'TargetClusterSecretReady', 'problem');
  }
}

async function checkBuiltin(exam: Examination): Promise<void> {
  const { hetznerCluster } = exam.objects;
  if (!(await exam.attempt(CHECK, async () => defaultsOf(hetznerCluster)))) return;
  const condition = conditionOf(hetznerCluster, 'CloudProviderReady');
  if (condition?.status === 'True') return exam.note(CHECK, 'ok', 'The operator looks after Nodes and Services');
  if (!condition) return exam.note(CHECK, 'warning', 'The built-in one has not started', 'wait for the operator');
  exam.relayCondition(CHECK, hetznerCluster, 'CloudProviderReady', 'warning');
}

/** From outside, a missing cloud controller shows only in Machines that get no Node. */
function checkExternal(exam: Examination): void {
  const waiting = exam.objects.machines.filter(({ spec, status }) => spec.providerID && !status?.nodeRef);
  if (waiting.length === 0) return exam.note(CHECK, 'ok', "Nodes and Services are left to Hetzner's cloud controller");
  const message = `These Machines have a server and no Node: ${namesOf(waiting.map(({ metadata }) => metadata.name))}`;
  exam.note(CHECK, 'warning', message, "install Hetzner's cloud controller, or set spec.cloudProvider.mode to Builtin");
}
