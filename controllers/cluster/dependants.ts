import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Resource } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { namesOf } from '../shared/name-list.ts';
import { isMemberOf } from './members.ts';

export const DEPENDANT_KINDS: Resource[] = [HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];

/** Machines and claimed hosts need the cluster's credentials to clean up, so it outlives them. */
export function waitForDependants(pass: Pass<HetznerCluster>): void {
  const isMember = isMemberOf(pass.object);
  const names = [
    ...pass.list(HCloudMachine, isMember),
    ...pass.list(HetznerBareMetalMachine, isMember),
    ...pass.list(HetznerBareMetalHost, ({ spec }) => spec.status?.hetznerClusterRef === pass.object.metadata.name),
  ].map(({ kind, metadata }) => `${kind} ${metadata.name}`);
  if (names.length === 0) return;
  throw new Waiting('WaitingForMachineDeletion', `Waiting for ${namesOf(names)}: delete the machines first`);
}
