import { type NamedKeyPair, RESCUE_KEY_FIELD, readKeyPair } from '../../domain/accounts/secrets.ts';
import { chooseFrom } from '../../domain/catalogue/choices.ts';
import type { Owners } from '../../domain/clusters/owners.ts';
import { pollAgain } from '../../domain/install/rescue-job.ts';
import { addressesOf, networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import type { SshKey } from '../../hetzner/cloud/catalogue.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { probeHostKey, runScript, type SshTarget } from '../../hetzner/ssh.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Context } from './context.ts';
import { elapsedSince } from './polling.ts';
import { failInstall, setBootState } from './status.ts';

// The way into a new server's rescue system: its address, its host key and our key.

const HOST_KEY_ANNOTATION = 'capi.syself.com/rescue-host-key';
/** False while the rescue system is silent, and absent otherwise. */
export const SSH_CONDITION = 'SSHReachable';

/** No API tells a cloud server's host key, so the first that answers is trusted, for this boot alone. */
export async function rescueShell(context: Context, owners: Owners, server: Server): Promise<Shell> {
  const { scope } = context;
  const target = rescueTarget(context, server);
  const hostKey = trustedHostKey(context) ?? (await probeHostKey(target));
  if (!hostKey) return waitOutSilence(context, owners, `SSH at ${target.host} has not answered`);
  if (!trustedHostKey(context)) {
    await scope.update((draft) => setEntry(draft, 'annotations', HOST_KEY_ANNOTATION, hostKey));
    scope.event(
      'HostKeyTrustedOnFirstUse',
      `Trusting SHA256:${hostKey} for the rescue system of new server ${server.id}`,
    );
  }
  const { privateKey } = await rescueKey(context);
  return async (script) => {
    const result = await runScript({ ...target, privateKey, hostKeys: [hostKey] }, script);
    scope.setCondition(SSH_CONDITION);
    return result;
  };
}

/** The deadline runs from the first try that failed, so it leaves out the time in which the server was not asked. */
export async function waitOutSilence(context: Context, owners: Owners, problem: string): Promise<never> {
  const { scope, settings } = context;
  const silentMs = elapsedSince(scope, conditionOf(scope.object, SSH_CONDITION)?.lastTransitionTime);
  const hasAnswered = trustedHostKey(context) !== undefined;
  const reason = hasAnswered ? 'RescueSystemUnreachable' : 'BootingToRescue';
  scope.setCondition(SSH_CONDITION, { isTrue: false, reason });
  if (silentMs > settings.rebootTimeoutMs) {
    const failure = hasAnswered ? 'ImageInstallInterrupted' : 'ServerBootTimedOut';
    return failInstall(context, owners, failure, `${problem}, and --reboot-timeout is over`);
  }
  if (!hasAnswered) setBootState(scope, 'BootingToRescue');
  throw pollAgain(reason, problem, silentMs);
}

export function trustedHostKey({ scope }: Context): string | undefined {
  return scope.object.metadata.annotations?.[HOST_KEY_ANNOTATION];
}

export function rescueTarget({ cluster, settings }: Context, server: Server): SshTarget {
  const { ipv4, ipv6, privateIP } = addressesOf(server, networkIDOf(cluster));
  const host = ipv4 ?? ipv6 ?? privateIP;
  if (!host)
    throw new Stalled('PublicNetworkUnusable', `Server ${server.id} has no address for SSH: delete the Machine`);
  return { host, port: settings.rescueSshPort };
}

function rescueKey({ scope, cluster }: Context): Promise<NamedKeyPair> {
  const reference = cluster.spec.sshKeys.robotRescueSecretRef;
  if (reference) return readKeyPair(scope, reference, RESCUE_KEY_FIELD);
  throw new Stalled(
    'SSHKeyNotFound',
    `An image is written from the rescue system, which needs a key: set ${RESCUE_KEY_FIELD} on the HetznerCluster`,
  );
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
