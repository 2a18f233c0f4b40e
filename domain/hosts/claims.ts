import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HOST_ANNOTATION, KEEP_NODE_ANNOTATION } from '../../api/names.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { machineOf } from '../clusters/owners.ts';
import { stateOf } from './record.ts';

// What machines say of a host. They are the witnesses when a host's own record is lost or out of date.

function serverIn(providerID: string | undefined): number | undefined {
  return Number(/\d+$/.exec(providerID ?? '')?.[0]) || undefined;
}

/** The server that the machine has been provisioned on. Its Machine knows too, should it be from an older backup. */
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

/** The machines, in any namespace, that name one of these hosts or its server. */
export function claimantsOf(scope: BaseScope, hosts: HetznerBareMetalHost[]): HetznerBareMetalMachine[] {
  const keys = new Set<unknown>(hosts.flatMap(({ metadata, spec }) => [keyOf(metadata), spec.serverID]));
  const isClaimant = ({ metadata, spec }: HetznerBareMetalMachine): boolean =>
    keys.has(metadata.annotations?.[HOST_ANNOTATION]) || keys.has(serverIn(spec.providerID));
  return scope.list(HetznerBareMetalMachine, isClaimant, 'everywhere');
}

/** The host that the machine names, if that host names the machine too. */
export function hostOf(
  scope: Pick<BaseScope, 'get'>,
  machine: HetznerBareMetalMachine,
): HetznerBareMetalHost | undefined {
  const { name, namespace, annotations } = machine.metadata;
  const [hostNamespace, hostName] = annotations?.[HOST_ANNOTATION]?.split('/') ?? [];
  const host = hostName && hostNamespace === namespace ? scope.get(HetznerBareMetalHost, hostName) : undefined;
  const consumer = host?.spec.consumerRef;
  return consumer?.name === name && (consumer.namespace ?? namespace) === namespace ? host : undefined;
}

/** Why the host must not be worked on, if its record is behind its machine. */
export function outdatedRecordOf(
  scope: BaseScope,
  host: HetznerBareMetalHost,
  machine: HetznerBareMetalMachine,
): Stalled | undefined {
  const state = stateOf(host);
  const serverID = state === 'provisioned' ? undefined : provisionedServerOf(scope, machine);
  if (serverID === undefined) return undefined;
  const cause = `Machine ${machine.metadata.name} has been provisioned on server ${serverID}, but the record of host ${host.metadata.name} says "${state || 'claimed'}", as after a restore from an old backup. The server is left alone`;
  const cure =
    serverID === host.spec.serverID
      ? `To keep the node, annotate the host with ${KEEP_NODE_ANNOTATION}; to replace it, delete the Machine`
      : `The host is server ${host.spec.serverID}, so delete the Machine`;
  return new Stalled('HostRecordOutdated', `${cause}. ${cure}`);
}
