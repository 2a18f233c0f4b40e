import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HostState } from '../../api/host-state.ts';
import { HOST_ANNOTATION, KEEP_NODE_ANNOTATION } from '../../api/names.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope, Reader } from '../../operator/scope.ts';
import { machineOf } from '../clusters/owners.ts';
import { hostStateOf, provisioningStateOf, writeHostState } from './state.ts';

// The link between a host and its machine. The machine's side of it is all that is left when the host state is lost or
// out of date.

function serverIn(providerID: string | undefined): number | undefined {
  return Number(/\d+$/.exec(providerID ?? '')?.[0]) || undefined;
}

/** The server that the machine has been provisioned on. A machine from an older backup may lack it, but not its Machine. */
export function provisionedServerOf(scope: BaseScope, machine: HetznerBareMetalMachine): number | undefined {
  return serverIn(machine.spec.providerID ?? machineOf(scope, machine)?.spec.providerID);
}

export function runsOn({ spec }: HetznerBareMetalMachine, host: HetznerBareMetalHost): boolean {
  return serverIn(spec.providerID) === host.spec.serverID;
}

export function namesHost({ metadata }: HetznerBareMetalMachine, host: HetznerBareMetalHost): boolean {
  return metadata.annotations?.[HOST_ANNOTATION] === keyOf(host.metadata);
}

export function namedBy({ metadata }: HetznerBareMetalMachine): string {
  return `HetznerBareMetalMachine ${keyOf(metadata)} names it or its server`;
}

const byHostOrServer = defineIndex<HetznerBareMetalMachine>(({ metadata, spec }) => [
  metadata.annotations?.[HOST_ANNOTATION],
  serverIn(spec.providerID),
]);

/** The machines, in this namespace or one with its Robot login, that name one of these hosts or its server. */
export function claimantsOf(scope: Reader, hosts: HetznerBareMetalHost[]): HetznerBareMetalMachine[] {
  const keys = hosts.flatMap(({ metadata, spec }) => [keyOf(metadata), spec.serverID]);
  return [...new Set(keys.flatMap((key) => scope.listAll(HetznerBareMetalMachine, byHostOrServer(key))))];
}

/** The name of the host that the machine's annotation names. A host in another namespace does not count. */
export function hostNameOf({ metadata }: HetznerBareMetalMachine): string | undefined {
  const [namespace, name] = metadata.annotations?.[HOST_ANNOTATION]?.split('/') ?? [];
  return namespace === metadata.namespace ? name : undefined;
}

export function namesMachine({ spec }: HetznerBareMetalHost, { metadata }: HetznerBareMetalMachine): boolean {
  const { name, namespace = metadata.namespace } = spec.consumerRef ?? {};
  return name === metadata.name && namespace === metadata.namespace;
}

/** The host that the machine names, if that host names the machine too. */
export function hostOf(scope: Reader, machine: HetznerBareMetalMachine): HetznerBareMetalHost | undefined {
  const name = hostNameOf(machine);
  const host = name ? scope.get(HetznerBareMetalHost, name) : undefined;
  return host && namesMachine(host, machine) ? host : undefined;
}

/** The name of the machine that holds the host for this cluster. The machine itself may be missing, as in a restore. */
export function consumerIn({ metadata }: HetznerCluster, host: HetznerBareMetalHost): string | undefined {
  const { consumerRef, status } = host.spec;
  const isOurs = host.metadata.namespace === metadata.namespace && status?.hetznerClusterRef === metadata.name;
  return isOurs ? consumerRef?.name : undefined;
}

/** Why the host must not be worked on, if its host state is older than its machine's. */
export function outdatedHostStateOf(
  scope: BaseScope,
  host: HetznerBareMetalHost,
  machine: HetznerBareMetalMachine,
): Stalled | undefined {
  const state = provisioningStateOf(host);
  const serverID = state === 'provisioned' ? undefined : provisionedServerOf(scope, machine);
  if (serverID === undefined) return undefined;
  const cause = `Machine ${machine.metadata.name} has been provisioned on server ${serverID}, but spec.status of host ${host.metadata.name} says "${state || 'claimed'}", as after a restore from an old backup. The server is left alone`;
  const remedy =
    serverID === host.spec.serverID
      ? `To keep the node, annotate the host with ${KEEP_NODE_ANNOTATION}=true; to replace it, delete the Machine`
      : `The host is server ${host.spec.serverID}, so delete the Machine`;
  return new Stalled('HostRecordOutdated', `${cause}. ${remedy}`);
}

/** Copies what the host needs to know of its machine into the host state. */
export function writeClaim(
  draft: HetznerBareMetalHost,
  claim: Pick<HostState, 'hetznerClusterRef' | 'installImage' | 'sshSpec' | 'userData'>,
): void {
  writeHostState(draft, { ...claim, heldFor: undefined, reusedBy: hostStateOf(draft).heldFor });
}

/** For a host that goes back to the machine whose node it runs: drops what describes another machine's install. */
export function forgetOtherInstall(draft: HetznerBareMetalHost): void {
  writeHostState(draft, {
    lifecycle: 'free',
    disks: 'clean',
    isInspectionDue: false,
    vSwitch: undefined,
    serverName: undefined,
  });
}
