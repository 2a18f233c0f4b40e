import type { Static } from 'typebox';
import type { sshSecretRef } from '../../api/fields.ts';
import { GROUP } from '../../api/kind.ts';
import { MOVE_LABEL, PROTECTED_UID_LABEL, SECRET_FINALIZERS } from '../../api/names.ts';
import { parseKeyPair, SshKeyError, type SshKeyPair } from '../../hetzner/ssh-keys.ts';
import { addFinalizer, type KubeObject, type Secret, setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { secretText } from '../../operator/secrets.ts';

/** An owner reference would let the garbage collector take the Secret before our finalizers have used it. */
export function dropOurOwners({ metadata }: KubeObject): void {
  metadata.ownerReferences &&= metadata.ownerReferences.filter(({ apiVersion }) => !apiVersion.startsWith(`${GROUP}/`));
}

export function protect(secret: Secret): void {
  dropOurOwners(secret);
  if (secret.metadata.deletionTimestamp) return;
  addFinalizer(secret, SECRET_FINALIZERS[0]);
  setEntry(secret, 'labels', PROTECTED_UID_LABEL, secret.metadata.uid);
  if (secret.metadata.labels?.[MOVE_LABEL] === undefined) setEntry(secret, 'labels', MOVE_LABEL, '');
}

/** A Secret that clean-up will need too. It is protected before its first use, and stays usable while terminating. */
export async function readProtectedSecret(scope: BaseScope, name: string, field: string): Promise<Secret> {
  await scope.runtime.secrets.updateMetadata({ namespace: scope.object.metadata.namespace, name }, protect);
  const secret = await scope.secret(name);
  if (!secret) throw new Stalled('SecretNotFound', `Secret ${name} does not exist: create it, or correct ${field}`);
  return secret;
}

/** The text under `key`, without the line end or byte order mark that an editor or `echo` adds. */
export function optionalValue(secret: Secret, key: string): string | undefined {
  const value = secretText(secret, key)?.trim();
  // Sent as it is, a password in UTF-16 would count as a failed login, and the condition would blame the password.
  if (value?.includes('\0') || value?.includes('\uFFFD')) {
    const message = `In Secret ${secret.metadata.name}, the key "${key}" is not UTF-8 text: save it as UTF-8`;
    throw new Stalled('SecretValueInvalid', message);
  }
  return value || undefined;
}

export function requiredValue(secret: Secret, key: string, field: string): string {
  const value = optionalValue(secret, key);
  if (value) return value;
  const message = `Secret ${secret.metadata.name} has no value for the key "${key}": add it, or correct ${field}`;
  throw new Stalled('SecretKeyMissing', message);
}

export const RESCUE_KEY_FIELD = 'sshKeys.robotRescueSecretRef';

export type SshSecretRef = Static<typeof sshSecretRef>;
export type NamedKeyPair = SshKeyPair & { name: string };

/**
 * Parsing takes a millisecond, and a host reads its keys for every script. So pairs are cached, by version of the
 * Secret and then by key.
 */
const parsedPairs = new WeakMap<Secret, Map<string, SshKeyPair>>();

export function keyPairIn(secret: Secret, { key }: SshSecretRef, field: string): NamedKeyPair {
  const value = (part: keyof typeof key): string => requiredValue(secret, key[part], `${field}.key.${part}`);
  try {
    const name = value('name');
    const parsed = parsedPairs.get(secret) ?? new Map<string, SshKeyPair>();
    const keys = `${key.publicKey} ${key.privateKey}`;
    const pair = parsed.get(keys) ?? parseKeyPair(value('publicKey'), value('privateKey'));
    parsedPairs.set(secret, parsed.set(keys, pair));
    return { name, ...pair };
  } catch (error) {
    if (!(error instanceof SshKeyError)) throw error;
    throw new Stalled('SSHKeyInvalid', `In Secret ${secret.metadata.name}, ${error.message}`);
  }
}

export async function readKeyPair(scope: BaseScope, reference: SshSecretRef, field: string): Promise<NamedKeyPair> {
  return keyPairIn(await readProtectedSecret(scope, reference.name, `${field}.name`), reference, field);
}
