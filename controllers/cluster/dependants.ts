import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { clusterNameOf } from '../shared/owners.ts';

export const DEPENDANT_KINDS: Resource[] = [HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];
const MAX_NAMED = 10;

/** Machines and claimed hosts need the cluster's credentials to clean up, so it outlives them. */
export function waitForDependants(pass: Pass<HetznerCluster>): void {
  const clusterName = clusterNameOf(pass.object);
  const isMember = (machine: KubeObject): boolean =>
    clusterName !== undefined && clusterNameOf(machine) === clusterName;
  const names = [
    ...pass.list(HCloudMachine, isMember),
    ...pass.list(HetznerBareMetalMachine, isMember),
    ...pass.list(HetznerBareMetalHost, ({ spec }) => spec.status?.hetznerClusterRef === pass.object.metadata.name),
  ].map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  if (names.length === 0) return;
  const rest = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  const named = names.sort().slice(0, MAX_NAMED).join(', ');
  throw new Waiting('WaitingForMachineDeletion', `Waiting for ${named}${rest}: delete the machines first`);
}
