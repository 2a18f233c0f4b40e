import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { inClusterOf } from '../../domain/clusters/owners.ts';
import { byHetznerCluster } from '../../domain/hosts/state.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Resource } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

export const DEPENDANT_KINDS: Resource[] = [HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];

/** Machines and claimed hosts need the cluster's credentials to clean up, so it outlives them. */
export function dependantsInTheWay(scope: Scope<HetznerCluster>): Waiting | undefined {
  const names = [
    ...scope.list(HCloudMachine, inClusterOf(scope.object)),
    ...scope.list(HetznerBareMetalMachine, inClusterOf(scope.object)),
    ...scope.list(HetznerBareMetalHost, byHetznerCluster(scope.object.metadata.name)),
  ].map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  if (names.length === 0) return undefined;
  return new Waiting('WaitingForMachineDeletion', `Waiting for ${namesOf(names)}: delete the machines first`);
}
