import { type NamedKeyPair, RESCUE_KEY_FIELD, readKeyPair } from '../../domain/accounts/secrets.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import { HostKeyMismatch, runScript, SshLoginRefused, type SshTarget, SshUnreachable } from '../../hetzner/ssh.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';

// The two systems that we may talk to. Each is reached only under a host key that we have reason to trust.

export function rescueKey({ cluster, scope }: HostScope): Promise<NamedKeyPair> {
  const reference = cluster.spec.sshKeys.robotRescueSecretRef;
  if (reference) return readKeyPair(scope, reference, RESCUE_KEY_FIELD);
  const message = `HetznerCluster ${cluster.metadata.name} needs spec.${RESCUE_KEY_FIELD} to boot dedicated servers`;
  throw new Stalled('RescueKeyNotSet', message);
}

export async function osKey({ state, scope }: HostScope): Promise<NamedKeyPair | undefined> {
  return state.sshSpec && readKeyPair(scope, state.sshSpec.secretRef, 'sshSpec.secretRef');
}

function targetAt({ state }: HostScope, port: number): SshTarget {
  if (!state.ipv4) throw new SshUnreachable("The server's address is not known yet");
  return { host: state.ipv4, port };
}

export function rescueTarget(host: HostScope): SshTarget {
  return targetAt(host, host.settings.rescueSshPort);
}

export async function rescueShell(
  host: HostScope,
  hostKeys: string[] = host.state.rescueHostKeys ?? [],
): Promise<Shell> {
  const { privateKey } = await rescueKey(host);
  return (script) => runScript({ ...rescueTarget(host), privateKey, hostKeys }, script);
}

/** Undefined when the machine forbids SSH, or the install taught us no host key. */
export async function installedShell(host: HostScope): Promise<Shell | undefined> {
  const { sshSpec, hostKeys } = host.state;
  if (!sshSpec || sshSpec.noSSHAfterInstallImage || !hostKeys?.length) return undefined;
  const { privateKey = '' } = (await osKey(host)) ?? {};
  return (script) => runScript({ ...targetAt(host, sshSpec.portAfterInstallImage), privateKey, hostKeys }, script);
}

export function isSshFailure(error: unknown): error is Error {
  return error instanceof SshUnreachable || error instanceof SshLoginRefused || error instanceof HostKeyMismatch;
}

/** A system that answers with errors or a flood is of no more use than a silent one, and must hold nothing up. */
export function isOutOfReach(error: unknown): error is Error {
  return isSshFailure(error) || error instanceof ScriptFailed;
}

/** For `.catch`, where a system that cannot be reached is one of the expected answers. */
export function unlessOutOfReach(error: unknown): undefined {
  if (!isOutOfReach(error)) throw error;
}
