import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Scope } from '../../operator/scope.ts';
import { inClusterOf, isControlPlane } from '../clusters/owners.ts';
import { nodeConditionOf } from '../nodes/replacement.ts';

/**
 * A second sign that the only gateway is dead, and its probes not just blocked: kubelets report through it, and at least
 * half of the private workers have gone silent. With no private machine, a mistake costs nothing. Every machine wakes
 * the reader.
 */
export function areNodesCutOff(scope: Scope<HetznerCluster>): boolean {
  const names = scope
    .list(HCloudMachine, inClusterOf(scope.object))
    .filter(({ spec }) => spec.providerID && spec.publicNetwork?.enableIPv4 === false)
    .map(({ metadata }) => metadata.name);
  const workers = scope
    .list(Machine, inClusterOf(scope.object))
    .filter((machine) => names.includes(machine.spec.infrastructureRef.name) && !isControlPlane(machine));
  const silent = workers.filter((machine) => nodeConditionOf(machine)?.reason === 'NodeReadyUnknown');
  return names.length === 0 || (silent.length > 0 && 2 * silent.length >= workers.length);
}
