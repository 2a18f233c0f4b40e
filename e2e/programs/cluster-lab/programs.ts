import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** Runs a program that has to succeed, with this on its standard input, and gives what it prints. */
export async function run([program = '', ...args]: string[], input = ''): Promise<string> {
  const running = promisify(execFile)(program, args, { env: { PATH: process.env.PATH }, maxBuffer: 2 ** 26 });
  running.child.stdin?.on('error', () => {}).end(input);
  return (await running).stdout;
}

/** The command, to run in one of the lab's network namespaces. */
export function inNamespace(namespace: string, ...command: string[]): string[] {
  return ['nsenter', `--net=/run/netns/${namespace}`, ...command];
}

/** Runs `ip` commands in one of the lab's network namespaces. */
export function ip(namespace: string, ...commands: string[]): Promise<string> {
  return run(inNamespace(namespace, 'ip', '-batch', '-'), `${commands.join('\n')}\n`);
}
