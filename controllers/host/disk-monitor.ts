import { isDeepStrictEqual } from 'node:util';
import { type HealthReading, readDiskHealth } from '../../hetzner/disk-health.ts';
import { ScriptFailed } from '../../hetzner/host-shell.ts';
import { HostKeyMismatch, type SshLogin, SshLoginRefused, SshUnreachable } from '../../hetzner/ssh.ts';
import { SshClient } from '../../hetzner/ssh-client.ts';
import { Notifier } from '../../operator/source.ts';
import type { Clock } from '../../time/clock.ts';

export type Outcome = HealthReading | { failure: string };

/** In our own words, since the server's may be anything, and different each time. */
export function failureOf(error: unknown): string {
  if (error instanceof SshUnreachable) return 'The server does not answer over SSH, or not within a minute';
  if (error instanceof SshLoginRefused) return 'The server refuses our SSH key';
  if (error instanceof HostKeyMismatch) return 'The server presents an SSH host key that is not the pinned one';
  const isTooLong = error instanceof ScriptFailed && error.reason === 'HostOutputTooLong';
  return isTooLong ? 'The server printed more than 1 MiB' : 'The server gave no usable report on its disks';
}

/**
 * Reads a node's disks until it is stopped. It runs apart from reconciles, which only a change wakes, and on a connection
 * of its own. So a node that hangs holds up nothing.
 */
export class DiskMonitor {
  login: SshLogin;
  outcome?: Outcome;
  readonly changes = new Notifier();
  readonly #stopped = new AbortController();

  constructor(login: SshLogin, intervalMs: number, clock: Clock) {
    this.login = login;
    void this.#run(intervalMs, clock);
  }

  stop(): void {
    this.#stopped.abort();
  }

  async #run(intervalMs: number, clock: Clock): Promise<void> {
    const { signal } = this.#stopped;
    // After a restart, the hosts must not all be read at once.
    await clock.sleep((intervalMs * (1 + Math.random())) / 2, signal);
    while (!signal.aborted) {
      const outcome = await this.#read();
      if (!isDeepStrictEqual(outcome, this.outcome)) {
        this.outcome = outcome;
        this.changes.notify();
      }
      await clock.sleep(intervalMs, signal);
    }
  }

  async #read(): Promise<Outcome> {
    const ssh = new SshClient();
    try {
      return await readDiskHealth((script) => ssh.run(this.login, script), 'node');
    } catch (error) {
      return { failure: failureOf(error) };
    } finally {
      ssh.close();
    }
  }
}
