import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { defineIndex } from '../../operator/indexes.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { clusterNameOf, isControlPlane } from './owners.ts';

export interface ControlPlanes {
  cloud: HCloudMachine[];
  dedicated: HetznerBareMetalMachine[];
}

const byControlPlane = defineIndex((object: KubeObject) =>
  isControlPlane(object) ? ((object as Machine).spec.clusterName ?? clusterNameOf(object)) : undefined,
);

/** By Cluster API's label, which every control plane provider sets. Workers do not wake the reader. */
export function controlPlanesOf(scope: BaseScope): ControlPlanes {
  const clusterName = clusterNameOf(scope.object);
  const references = scope.list(Machine, byControlPlane(clusterName)).map(({ spec }) => spec.infrastructureRef);
  const machinesOf = <T extends KubeObject>(resource: Resource<T>): T[] => {
    const referenced = references.flatMap(
      ({ kind, name }) => (kind === resource.kind && scope.get(resource, name)) || [],
    );
    const machines = new Set([...scope.list(resource, byControlPlane(clusterName)), ...referenced]);
    return [...machines].filter((machine) => clusterNameOf(machine) === clusterName);
  };
  return { cloud: machinesOf(HCloudMachine), dedicated: machinesOf(HetznerBareMetalMachine) };
}
