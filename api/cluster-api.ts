import type { Static } from 'typebox';
import type { condition } from './fields.ts';
import type { ApiObject, Kind } from './kind.ts';

// The fields that we read of other projects' kinds. domain/clusters/caching.ts says which of them are cached, and which
// trigger a reconcile when they change.

type Conditions = Static<typeof condition>[];

export interface ContractReference {
  apiGroup: string;
  kind: string;
  name: string;
}

export type Cluster = ApiObject<
  | {
      paused?: boolean;
      infrastructureRef?: ContractReference;
      controlPlaneRef?: ContractReference;
      controlPlaneEndpoint?: { host?: string; port?: number };
      clusterNetwork?: { pods?: { cidrBlocks?: string[] }; services?: { cidrBlocks?: string[] } };
    }
  | undefined,
  {
    initialization?: { infrastructureProvisioned?: boolean; controlPlaneInitialized?: boolean };
    controlPlane?: { desiredReplicas?: number; upToDateReplicas?: number };
    conditions?: Conditions;
  }
>;
export const Cluster: Kind<Cluster> = { apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Cluster', plural: 'clusters' };

export type Machine = ApiObject<
  {
    clusterName: string;
    infrastructureRef: ContractReference;
    bootstrap: { dataSecretName?: string };
    failureDomain?: string;
    providerID?: string;
    version?: string;
  },
  {
    nodeRef?: { name: string };
    nodeInfo?: { kubeletVersion?: string };
    conditions?: Conditions;
    deprecated?: { v1beta1?: { conditions?: Conditions } };
  }
>;
export const Machine: Kind<Machine> = { apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Machine', plural: 'machines' };

export type MachineDeployment = ApiObject<
  {
    clusterName?: string;
    replicas?: number;
    remediation?: { maxInFlight?: number | string };
    template?: {
      spec?: {
        failureDomain?: string;
        minReadySeconds?: number;
        bootstrap?: { configRef?: ContractReference };
        infrastructureRef?: ContractReference;
      };
    };
  },
  { upToDateReplicas?: number }
>;
export const MachineDeployment: Kind<MachineDeployment> = {
  apiVersion: 'cluster.x-k8s.io/v1beta2',
  kind: 'MachineDeployment',
  plural: 'machinedeployments',
};

export type ClusterClass = ApiObject<{ variables?: { name: string }[] } | undefined, { conditions?: Conditions }>;
export const ClusterClass: Kind<ClusterClass> = {
  apiVersion: 'cluster.x-k8s.io/v1beta2',
  kind: 'ClusterClass',
  plural: 'clusterclasses',
};

export type ClusterResourceSet = ApiObject<
  { clusterSelector: { matchLabels: Record<string, string> }; resources: { name: string }[] },
  { conditions?: Conditions }
>;
export const ClusterResourceSet: Kind<ClusterResourceSet> = {
  apiVersion: 'addons.cluster.x-k8s.io/v1beta2',
  kind: 'ClusterResourceSet',
  plural: 'clusterresourcesets',
};

export type Namespace = ApiObject;
export const Namespace: Kind<Namespace> = {
  apiVersion: 'v1',
  kind: 'Namespace',
  plural: 'namespaces',
  clusterScoped: true,
};
