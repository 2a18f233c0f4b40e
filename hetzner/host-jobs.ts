import { failureIn, runOn, type ScriptFailed, type Sections, type Shell, scriptFile } from './host-shell.ts';
import readJobScript from './scripts/read-job.sh';
import startJobScript from './scripts/start-job.sh';
import type { Script } from './ssh.ts';

// Long work runs detached in the rescue system and keeps its state there, so it outlives a connection and an operator.

export interface Job {
  isRunning: boolean;
  /** Since it started, by the host's clock. */
  ageMs: number;
  /** Since it ended, or started if it was killed. */
  idleMs: number;
  /** What it printed under `section`. */
  sections: Sections;
  /** The message that an image command has put in /root/output.json. */
  progress?: string;
  failure?: ScriptFailed;
}

/** The server runs another system, whose disks a job could overwrite. */
export class NotInRescue extends Error {}

/** Either sign will do, since a pre-provision command may have changed the host name. */
const READ_SYSTEM =
  'section system; if ls -d /root/.oldroot/nfs &>/dev/null; then echo rescue; else cat /proc/sys/kernel/hostname; fi\n';

/** Does nothing while a job of this name runs. One that has ended is run again. */
export async function startJob(shell: Shell, name: string, script: Script): Promise<void> {
  await runOn(shell, { text: startJobScript, variables: { NAME: name, JOB: scriptFile(script) } });
}

/** Undefined if this boot has not seen the job, and it may be started there. */
export async function readJob(shell: Shell, name: string): Promise<Job | undefined> {
  const sections = await runOn(shell, { text: READ_SYSTEM + readJobScript, variables: { NAME: name } });
  const { state, age, ended, progress, log = '' } = sections;
  if (state === undefined) {
    if (sections.system !== 'rescue') throw new NotInRescue('The server has not booted into rescue');
    return undefined;
  }
  const hasFailed = state !== 'running' && state !== '0';
  return {
    isRunning: state === 'running',
    ageMs: Number(age) * 1000,
    idleMs: Number(ended || age) * 1000,
    sections,
    progress: messageIn(progress),
    failure: hasFailed ? failureIn(sections, Number(state), log) : undefined,
  };
}

function messageIn(json = ''): string | undefined {
  try {
    const { message } = JSON.parse(json);
    return typeof message === 'string' ? message : undefined;
  } catch {
    // There is no file, or it is half written.
    return undefined;
  }
}
