import { REGIONS } from '../../api/fields.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { StallReason } from '../../api/reasons/all.ts';
import { monthlyPriceOf } from '../../domain/catalogue/server-types.ts';
import type { Owners } from '../../domain/clusters/owners.ts';
import { addressesOf } from '../../domain/nodes/cloud-servers.ts';
import { askForReplacement } from '../../domain/nodes/replacement.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { Context } from './context.ts';

/** CAPH's names, so that it can take a machine back. */
type BootState =
  | 'Initializing'
  | 'BootingToRescue'
  | 'RunningImageCommand'
  | 'BootingToRealOS'
  | 'OperatingSystemRunning'
  | 'ProvisioningFailed';

export function setBootState({ status, clock }: Scope<HCloudMachine>, bootState: BootState): void {
  if (status.bootState !== bootState) Object.assign(status, { bootState, bootStateSince: clock.stampInSeconds() });
}

export function reportServer({ scope: { status } }: Context, server: Server): void {
  const { ipv4, ipv6 } = addressesOf(server);
  const external = [ipv4, ipv6].flatMap((address) => (address ? [{ type: 'ExternalIP' as const, address }] : []));
  const internal = server.private_net.map(({ ip }) => ({ type: 'InternalIP' as const, address: ip }));
  // The step between these two lasts seconds, and is not worth a write for each machine.
  if (status.instanceState === 'initializing' && server.status === 'starting') return;
  status.addresses = [...external, ...internal];
  status.instanceState = server.status;
  status.serverType = server.server_type.name;
  status.monthlyPrice = monthlyPriceOf(server.server_type, server.location.name)?.toFixed(2);
  status.region = REGIONS.find((region) => region === server.location.name);
  status.failureDomain = server.location.name;
  status.externalIDs = undefined;
}

export async function failInstall(
  { scope }: Context,
  { machine }: Owners,
  reason: StallReason,
  message: string,
): Promise<never> {
  setBootState(scope, 'ProvisioningFailed');
  const held = await askForReplacement(scope, machine, 'The image was not installed');
  throw new Stalled(reason, `${message}. Delete the Machine to have it replaced${held}`);
}
