import { Cluster } from '../../api/cluster-api.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { controlPlanesOf } from '../clusters/control-planes.ts';
import { clusterNameOf, machineOf } from '../clusters/owners.ts';
import { hostOf } from '../hosts/claims.ts';
import { hostStateOf, isUnderRepair, provisioningStateOf } from '../hosts/state.ts';

/** A dedicated control plane whose server is known. */
export interface ControlPlane {
  host: string;
  /** As Robot lists it. */
  serverIP: string;
  /** Of its machine, in epoch milliseconds. */
  createdAt: number;
  /** Only one that is `installed` is probed. */
  phase: 'installing' | 'installed' | 'leaving' | 'paused';
}

/** The dedicated control planes of the cluster that the scope's object belongs to. */
export function dedicatedControlPlanesOf(scope: BaseScope): ControlPlane[] {
  return controlPlanesOf(scope).dedicated.flatMap((machine) => controlPlaneOf(scope, machine) ?? []);
}

function controlPlaneOf(scope: BaseScope, machine: HetznerBareMetalMachine): ControlPlane | undefined {
  const host = hostOf(scope, machine);
  // Until it has been read again in `preparing`, the address is an earlier claim's.
  const serverIP = host && !['', 'preparing'].includes(provisioningStateOf(host)) && hostStateOf(host).ipv4;
  if (!serverIP) return undefined;
  const owner = machineOf(scope, machine);
  const phaseOf = (): ControlPlane['phase'] => {
    if ([machine, host].some((object) => scope.runtime.predicate(scope, object) === 'paused')) return 'paused';
    // The Machine's deletion comes first: its node is drained and its etcd member removed before ours begins.
    const isDeleted = [owner, machine].some((object) => object?.metadata.deletionTimestamp);
    if (isDeleted || isUnderRepair(host) || host.spec.maintenanceMode) return 'leaving';
    return ['ensure-provisioned', 'provisioned'].includes(provisioningStateOf(host)) ? 'installed' : 'installing';
  };
  const createdAt = Date.parse(machine.metadata.creationTimestamp);
  return { host: host.metadata.name, serverIP, createdAt, phase: phaseOf() };
}

/** A Cluster's status changes with every machine, so only these two facts wake the reader. */
export function stageOfCluster(scope: BaseScope): { isInitialized: boolean; isDeleted: boolean } {
  return scope.select(Cluster, clusterNameOf(scope.object) ?? '', (cluster) => ({
    isInitialized: cluster?.status?.initialization?.controlPlaneInitialized === true,
    isDeleted: cluster?.metadata.deletionTimestamp !== undefined,
  }));
}
