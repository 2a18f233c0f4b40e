import { isStallReason, type StallReason, type WaitReason } from '../../api/reasons/all.ts';
import { type Job, readJob, startJob } from '../../hetzner/host-jobs.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import type { RegistryLogin } from '../../hetzner/registry-login.ts';
import type { Script } from '../../hetzner/ssh.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';

export interface InstallSettings extends RegistryLogin {
  /** How long an install, or the first boot's cloud-init, may take. */
  installTimeoutMs: number;
  /** Where `imageURLCommand` scripts are. */
  commandFolder: string;
}

/** The verified rescue system of a dedicated or a cloud server. */
export interface RescueSystem {
  shell: Shell;
  settings: InstallSettings;
  /** Proves that the object is current, and not paused. */
  beforeOutsideWrite(): Promise<void>;
  /** Takes the secrets that the server has been given out of what it printed. */
  redact(output: string): Promise<string>;
}

interface JobPlan {
  name: string;
  /** The reason and message of the condition while it runs. */
  waiting: [reason: WaitReason, message: string];
  /** Called only when the job is to start. */
  script: () => Script | Promise<Script>;
  /** A failed job runs again this long after its end. */
  retryMs?: number;
  /** In place of --install-timeout. */
  timeoutMs?: number;
}

const IMAGE_RETRY_MS = 5 * 60_000;
const SHORTEST_POLL_MS = 250;
const LONGEST_POLL_MS = 15_000;

/** For work whose end no watch reports. The longer it has taken, the less often it is polled. */
export function pollAgain(reason: WaitReason, message: string, elapsedMs: number): Waiting {
  return new Waiting(reason, message, Math.min(Math.max(elapsedMs / 4, SHORTEST_POLL_MS), LONGEST_POLL_MS));
}

/** Starts the job if this boot has not, and throws until it has ended. One that runs too long counts as failed. */
export async function runJob(rescue: RescueSystem, plan: JobPlan): Promise<Pick<Job, 'sections' | 'failure'>> {
  let job = await readJob(rescue.shell, plan.name);
  if (!job || (job.failure && job.idleMs >= (plan.retryMs ?? Number.POSITIVE_INFINITY))) {
    const script = await plan.script();
    await rescue.beforeOutsideWrite();
    await startJob(rescue.shell, plan.name, script);
    job = await readJob(rescue.shell, plan.name);
  }
  if (job?.failure)
    return { ...job, failure: new ScriptFailed(job.failure.reason, await rescue.redact(job.failure.message)) };
  if (job && !job.isRunning) return job;
  if (job && job.ageMs > (plan.timeoutMs ?? rescue.settings.installTimeoutMs)) {
    const limit = plan.timeoutMs ? `${Math.round(plan.timeoutMs / 3_600_000)} hours` : '--install-timeout';
    return { ...job, failure: new ScriptFailed('InstallTimedOut', `It ran for longer than ${limit}`) };
  }
  const [reason, message] = plan.waiting;
  throw pollAgain(
    reason,
    job?.progress ? `${message}: ${await rescue.redact(job.progress)}` : message,
    job?.ageMs ?? 0,
  );
}

/** Throws until the image is at hand. A bad one is the machine's fault, so the server is neither blamed nor rebooted. */
export async function fetchImage(rescue: RescueSystem, field: string, script: JobPlan['script']): Promise<void> {
  try {
    const { failure } = await runJob(rescue, {
      name: 'image',
      waiting: ['DownloadingImage', 'Fetching and checking the image'],
      script,
      retryMs: IMAGE_RETRY_MS,
    });
    if (failure) throw failure;
  } catch (error) {
    if (!(error instanceof ScriptFailed) || error.reason === 'DiskNotFound') throw error;
    const remedy = `Check the machine's ${field}. Correct the image at its source, or roll out a machine with another; no disk has been touched`;
    throw new Stalled(reasonFor(error), `${await rescue.redact(error.message)}. ${remedy}`, IMAGE_RETRY_MS);
  }
}

/** The server names the reason, so it may be one that we do not have. */
export function reasonFor({ reason }: ScriptFailed): StallReason {
  return isStallReason(reason) ? reason : 'ScriptFailed';
}
