import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HOST_ANNOTATION } from '../../api/names.ts';
import { keyOf } from '../../operator/objects.ts';
import type { Reader } from '../../operator/pass.ts';
import { machineOf } from '../shared/owners.ts';

// What machines say of a host. They are the witnesses when a host's own record is lost or out of date.

function serverIn(providerID: string | undefined): number | undefined {
  return Number(/\d+$/.exec(providerID ?? '')?.[0]) || undefined;
}

/** The server that the machine has been provisioned on. Its Machine knows too, should it be from an older backup. */
export function provisionedServerOf(pass: Reader, machine: HetznerBareMetalMachine): number | undefined {
  return serverIn(machine.spec.providerID ?? machineOf(pass, machine)?.spec.providerID);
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
export function claimantsOf(pass: Reader, hosts: HetznerBareMetalHost[]): HetznerBareMetalMachine[] {
  const keys = new Set<unknown>(hosts.flatMap(({ metadata, spec }) => [keyOf(metadata), spec.serverID]));
  const isClaimant = ({ metadata, spec }: HetznerBareMetalMachine): boolean =>
    keys.has(metadata.annotations?.[HOST_ANNOTATION]) || keys.has(serverIn(spec.providerID));
  return pass.list(HetznerBareMetalMachine, isClaimant, 'everywhere');
}
