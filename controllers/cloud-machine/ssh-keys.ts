import { readCredentials } from '../../domain/accounts/accounts.ts';
import { optionalValue } from '../../domain/accounts/secrets.ts';
import { chooseFrom, chooseSshKeys } from '../../domain/catalogue/choices.ts';
import type { SshKey } from '../../hetzner/cloud/catalogue.ts';
import type { Context } from './context.ts';

/** The machine's keys, or else the cluster's, and the one that the credentials Secret names. */
export async function wantedSshKeys({ scope, cluster }: Context): Promise<{ name: string; fingerprint?: string }[]> {
  const { hetznerSecretRef, sshKeys } = cluster.spec;
  const { sshKeys: own = [] } = scope.object.spec;
  const keys = own.length > 0 ? own : (sshKeys.hcloud ?? []);
  const name = optionalValue(await readCredentials(scope, hetznerSecretRef), hetznerSecretRef.key.sshKey);
  return name && !keys.some((key) => key.name === name) ? [...keys, { name }] : keys;
}

export async function sshKeysFor(context: Context): Promise<SshKey[]> {
  const { scope, project, settings } = context;
  const wanted = await wantedSshKeys(context);
  if (wanted.length === 0) return [];
  return chooseFrom(scope, project.sshKeys, settings.syncPeriodMs, (stored) => chooseSshKeys(stored, wanted));
}
