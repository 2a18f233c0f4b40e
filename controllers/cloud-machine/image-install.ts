import { join } from 'node:path';
import type { SshKey } from '../../hetzner/cloud/catalogue.ts';
import type { Server, ServerRequest } from '../../hetzner/cloud/servers.ts';
import { imageCommandJob } from '../../hetzner/host-commands.ts';
import { readJob, startJob } from '../../hetzner/host-jobs.ts';
import { runOn, type Shell } from '../../hetzner/host-shell.ts';
import { HostKeyMismatch, probeHostKey, runScript, type SshTarget } from '../../hetzner/ssh.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { chooseFrom } from '../shared/catalogue.ts';
import { addressesOf, networkIDOf } from '../shared/cloud-servers.ts';
import { type Owners, readBootstrapData, waitForBootstrapSecret } from '../shared/owners.ts';
import { readProgram } from '../shared/programs.ts';
import { redact, secretPartsOf } from '../shared/redact.ts';
import { askForReplacement } from '../shared/replacement.ts';
import { type NamedKeyPair, readKeyPair } from '../shared/secrets.ts';
import type { Context } from './context.ts';
import { pollMsAfter, watchClosely } from './polling.ts';
import { setBootState } from './status.ts';

// `imageURL`: the server is created switched off, boots into rescue, has the image written, and is rebooted.

/** Any image will do, since it never boots. */
export const PLACEHOLDER_IMAGE = 'ubuntu-24.04';
/** On a server from its creation until it has its image. No other server is ever overwritten. */
const BLANK_LABEL = 'capi.syself.com/awaits-image';
const HOST_KEY_ANNOTATION = 'capi.syself.com/rescue-host-key';
/** `written`, then `rebooted`. */
const STEP_ANNOTATION = 'capi.syself.com/image-install';
const UNFINISHED = ['Initializing', 'EnablingRescue', 'BootingToRescue', 'RunningImageCommand', 'ProvisioningFailed'];
const KEY_FIELD = 'sshKeys.robotRescueSecretRef';
const JOB = 'install';
const LONGEST_POLL_MS = 10_000;

/** Checks all that the install will need, and gives what is different about the request. */
export async function blankServer(
  context: Context,
  { labels }: Pick<ServerRequest, 'labels'>,
): Promise<Partial<ServerRequest>> {
  await readCommand(context);
  await storedRescueKey(context);
  return { start_after_create: false, labels: { ...labels, [BLANK_LABEL]: 'true' } };
}

/** Returns once the server has been given its image. */
export async function installImage(context: Context, owners: Owners, server: Server): Promise<void> {
  const { pass } = context;
  const step = pass.object.metadata.annotations?.[STEP_ANNOTATION];
  if (!server.labels[BLANK_LABEL]) {
    if (step || !UNFINISHED.includes(pass.status.bootState ?? '')) return;
    return fail(context, owners, 'ImageInstallInterrupted', 'The install was begun by CAPH, and cannot be continued');
  }
  if (server.locked || !['off', 'running'].includes(server.status)) {
    if (!pass.status.bootState) setBootState(pass, 'Initializing');
    await watchClosely(context, server);
    throw new Waiting('ServerInitializing', `Waiting for Hetzner to prepare server ${server.id}`);
  }
  if (!step) {
    if (server.status === 'off') await bootIntoRescue(context, owners, server);
    await writeImage(context, owners, server).catch((error: unknown) => {
      if (!(error instanceof HostKeyMismatch)) throw error;
      return fail(context, owners, 'ImageInstallInterrupted', `In mid-install, ${error.message}`);
    });
  }
  await leaveRescue(context, server);
}

async function bootIntoRescue(context: Context, owners: Owners, server: Server): Promise<void> {
  const { pass, project } = context;
  if (trustedHostKey(context))
    return fail(context, owners, 'ImageInstallInterrupted', 'The server was switched off in mid-install');
  const key = await storedRescueKey(context);
  project.budget.assertRoom('change');
  await pass.beforeOutsideWrite();
  if (!server.rescue_enabled) await project.servers.enableRescue(server.id, [key.id]);
  await project.servers.powerOn(server.id);
}

async function writeImage(context: Context, owners: Owners, server: Server): Promise<void> {
  const { pass, settings } = context;
  const { imageURL = '' } = pass.object.spec;
  const shell = await rescueShell(context, owners, server);
  const bootstrapData = await readBootstrapData(pass, waitForBootstrapSecret(owners));
  const job = await readJob(shell, JOB);
  if (!job) {
    const { name } = await runOn(shell, { text: 'section name; cat /proc/sys/kernel/hostname' });
    if (name !== 'rescue')
      return fail(context, owners, 'ImageInstallInterrupted', 'The server has not booted into rescue');
    const command = { program: await readCommand(context), imageURL, bootstrapData, hostName: server.name };
    const environment = { OCI_REGISTRY_AUTH_TOKEN: settings.ociRegistryToken };
    await pass.beforeOutsideWrite();
    await startJob(shell, JOB, imageCommandJob({ ...command, disks: { names: ['sda'] }, environment }));
  }
  const quotable = (output: string): string =>
    redact(output, [bootstrapData, secretPartsOf(imageURL), settings.ociRegistryToken]);
  if (job?.failure)
    return fail(context, owners, job.failure.reason, `The install failed: ${quotable(job.failure.message)}`);
  if (job && !job.isRunning) return;
  if (job && job.ageMs > settings.installTimeoutMs) {
    return fail(context, owners, 'InstallTimedOut', 'The install ran for longer than --install-timeout');
  }
  setBootState(pass, 'RunningImageCommand');
  const progress = job?.progress ? `: ${quotable(job.progress)}` : '';
  throw new Waiting('Installing', `Installing the image${progress}`, sshPollMs(server));
}

async function leaveRescue(context: Context, server: Server): Promise<void> {
  const { pass, project } = context;
  const note = (step: string): Promise<void> =>
    pass.beforeOutsideWrite((draft) => setEntry(draft, 'annotations', STEP_ANNOTATION, step));
  project.budget.assertRoom('change');
  if (pass.object.metadata.annotations?.[STEP_ANNOTATION] !== 'rebooted' && server.status === 'running') {
    await note('written');
    // Another key means that an earlier try has worked.
    const hostKey = await probeHostKey(rescueTarget(context, server));
    if (!hostKey || hostKey === trustedHostKey(context)) await project.servers.reboot(server.id);
  }
  await note('rebooted');
  const { [BLANK_LABEL]: _blank, ...labels } = ((await project.servers.get(pass, server.id)) ?? server).labels;
  await project.servers.update(server.id, { labels });
  pass.event('ImageInstalled', `Wrote the image to server ${server.id}`);
  setBootState(pass, 'BootingToRealOS');
  throw new Waiting('ServerStarting', `Waiting for server ${server.id} to start`, 0);
}

/** No API tells a cloud server's host key, so the first that answers is trusted, for this boot alone. */
async function rescueShell(context: Context, owners: Owners, server: Server): Promise<Shell> {
  const { pass, settings } = context;
  const target = rescueTarget(context, server);
  const hostKey = trustedHostKey(context) ?? (await probeHostKey(target));
  if (!hostKey) {
    if (Date.now() > Date.parse(server.created) + settings.rebootTimeoutMs) {
      return fail(
        context,
        owners,
        'ServerBootTimedOut',
        `SSH at ${target.host} has not answered within --reboot-timeout`,
      );
    }
    setBootState(pass, 'BootingToRescue');
    throw new Waiting('BootingToRescue', `Waiting for SSH at ${target.host}`, sshPollMs(server));
  }
  if (!trustedHostKey(context)) {
    await pass.update((draft) => setEntry(draft, 'annotations', HOST_KEY_ANNOTATION, hostKey));
    pass.event(
      'HostKeyTrustedOnFirstUse',
      `Trusting SHA256:${hostKey} for the rescue system of new server ${server.id}`,
    );
  }
  const { privateKey } = await rescueKey(context);
  return (script) => runScript({ ...target, privateKey, hostKeys: [hostKey] }, script);
}

function trustedHostKey({ pass }: Context): string | undefined {
  return pass.object.metadata.annotations?.[HOST_KEY_ANNOTATION];
}

function rescueTarget({ cluster, settings }: Context, server: Server): SshTarget {
  const { ipv4, ipv6, privateIP } = addressesOf(server, networkIDOf(cluster));
  const host = ipv4 ?? ipv6 ?? privateIP;
  if (!host)
    throw new Stalled('PublicNetworkUnusable', `Server ${server.id} has no address for SSH: delete the Machine`);
  return { host, port: settings.rescueSshPort };
}

function sshPollMs({ created }: Server): number {
  return Math.min(pollMsAfter(created), LONGEST_POLL_MS);
}

function readCommand({ pass, settings }: Context): Promise<Buffer> {
  return readProgram(join(settings.commandFolder, pass.object.spec.imageURLCommand ?? ''), 'spec.imageURLCommand');
}

function rescueKey({ pass, cluster }: Context): Promise<NamedKeyPair> {
  const reference = cluster.spec.sshKeys.robotRescueSecretRef;
  if (reference) return readKeyPair(pass, reference, KEY_FIELD);
  throw new Stalled(
    'SSHKeyNotFound',
    `spec.imageURL needs a key for the rescue system: set ${KEY_FIELD} on the HetznerCluster`,
  );
}

async function storedRescueKey(context: Context): Promise<SshKey> {
  const { fingerprint } = await rescueKey(context);
  return chooseFrom(context.pass, context.project.sshKeys, context.settings.syncPeriodMs, (keys) => {
    const key = keys.find((each) => each.fingerprint === fingerprint);
    if (key) return key;
    throw new Stalled('SSHKeyNotFound', `The Cloud project lacks the key of ${KEY_FIELD} (${fingerprint}): upload it`);
  });
}

async function fail({ pass }: Context, { machine }: Owners, reason: string, message: string): Promise<never> {
  setBootState(pass, 'ProvisioningFailed');
  await askForReplacement(pass, machine, 'The image was not installed');
  throw new Stalled(reason, `${message}. Delete the Machine to have it replaced`);
}
