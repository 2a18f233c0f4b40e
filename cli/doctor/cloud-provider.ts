import { defaultsOf } from '../../domain/load-balancers/annotations.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Examination } from './examination.ts';

const CHECK = 'Cloud provider';

export async function checkCloudProvider(exam: Examination): Promise<void> {
  const { hetznerCluster } = exam.objects;
  const { cloudProvider, workloadSecretRef } = hetznerCluster.spec;
  if (workloadSecretRef)
    await exam.attempt('Secrets', () => exam.secret(workloadSecretRef.name, 'workloadSecretRef.name'));
  if (cloudProvider?.mode === 'Builtin') await checkBuiltin(exam);
  else exam.note(CHECK, 'ok', "Nodes and Services are left to Hetzner's cloud controller");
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
  // With no API server yet, it only waits for the first control plane, and another check covers that machine.
  const hasApiServer = exam.objects.cluster?.status?.initialization?.controlPlaneInitialized;
  exam.relayCondition(CHECK, hetznerCluster, 'CloudProviderReady', hasApiServer ? undefined : 'warning');
}
