import { join } from 'node:path';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { type BootstrapData, readBootstrapSecret } from '../../domain/clusters/bootstrap-data.ts';
import { type Owners, waitForBootstrapSecret } from '../../domain/clusters/owners.ts';
import { diskImage } from '../../domain/install/disk-image.ts';
import { imageCommand } from '../../domain/install/image-command.ts';
import { type Installer, type InstallTarget, runInstall } from '../../domain/install/installer.ts';
import { readProgram } from '../../domain/install/programs.ts';
import { redactInstall } from '../../domain/install/redact.ts';
import { type RescueSystem, reasonFor } from '../../domain/install/rescue-job.ts';
import { startOfWait } from '../../domain/install/rescue-session.ts';
import { addressesOf, networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import { BLANK_LABEL } from '../../domain/ownership/labels.ts';
import type { Server, ServerRequest } from '../../hetzner/cloud/servers.ts';
import { NotInRescue } from '../../hetzner/host-jobs.ts';
import { HostKeyMismatch, SshLoginRefused, SshUnreachable } from '../../hetzner/ssh.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { type Context, changeServer, powerOn } from './context.ts';
import { watchClosely } from './polling.ts';
import { pinHostKey, rescueSession, storedRescueKey, trustedHostKey, waitForSsh } from './rescue.ts';
import { sshKeysFor } from './ssh-keys.ts';
import { failInstall, setBootState } from './status.ts';

// `diskImage` and `imageURL`: the server is created switched off, boots into rescue, has the image written, and is
// rebooted.

/** `written`, then `rebooted`. */
const STEP_ANNOTATION = 'capi.syself.com/image-install';
const UNFINISHED = ['Initializing', 'EnablingRescue', 'BootingToRescue', 'RunningImageCommand', 'ProvisioningFailed'];
/** Any image will do, since it never boots. */
export const PLACEHOLDER_IMAGE = 'ubuntu-24.04';

/** Undefined for a machine that boots one of the project's images. */
export function installerOf({ spec }: HCloudMachine): Installer<InstallTarget> | undefined {
  const { imageURL: url, imageURLCommand } = spec;
  if (spec.diskImage) return diskImage(spec.diskImage, 'spec.diskImage');
  return url ? imageCommand({ image: { url }, imageURLCommand }, 'spec.imageURLCommand', 'spec.imageURL') : undefined;
}

/** Validates all that the install will need, and returns the fields that such a server adds to the create request. */
export async function blankServer(
  context: Context,
  bootstrapData: BootstrapData,
  { labels }: Pick<ServerRequest, 'labels'>,
): Promise<Partial<ServerRequest>> {
  const { scope, settings, cluster } = context;
  const { imageURLCommand } = scope.object.spec;
  installerOf(scope.object)?.validate();
  installerOf(scope.object)?.validateBootstrapData(bootstrapData, cluster);
  if (imageURLCommand) await readProgram(join(settings.commandFolder, imageURLCommand), 'spec.imageURLCommand');
  await storedRescueKey(context);
  return { start_after_create: false, labels: { ...labels, [BLANK_LABEL]: 'true' } };
}

/** Returns once the server has been given its image, if it is to get one. */
export async function installImage(context: Context, owners: Owners, server: Server): Promise<void> {
  const { scope } = context;
  const installer = installerOf(scope.object);
  if (!installer) return;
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
    await writeImage(context, owners, server, installer).catch((error: unknown) => {
      if (error instanceof SshUnreachable || error instanceof SshLoginRefused) {
        return waitForSsh(context, owners, `In mid-install, ${error.message}`);
      }
      if (error instanceof NotInRescue) return failInstall(context, owners, 'ImageInstallInterrupted', error.message);
      if (!(error instanceof HostKeyMismatch)) throw error;
      return failInstall(context, owners, 'ImageInstallInterrupted', `In mid-install, ${error.message}`);
    });
  }
  await bootImage(context, server);
}

async function waitForHetzner(context: Context, server: Server): Promise<never> {
  const { scope, settings } = context;
  if (!scope.status.bootState) setBootState(scope, 'Initializing');
  await watchClosely(context, server);
  const allowedMs = settings.rebootTimeoutMs + (trustedHostKey(context) ? settings.installTimeoutMs : 0);
  const leftMs = scope.clock.untilDeadline(startOfWait(scope, scope.status.bootStateSince), allowedMs);
  if (leftMs > 0) throw new Waiting('ServerInitializing', `Waiting for Hetzner to prepare server ${server.id}`, leftMs);
  const remedy = 'delete the Machine to have it replaced';
  throw new Stalled('ServerBootTimedOut', `Hetzner has not prepared server ${server.id} in time: ${remedy}`);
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
  setBootState(context.scope, 'BootingToRescue');
  // What follows must see the server as running.
  throw new Waiting('BootingToRescue', `Server ${server.id} is booting the rescue system`, 0);
}

async function writeImage(
  context: Context,
  owners: Owners,
  server: Server,
  installer: Installer<InstallTarget>,
): Promise<void> {
  const { scope, settings } = context;
  const { spec } = scope.object;
  await pinHostKey(context, owners, server);
  const shell = await rescueSession(context, server).shell();
  const bootstrapSecret = waitForBootstrapSecret(owners);
  const imageURL = spec.diskImage?.url.trim() ?? spec.imageURL;
  const rescue: RescueSystem = {
    shell,
    settings,
    beforeOutsideWrite: () => scope.beforeOutsideWrite(),
    redact: (output) => redactInstall(scope, { bootstrapSecret, imageURL, login: settings }, output),
  };
  try {
    const target = targetOf(context, server, await readBootstrapSecret(scope, bootstrapSecret, owners.machine));
    await installer.prepare(rescue, target);
    const { failure } = await runInstall(rescue, installer, async () => target);
    if (failure) await failInstall(context, owners, reasonFor(failure), `The install failed: ${failure.message}`);
  } catch (error) {
    if (error instanceof Waiting) setBootState(scope, 'RunningImageCommand');
    throw error;
  }
}

function targetOf(context: Context, server: Server, bootstrapData: BootstrapData): InstallTarget {
  const { ipv4, privateIP } = addressesOf(server, networkIDOf(context.cluster));
  return {
    hostName: server.name,
    bootstrapData,
    disks: { names: ['sda'] },
    metaData: {
      'instance-id': String(server.id),
      'local-hostname': server.name,
      public_ipv4: ipv4,
      private_ipv4: privateIP,
    },
    identity: async () => ({ authorizedKeys: (await sshKeysFor(context)).map((key) => key.public_key) }),
  };
}

async function bootImage(context: Context, server: Server): Promise<void> {
  const { scope, project } = context;
  const { id } = server;
  const noting =
    (step: string) =>
    (draft: HCloudMachine): void =>
      setEntry(draft, 'annotations', STEP_ANNOTATION, step);
  const reboot = async (): Promise<void> => {
    if (!(await rescueSession(context, server).isOver())) await project.servers.reboot(id);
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
