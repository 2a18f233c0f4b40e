import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { readBootstrapSecret } from '../../domain/clusters/bootstrap-data.ts';
import { type Owners, waitForBootstrapSecret } from '../../domain/clusters/owners.ts';
import { redact, secretPartsOf } from '../../domain/install/redact.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { imageCommandJob } from '../../hetzner/host-commands.ts';
import { readJob, startJob } from '../../hetzner/host-jobs.ts';
import { runOn } from '../../hetzner/host-shell.ts';
import { registryTokenFor } from '../../hetzner/registry-login.ts';
import { HostKeyMismatch, probeHostKey } from '../../hetzner/ssh.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { BLANK_LABEL, readCommand } from './blank-server.ts';
import { type Context, changeServer, powerOn } from './context.ts';
import { failInstall } from './install-failure.ts';
import { watchClosely } from './polling.ts';
import { rescueShell, rescueTarget, sshPollMs, storedRescueKey, trustedHostKey } from './rescue.ts';
import { setBootState } from './status.ts';

// `imageURL`: the server is created switched off, boots into rescue, has the image written, and is rebooted.

/** `written`, then `rebooted`. */
const STEP_ANNOTATION = 'capi.syself.com/image-install';
const UNFINISHED = ['Initializing', 'EnablingRescue', 'BootingToRescue', 'RunningImageCommand', 'ProvisioningFailed'];
const JOB = 'install';

/** Returns once the server has been given its image. */
export async function installImage(context: Context, owners: Owners, server: Server): Promise<void> {
  const { scope } = context;
  const step = scope.object.metadata.annotations?.[STEP_ANNOTATION];
  if (!server.labels[BLANK_LABEL]) {
    if (step || !UNFINISHED.includes(scope.status.bootState ?? '')) return;
    return failInstall(
      context,
      owners,
      'ImageInstallInterrupted',
      'The install was begun by CAPH, and cannot be continued',
    );
  }
  if (server.locked || !['off', 'running'].includes(server.status)) await waitForHetzner(context, server);
  if (!step) {
    if (server.status === 'off') await bootIntoRescue(context, owners, server);
    await writeImage(context, owners, server).catch((error: unknown) => {
      if (!(error instanceof HostKeyMismatch)) throw error;
      return failInstall(context, owners, 'ImageInstallInterrupted', `In mid-install, ${error.message}`);
    });
  }
  await leaveRescue(context, server);
}

async function waitForHetzner(context: Context, server: Server): Promise<never> {
  const { scope, settings } = context;
  if (!scope.status.bootState) setBootState(scope, 'Initializing');
  await watchClosely(context, server);
  const allowedMs = settings.rebootTimeoutMs + (trustedHostKey(context) ? settings.installTimeoutMs : 0);
  const leftMs = Date.parse(server.created) + allowedMs - Date.now();
  if (leftMs > 0) throw new Waiting('ServerInitializing', `Waiting for Hetzner to prepare server ${server.id}`, leftMs);
  const cure = 'delete the Machine to have it replaced';
  throw new Stalled('ServerBootTimedOut', `Hetzner has not prepared server ${server.id} in time: ${cure}`);
}

async function bootIntoRescue(context: Context, owners: Owners, server: Server): Promise<void> {
  if (trustedHostKey(context))
    return failInstall(context, owners, 'ImageInstallInterrupted', 'The server was switched off in mid-install');
  const key = await storedRescueKey(context);
  if (!server.rescue_enabled) {
    const what = `enable rescue on server ${server.id}`;
    await changeServer(context, { what }, () => context.project.servers.enableRescue(server.id, [key.id]));
  }
  await powerOn(context, server);
}

async function writeImage(context: Context, owners: Owners, server: Server): Promise<void> {
  const { scope, settings } = context;
  const { imageURL = '' } = scope.object.spec;
  const shell = await rescueShell(context, owners, server);
  const { text: bootstrapData } = await readBootstrapSecret(scope, waitForBootstrapSecret(owners));
  const job = await readJob(shell, JOB);
  if (!job) {
    const { name } = await runOn(shell, { text: 'section name; cat /proc/sys/kernel/hostname' });
    if (name !== 'rescue')
      return failInstall(context, owners, 'ImageInstallInterrupted', 'The server has not booted into rescue');
    const command = { program: await readCommand(context), imageURL, bootstrapData, hostName: server.name };
    const environment = { OCI_REGISTRY_AUTH_TOKEN: registryTokenFor(settings, imageURL) };
    await scope.beforeOutsideWrite();
    await startJob(shell, JOB, imageCommandJob({ ...command, disks: { names: ['sda'] }, environment }));
  }
  const redactOutput = (output: string): string =>
    redact(output, [bootstrapData, secretPartsOf(imageURL), settings.ociRegistryToken]);
  if (job?.failure)
    return failInstall(context, owners, job.failure.reason, `The install failed: ${redactOutput(job.failure.message)}`);
  if (job && !job.isRunning) return;
  if (job && job.ageMs > settings.installTimeoutMs) {
    return failInstall(context, owners, 'InstallTimedOut', 'The install ran for longer than --install-timeout');
  }
  setBootState(scope, 'RunningImageCommand');
  const progress = job?.progress ? `: ${redactOutput(job.progress)}` : '';
  throw new Waiting('Installing', `Installing the image${progress}`, sshPollMs(server));
}

async function leaveRescue(context: Context, server: Server): Promise<void> {
  const { scope, project } = context;
  const { id } = server;
  const noting =
    (step: string) =>
    (draft: HCloudMachine): void =>
      setEntry(draft, 'annotations', STEP_ANNOTATION, step);
  const reboot = async (): Promise<void> => {
    // Another key means that an earlier try has worked.
    const hostKey = await probeHostKey(rescueTarget(context, server));
    if (!hostKey || hostKey === trustedHostKey(context)) await project.servers.reboot(id);
  };
  if (scope.object.metadata.annotations?.[STEP_ANNOTATION] !== 'rebooted' && server.status === 'running') {
    await changeServer(context, { what: `reboot server ${id}` }, reboot, noting('written'));
  }
  const { [BLANK_LABEL]: _blank, ...labels } = ((await project.servers.get(scope, id)) ?? server).labels;
  const what = `take the label ${BLANK_LABEL} off server ${id}`;
  await changeServer(context, { what }, () => project.servers.update(id, { labels }), noting('rebooted'));
  scope.event('ImageInstalled', `Wrote the image to server ${server.id}`);
  setBootState(scope, 'BootingToRealOS');
  throw new Waiting('ServerStarting', `Waiting for server ${server.id} to start`, 0);
}
