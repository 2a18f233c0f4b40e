import { bootstrapTextToRedact } from '../../domain/clusters/bootstrap-data.ts';
import { redact, secretPartsOf } from '../../domain/install/redact.ts';
import { type Job, readJob, startJob } from '../../hetzner/host-jobs.ts';
import { ScriptFailed, type Shell } from '../../hetzner/host-shell.ts';
import type { Script } from '../../hetzner/ssh.ts';
import type { HostScope } from './scope.ts';

interface JobPlan {
  name: string;
  /** The reason and message of the condition while it runs. */
  waiting: [reason: string, message: string];
  /** Called only when the job is to start. */
  script: () => Script | Promise<Script>;
  /** A failed job runs again when it is this old. */
  retryMs?: number;
}

/** Starts the job if this boot has not, and throws until it has ended. One that runs too long counts as failed. */
export async function finishJob(host: HostScope, shell: Shell, plan: JobPlan): Promise<Job> {
  let job = await readJob(shell, plan.name);
  if (!job || (job.failure && job.ageMs >= (plan.retryMs ?? Number.POSITIVE_INFINITY))) {
    const script = await plan.script();
    await host.beforeOutsideWrite();
    await startJob(shell, plan.name, script);
    job = await readJob(shell, plan.name);
  }
  if (job && !job.isRunning) return job;
  if (job && job.ageMs > host.settings.installTimeoutMs) {
    return { ...job, failure: new ScriptFailed('InstallTimedOut', 'It ran for longer than --install-timeout') };
  }
  const [reason, message] = plan.waiting;
  throw host.poll(
    reason,
    job?.progress ? `${message}: ${await redactOutput(host, job.progress)}` : message,
    job?.ageMs,
  );
}

/** What the server printed, with nothing in it of the secrets that it was given. */
export async function redactOutput({ scope, record, settings }: HostScope, output: string): Promise<string> {
  const secret = record.userData?.name ? await scope.secret(record.userData.name) : undefined;
  const url = secretPartsOf(record.installImage?.image.url);
  return redact(output, [bootstrapTextToRedact(secret), url, settings.ociRegistryToken]);
}
