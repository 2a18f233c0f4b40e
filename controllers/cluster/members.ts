import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { KubeObject } from '../../operator/objects.ts';
import type { Reader } from '../../operator/pass.ts';
import { serverIDOf } from '../shared/cloud-servers.ts';
import { clusterNameOf, isControlPlane } from '../shared/owners.ts';

// The machines of the pass's cluster.

export function isMemberOf(cluster: KubeObject): (machine: KubeObject) => boolean {
  const clusterName = clusterNameOf(cluster);
  return (machine) => clusterName !== undefined && clusterNameOf(machine) === clusterName;
}

/** Every cloud machine wakes the reader, so a pass over a healthy cluster does not call it. */
export function serverIDsOfMembers(pass: Reader): number[] {
  return pass.list(HCloudMachine, isMemberOf(pass.object)).flatMap((machine) => serverIDOf(machine) ?? []);
}

export interface ControlPlanes {
  cloud: HCloudMachine[];
  dedicated: HetznerBareMetalMachine[];
}

/** By Cluster API's label, which every control plane provider sets. Workers do not wake the reader. */
export function controlPlanesOf(pass: Reader): ControlPlanes {
  const isMember = isMemberOf(pass.object);
  const references = pass
    .list(Machine, (machine) => isControlPlane(machine) && machine.spec.clusterName === clusterNameOf(pass.object))
    .map(({ spec }) => spec.infrastructureRef);
  const isReferenced = ({ kind, metadata }: KubeObject): boolean =>
    references.some((reference) => reference.kind === kind && reference.name === metadata.name);
  const matches = (machine: KubeObject): boolean =>
    isMember(machine) && (isControlPlane(machine) || isReferenced(machine));
  return { cloud: pass.list(HCloudMachine, matches), dedicated: pass.list(HetznerBareMetalMachine, matches) };
}
