import { RESCUE_KEY_FIELD } from '../../domain/accounts/secrets.ts';
import { chooseFrom } from '../../domain/catalogue/choices.ts';
import type { Owners } from '../../domain/clusters/owners.ts';
import { pollWhileSilent, RescueSession, rescueKey } from '../../domain/install/rescue-session.ts';
import { addressesOf, networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import type { SshKey } from '../../hetzner/cloud/catalogue.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Context } from './context.ts';
import { failInstall, setBootState } from './status.ts';

// What a cloud server adds to a rescue session: its address, a host key that is trusted on first use, and our key in
// its project.

const HOST_KEY_ANNOTATION = 'capi.syself.com/rescue-host-key';

export function trustedHostKey({ scope }: Context): string | undefined {
  return scope.object.metadata.annotations?.[HOST_KEY_ANNOTATION];
}

export function rescueSession(context: Context, server: Server): RescueSession {
  const hostKey = trustedHostKey(context);
  return new RescueSession(context, sshAddressOf(context, server), hostKey ? [hostKey] : []);
}

function sshAddressOf({ cluster }: Context, server: Server): string {
  const { ipv4, ipv6, privateIP } = addressesOf(server, networkIDOf(cluster));
  const address = ipv4 ?? ipv6 ?? privateIP;
  if (address) return address;
  throw new Stalled('PublicNetworkUnusable', `Server ${server.id} has no address for SSH: delete the Machine`);
}

/** No API tells a cloud server's host key, so the first that answers is trusted, for this boot alone. */
export async function pinHostKey(context: Context, owners: Owners, server: Server): Promise<void> {
  if (trustedHostKey(context)) return;
  const { scope } = context;
  const hostKey = await rescueSession(context, server).probeHostKey();
  if (!hostKey) return waitForSsh(context, owners, `SSH at ${sshAddressOf(context, server)} has not answered`);
  await scope.update((draft) => setEntry(draft, 'annotations', HOST_KEY_ANNOTATION, hostKey));
  scope.event(
    'HostKeyTrustedOnFirstUse',
    `Trusting SHA256:${hostKey} for the rescue system of new server ${server.id}`,
  );
}

/** Fails the install once the rescue system has been silent for too long. */
export async function waitForSsh(context: Context, owners: Owners, problem: string): Promise<never> {
  const hasAnswered = trustedHostKey(context) !== undefined;
  const wait = pollWhileSilent(context, hasAnswered ? 'RescueSystemUnreachable' : 'BootingToRescue', problem);
  if (wait && !hasAnswered) setBootState(context.scope, 'BootingToRescue');
  if (wait) throw wait;
  const failure = hasAnswered ? 'ImageInstallInterrupted' : 'ServerBootTimedOut';
  return failInstall(context, owners, failure, `${problem}, and --reboot-timeout is over`);
}

export async function storedRescueKey(context: Context): Promise<SshKey> {
  const { fingerprint } = await rescueKey(context);
  return chooseFrom(context.scope, context.project.sshKeys, context.settings.syncPeriodMs, (keys) => {
    const key = keys.find((each) => each.fingerprint === fingerprint);
    if (key) return key;
    throw new Stalled(
      'SSHKeyNotFound',
      `The Cloud project lacks the key of ${RESCUE_KEY_FIELD} (${fingerprint}): upload it`,
    );
  });
}
