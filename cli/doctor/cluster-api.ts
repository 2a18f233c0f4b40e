import type { ContractReference } from '../../api/cluster-api.ts';
import type { ApiObject, Kind } from '../../api/kind.ts';

// The parts of Cluster API's kinds that only `doctor` reads. The operator has no right to read most of them.

function kindOf<T extends ApiObject<unknown>>(group: string, kind: string): Kind<T> {
  return { apiVersion: `${group}cluster.x-k8s.io/v1beta2`, kind, plural: `${kind.toLowerCase()}s` };
}

export interface KubeadmConfigSpec {
  preKubeadmCommands?: string[];
  clusterConfiguration?: { apiServer?: { extraArgs?: { name: string }[] } };
}

export type KubeadmControlPlane = ApiObject<{
  kubeadmConfigSpec?: KubeadmConfigSpec;
  machineTemplate?: { spec?: { infrastructureRef?: ContractReference } };
}>;
export const KubeadmControlPlane = kindOf<KubeadmControlPlane>('controlplane.', 'KubeadmControlPlane');

export type KubeadmConfigTemplate = ApiObject<{ template?: { spec?: KubeadmConfigSpec } }>;
export const KubeadmConfigTemplate = kindOf<KubeadmConfigTemplate>('bootstrap.', 'KubeadmConfigTemplate');

export type MachineHealthCheck = ApiObject<{
  clusterName?: string;
  remediation?: { triggerIf?: object; templateRef?: { kind: string; name: string } };
}>;
export const MachineHealthCheck = kindOf<MachineHealthCheck>('', 'MachineHealthCheck');
