import diskPrelude from './scripts/disk-prelude.sh';
import prelude from './scripts/prelude.sh';
import reboot from './scripts/reboot.sh';
import { renderScript, type Script, type ScriptResult, SshOutputTooLong } from './ssh.ts';

/** Runs scripts on one system whose identity has been checked. */
export type Shell = (script: Script) => Promise<ScriptResult>;

/** A script's output, by the names that it gave to `section`. */
export type Sections = Record<string, string | undefined>;

/** A script ended in failure. The message comes from the host, and may quote what the host was given. */
export class ScriptFailed extends Error {
  /** What the script gave to `fail`. */
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

function withPrelude(script: Script): Script {
  return { ...script, text: prelude + script.text };
}

/** Gives a script the functions that find, lock and hide disks. */
export function withDiskPrelude(text: string): string {
  return diskPrelude + text;
}

/** A script with its variables, as a file that runs by itself. */
export function scriptFile(script: Script): string {
  return `#!/bin/bash\n${renderScript(withPrelude(script))}`;
}

/** The first section of a name counts: what comes later may be a log that the script only quotes. */
export function sectionsOf(output: string): Sections {
  const sections: Sections = Object.create(null);
  const parts = output.split(/(?<=^|\n)@@ (.+)(?=\r?\n|$)/);
  for (let index = 1; index < parts.length; index += 2) sections[parts[index] ?? ''] ??= parts[index + 1]?.trim();
  return sections;
}

export function failureIn(sections: Sections, exitCode: number, lastWords: string): ScriptFailed {
  const [, reason, message] = /^([A-Za-z]{1,64}) (.*)$/s.exec(sections.failure ?? '') ?? [];
  const ending = lastWords.trim().split('\n').slice(-6).join('\n');
  return new ScriptFailed(reason ?? 'ScriptFailed', message ?? `It exited with ${exitCode}: ${ending}`);
}

export async function runOn(shell: Shell, script: Script): Promise<Sections> {
  const { exitCode, stdout, stderr } = await shell(withPrelude(script)).catch((error: unknown) => {
    throw error instanceof SshOutputTooLong ? new ScriptFailed('HostOutputTooLong', error.message) : error;
  });
  const sections = sectionsOf(stdout);
  if (exitCode !== 0) throw failureIn(sections, exitCode, stderr);
  return sections;
}

export async function rebootOver(shell: Shell): Promise<void> {
  await runOn(shell, { text: reboot, reboots: true });
}

export async function readBootID(shell: Shell): Promise<string> {
  return (await runOn(shell, { text: 'section id; cat /proc/sys/kernel/random/boot_id' })).id?.slice(0, 64) ?? '';
}
