import { Cluster, Machine, MachineDeployment } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalMachineTemplate } from '../../api/hetzner-bare-metal-machine-template.ts';
import { DEPLOYMENT_NAME_LABEL } from '../../api/names.ts';
import { defineIndex } from '../../operator/indexes.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { clusterNameOf, isControlPlane, machineOf } from '../clusters/owners.ts';
import { hostOf } from './claims.ts';
import { hostStateOf, provisioningStateOf } from './state.ts';

// A pool is a MachineDeployment or a control plane. It is named by its kind and its name, or its Cluster's.

const OF_DEPLOYMENT = 'MachineDeployment/';
const OF_CONTROL_PLANE = 'ControlPlane/';

export const POOL_READS: Resource[] = [MachineDeployment, HetznerBareMetalMachineTemplate];

export interface PoolSize {
  replicas: number;
  /** Some of its machines are still to be replaced or made. */
  isRollingOut: boolean;
}

export function poolOf(machine: KubeObject): string | undefined {
  if (isControlPlane(machine)) return OF_CONTROL_PLANE + clusterNameOf(machine);
  const deployment = machine.metadata.labels?.[DEPLOYMENT_NAME_LABEL];
  return deployment ? OF_DEPLOYMENT + deployment : undefined;
}

export function deploymentIn(pool: string): string | undefined {
  return pool.startsWith(OF_DEPLOYMENT) ? pool.slice(OF_DEPLOYMENT.length) : undefined;
}

const byPool = defineIndex(poolOf);
const byHold = defineIndex<HetznerBareMetalHost>((host) => hostStateOf(host).heldFor);

function sizeFrom(replicas: number | undefined, upToDate: number | undefined): PoolSize | undefined {
  return replicas === undefined ? undefined : { replicas, isRollingOut: (upToDate ?? replicas) < replicas };
}

/** Undefined while it is not known. A Cluster reports on its control plane, whichever provider's that is. */
export function sizeOf(scope: BaseScope, pool: string): PoolSize | undefined {
  const name = deploymentIn(pool);
  if (name) {
    return scope.select(MachineDeployment, name, (deployment) =>
      sizeFrom(deployment?.spec.replicas, deployment?.status?.upToDateReplicas),
    );
  }
  return scope.select(Cluster, pool.slice(OF_CONTROL_PLANE.length), (cluster) => {
    const { desiredReplicas, upToDateReplicas } = cluster?.status?.controlPlane ?? {};
    return sizeFrom(desiredReplicas, upToDateReplicas);
  });
}

/** The pool that a leaving machine's host is to be held for. The rollout that brings `reuseHost` in counts too. */
export function poolReusingHostOf(scope: BaseScope, machine: HetznerBareMetalMachine): string | undefined {
  const pool = poolOf(machine);
  if (!pool || machine.spec.reuseHost) return pool;
  const name = deploymentIn(pool);
  const reference = name && scope.select(MachineDeployment, name, (one) => one?.spec.template?.spec?.infrastructureRef);
  if (!reference || reference.kind !== HetznerBareMetalMachineTemplate.kind) return undefined;
  const isReused = scope.select(
    HetznerBareMetalMachineTemplate,
    reference.name,
    (template) => template?.spec.template.spec.reuseHost,
  );
  return isReused ? pool : undefined;
}

/** A Machine is drained before its infrastructure machine is deleted. */
function isLeaving(scope: BaseScope, machine: HetznerBareMetalMachine): boolean {
  return [machine, machineOf(scope, machine)].some((object) => object?.metadata.deletionTimestamp);
}

function stayingIn(scope: BaseScope, pool: string): HetznerBareMetalMachine[] {
  return scope.list(HetznerBareMetalMachine, byPool(pool)).filter((machine) => !isLeaving(scope, machine));
}

/** How many of the pool's machines are staying and need no further host. A pool may have moved to cloud servers. */
export function servingCount(scope: BaseScope, pool: string): number {
  const ofOtherKinds = scope.list(
    Machine,
    byPool(pool),
    ({ metadata, spec }) => spec.infrastructureRef.kind !== HetznerBareMetalMachine.kind && !metadata.deletionTimestamp,
  );
  return stayingIn(scope, pool).filter((machine) => hostOf(scope, machine)).length + ofOtherKinds.length;
}

/** Whether the pool has been scaled up beyond its held hosts, and this machine is one of the additional ones. */
export function isBeyondHeldHosts(
  scope: BaseScope,
  machine: HetznerBareMetalMachine,
  pool: string,
  dueCount: number,
): boolean {
  const room = (sizeOf(scope, pool)?.replicas ?? 0) - servingCount(scope, pool) - dueCount;
  const rank = ({ metadata }: HetznerBareMetalMachine): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const newer = stayingIn(scope, pool).filter((other) => rank(other) > rank(machine) && !hostOf(scope, other));
  return newer.length < room;
}

/** Includes hosts that are still being released. */
export function hostsHeldFor(scope: BaseScope, pool: string): HetznerBareMetalHost[] {
  return scope.list(HetznerBareMetalHost, byHold(pool));
}

/** The hosts that the pool's next machines are to get: those that are held, and those whose machines are leaving. */
export function hostsDueTo(scope: BaseScope, pool: string): HetznerBareMetalHost[] {
  const leaving = scope
    .list(HetznerBareMetalMachine, byPool(pool))
    .filter((machine) => isLeaving(scope, machine) && poolReusingHostOf(scope, machine));
  const stillServing = leaving
    .flatMap((machine) => hostOf(scope, machine) ?? [])
    .filter((host) => provisioningStateOf(host) !== 'deprovisioning');
  return [...hostsHeldFor(scope, pool), ...stillServing];
}
