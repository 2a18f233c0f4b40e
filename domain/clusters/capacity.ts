import { MachineDeployment } from '../../api/cluster-api.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerBareMetalMachineTemplate } from '../../api/hetzner-bare-metal-machine-template.ts';
import { DEPLOYMENT_NAME_LABEL, HOST_ANNOTATION } from '../../api/names.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { defineIndex } from '../../operator/indexes.ts';
import type { Resource } from '../../operator/objects.ts';
import type { Scope } from '../../operator/scope.ts';

// What a machine template tells the cluster autoscaler, which takes all of its capacity to be allocatable.

type Template = HCloudMachineTemplate | HetznerBareMetalMachineTemplate;
type PoolMachine = HCloudMachine | HetznerBareMetalMachine;

/** This condition is present only while it is false, and does not affect Ready. */
export const CAPACITY_CONDITION = 'CapacityAvailable';

/** The kubelet's eviction threshold of 100 MiB, and as much again for kernels that keep more than others. */
const RESERVED_MIB = 200;
const CLONED_FROM_ANNOTATION = 'cluster.x-k8s.io/cloned-from-name';
const NONE_LEFT = ['ServerTypeUnavailable', 'NoAvailableHost'];

/** The reason why a machine gets no server, unless it has one or is only waiting its turn. */
function obstacleOf(machine: PoolMachine): string | undefined {
  const { metadata, spec } = machine;
  if (metadata.deletionTimestamp || spec.providerID || metadata.annotations?.[HOST_ANNOTATION]) return undefined;
  const reason = conditionOf(machine, 'Ready')?.reason ?? '';
  return conditionOf(machine, 'Stalled') || NONE_LEFT.includes(reason) ? reason : undefined;
}

const blockedByTemplate = defineIndex<PoolMachine>((machine) =>
  obstacleOf(machine) ? machine.metadata.annotations?.[CLONED_FROM_ANNOTATION] : undefined,
);

const byTemplate = defineIndex<MachineDeployment>(({ spec }) => {
  const reference = spec?.template?.spec?.infrastructureRef;
  return reference && `${reference.kind}/${reference.name}`;
});

export function poolsUsing<T extends Template>(scope: Scope<T>): MachineDeployment[] {
  return scope.list(MachineDeployment, byTemplate(`${scope.object.kind}/${scope.object.metadata.name}`));
}

export function allocatableMemory(totalMiB: number): string {
  return `${Math.floor(totalMiB) - RESERVED_MIB}Mi`;
}

/**
 * The autoscaler holds pods for a node that it has asked for, and cannot see that none will come. A capacity of zero
 * has no room for them, so it turns to another pool. With no capacity at all, its older releases would scale no pool.
 */
export function reportCapacity<T extends Template, M extends PoolMachine>(
  scope: Scope<T>,
  machines: Resource<M>,
  capacity: Record<string, string>,
): void {
  const blocked = scope.list(machines, blockedByTemplate(scope.object.metadata.name));
  // Pools that share a template may differ in their failure domain, and one that can grow must go on growing.
  const examples = poolsUsing(scope).map((pool) =>
    blocked.find(({ metadata }) => metadata.labels?.[DEPLOYMENT_NAME_LABEL] === pool.metadata.name),
  );
  const [example] = examples;
  if (!example || examples.includes(undefined)) {
    scope.status.capacity = capacity;
    return scope.setCondition(CAPACITY_CONDITION);
  }
  scope.status.capacity = Object.fromEntries(Object.keys(capacity).map((name) => [name, '0']));
  const cause = `${machines.kind} ${example.metadata.name} gets no server (${obstacleOf(example)})`;
  const message = `${cause}. The capacity is zero until it has one or is deleted, so that the autoscaler tries another pool`;
  scope.setCondition(CAPACITY_CONDITION, { isTrue: false, reason: 'PoolCannotGrow', message });
}
