import { type NamedKeyPair, readKeyPair } from '../../domain/accounts/secrets.ts';
import { RescueSession, sshClientOf } from '../../domain/install/rescue-session.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import { HostKeyMismatch, type SshLogin, SshLoginRefused, SshUnreachable } from '../../hetzner/ssh.ts';
import type { HostScope } from './scope.ts';

// The two systems that we log in to: the rescue system and the installed one. Each must present a pinned host key.

export function rescueSession(host: HostScope, hostKeys: string[] = host.state.rescueHostKeys ?? []): RescueSession {
  return new RescueSession(host, host.state.ipv4, hostKeys);
}

export async function osKey({ state, scope }: HostScope): Promise<NamedKeyPair | undefined> {
  return state.sshSpec && readKeyPair(scope, state.sshSpec.secretRef, 'sshSpec.secretRef');
}

/** Undefined when the machine forbids SSH, or the install reported no host key. */
export async function installedLogin(host: HostScope): Promise<SshLogin | undefined> {
  const { ipv4, sshSpec, hostKeys } = host.state;
  if (!sshSpec || sshSpec.noSSHAfterInstallImage || !hostKeys?.length) return undefined;
  const { privateKey = '' } = (await osKey(host)) ?? {};
  return { host: ipv4, port: sshSpec.portAfterInstallImage, privateKey, hostKeys };
}

export async function installedShell(host: HostScope): Promise<Shell | undefined> {
  const login = await installedLogin(host);
  if (!login) return undefined;
  const ssh = sshClientOf(host.scope);
  return (script) => ssh.run(login, script);
}

export function isSshFailure(error: unknown): error is Error {
  return error instanceof SshUnreachable || error instanceof SshLoginRefused || error instanceof HostKeyMismatch;
}

/** A system whose scripts fail or print too much counts as unreachable, so that the caller falls back to Robot. */
export function isOutOfReach(error: unknown): error is Error {
  return isSshFailure(error) || error instanceof ScriptFailed;
}

/** For `.catch`, where a system that cannot be reached is one of the expected answers. */
export function unlessOutOfReach(error: unknown): undefined {
  if (!isOutOfReach(error)) throw error;
}
