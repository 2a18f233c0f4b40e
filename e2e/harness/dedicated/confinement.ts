import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, resolve } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';

export const STAND_INS = resolve('e2e/harness/dedicated/stand-ins');

export interface Command {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Undefined if the system went down first. */
  exitCode: Promise<number | undefined>;
}

/**
 * The first process of a command's namespace. The command talks over descriptors 3 to 5, which close when it ends,
 * while the namespace lives on for whatever it left running.
 */
const INIT = `bash -c "$0" >&3 2>&4 3>&- 4>&- 5>&-
echo $? >&5
exec 3>&- 4>&- 5>&-
while kill -0 -1 2>/dev/null; do sleep 0.2; done`;

/** No file can be added to /proc, so bash is given a `cat` that takes /proc/mdstat from the boot's folder. */
const CAT = '() { command cat "${@/#\\/proc\\/mdstat//sandbox/boot/mdstat}"; }';

/** What a root file system borrows from outside: the real shell and tools, read-only, with the stand-ins first. */
export function borrowedBy(root: string): string[][] {
  return [
    ['--ro-bind', '/usr', join(root, 'usr')],
    ['--dev', join(root, 'dev')],
    ['--ro-bind', STAND_INS, join(root, 'sandbox/bin')],
  ];
}

/** A bubblewrap that was killed alone as it started would leave its child waiting for ever. False if it has ended. */
function killGroup({ pid }: ChildProcess): boolean {
  try {
    return pid !== undefined && process.kill(-pid, 'SIGKILL');
  } catch {
    return false;
  }
}

/** Runs real bash under bubblewrap: no network, no devices, and nothing writable but the given folders. */
export class Confinement {
  readonly #arguments: string[];
  readonly #processes = new Set<ChildProcess>();

  constructor(root: string, hostName: string, mounts: string[][]) {
    this.#arguments = [
      [
        '--unshare-all',
        '--unshare-user',
        '--uid',
        '0',
        '--gid',
        '0',
        '--as-pid-1',
        '--die-with-parent',
        '--new-session',
      ],
      ['--cap-drop', 'ALL', '--cap-add', 'CAP_SYS_CHROOT', '--hostname', hostName],
      ['--bind', root, '/', '--proc', '/proc', '--tmpfs', '/tmp', '--dir', '/root', '--chdir', '/root'],
      ...borrowedBy('/'),
      ...mounts,
      ['--clearenv', '--setenv', 'HOME', '/root', '--setenv', 'PATH', '/sandbox/bin:/usr/bin:/usr/sbin'],
      ['--setenv', 'BASH_FUNC_cat%%', CAT],
    ].flat();
  }

  start(command: string): Command {
    const child = spawn('bwrap', [...this.#arguments, 'bash', '-c', INIT, command], {
      stdio: ['pipe', 'ignore', 'ignore', 'pipe', 'pipe', 'pipe'],
      detached: true,
    });
    this.#processes.add(child);
    child.on('exit', () => this.#processes.delete(child));
    const [stdin, , , stdout, stderr, status] = child.stdio as unknown as [
      Writable,
      null,
      null,
      Readable,
      Readable,
      Readable,
    ];
    for (const stream of [stdin, stdout, stderr]) stream.on('error', () => {});
    const exitCode = text(status).then(
      (code) => (code ? Number(code) : undefined),
      () => undefined,
    );
    return { stdin, stdout, stderr, exitCode };
  }

  async run(command: string): Promise<number | undefined> {
    const { stdin, stdout, stderr, exitCode } = this.start(command);
    stdin.end();
    stdout.resume();
    stderr.resume();
    return exitCode;
  }

  async killAll(): Promise<void> {
    const killed = [...this.#processes].filter(killGroup);
    await Promise.all(killed.map((child) => once(child, 'exit')));
  }
}
