import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { clusterNameOf, isControlPlane } from './owners.ts';

// The machines of the reconcile's cluster.

export function isMemberOf(cluster: KubeObject): (machine: KubeObject) => boolean {
  const clusterName = clusterNameOf(cluster);
  return (machine) => clusterName !== undefined && clusterNameOf(machine) === clusterName;
}

export interface ControlPlanes {
  cloud: HCloudMachine[];
  dedicated: HetznerBareMetalMachine[];
}

/** By Cluster API's label, which every control plane provider sets. Workers do not wake the reader. */
export function controlPlanesOf(scope: BaseScope): ControlPlanes {
  const isMember = isMemberOf(scope.object);
  const references = scope
    .list(Machine, (machine) => isControlPlane(machine) && machine.spec.clusterName === clusterNameOf(scope.object))
    .map(({ spec }) => spec.infrastructureRef);
  const isReferenced = ({ kind, metadata }: KubeObject): boolean =>
    references.some((reference) => reference.kind === kind && reference.name === metadata.name);
  const matches = (machine: KubeObject): boolean =>
    isMember(machine) && (isControlPlane(machine) || isReferenced(machine));
  return { cloud: scope.list(HCloudMachine, matches), dedicated: scope.list(HetznerBareMetalMachine, matches) };
}
