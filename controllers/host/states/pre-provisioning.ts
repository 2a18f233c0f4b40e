import { join } from 'node:path';
import { IGNORE_CHECK_DISK_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../../api/names.ts';
import { examineDisks, wipeDisks } from '../../../hetzner/disks.ts';
import { commandJob } from '../../../hetzner/host-commands.ts';
import { ScriptFailed, type Shell } from '../../../hetzner/host-shell.ts';
import { imageJob } from '../../../hetzner/images.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { readProgram } from '../../shared/programs.ts';
import { waitForMembership } from '../../vswitch/host.ts';
import { normalWwn } from '../disks.ts';
import { setAside } from '../faults.ts';
import type { Host } from '../host.ts';
import { imageOf } from '../install-image.ts';
import { finishJob, quotable } from '../jobs.ts';
import { orderOf, rootDisksOf } from '../order.ts';
import { inRescue } from '../rescue.ts';

const IMAGE_RETRY_MS = 5 * 60_000;

/** Everything that can fail before a disk is written to. */
export function preProvisioning(host: Host): Promise<void> {
  host.assertNotInMaintenance();
  return inRescue(host, async (shell) => {
    const disks = rootDisksOf(host);
    await runPreProvisionCommand(host, shell);
    await obtainImage(host, shell);
    await waitForMembership(host.pass, host.cluster, await host.robot());
    await wipeOnRequest(host, shell);
    await checkDisks(host, shell, disks);
    await host.enter('image-installing', { installedDisks: disks, isClean: false, hostKeys: undefined });
    host.pass.event('InstallingMachineImageStarted', `Installing on ${disks.join(', ')}`);
  });
}

async function runPreProvisionCommand(host: Host, shell: Shell): Promise<void> {
  const path = host.settings.preProvisionCommand;
  if (!path) return;
  const { failure } = await finishJob(host, shell, {
    name: 'pre-provision',
    waiting: ['RunningPreProvisionCommand', 'Waiting for the pre-provision command'],
    script: async () => commandJob(await readProgram(path, '--pre-provision-command')),
  });
  if (failure)
    await setAside(host, 'PreProvisionCommandFailed', `${path} failed. ${await quotable(host, failure.message)}`);
}

/** A bad image is the machine's fault, so the host is neither blamed nor rebooted for it. */
async function obtainImage(host: Host, shell: Shell): Promise<void> {
  const { installImage } = orderOf(host);
  const { commandFolder, ociRegistryToken } = host.settings;
  if (installImage.imageURLCommand) {
    await readProgram(join(commandFolder, installImage.imageURLCommand), 'installImage.imageURLCommand');
    return;
  }
  try {
    const { failure } = await finishJob(host, shell, {
      name: 'image',
      waiting: ['DownloadingImage', 'Fetching and checking the image'],
      script: () => imageJob(shell, imageOf(installImage), ociRegistryToken),
      retryMs: IMAGE_RETRY_MS,
    });
    if (failure) throw failure;
  } catch (error) {
    if (!(error instanceof ScriptFailed)) throw error;
    const cure = "Check the machine's installImage.image; no disk has been touched";
    throw new Stalled(error.reason, `${await quotable(host, error.message)}. ${cure}`, IMAGE_RETRY_MS);
  }
}

async function wipeOnRequest(host: Host, shell: Shell): Promise<void> {
  const request = host.pass.object.metadata.annotations?.[WIPE_DISK_ANNOTATION];
  if (request === undefined) return;
  const present = (host.record.hardwareDetails?.storage ?? []).flatMap(({ wwn }) => (wwn ? normalWwn(wwn) : []));
  const named = request
    .split(/[\s,]+/)
    .map(normalWwn)
    .filter(Boolean);
  const wwns = named.join() === 'all' ? present : named;
  if (wwns.length === 0 || wwns.some((wwn) => !present.includes(wwn))) {
    const message = `The annotation ${WIPE_DISK_ANNOTATION} must be "all", or some of: ${present.join(' ')}`;
    throw new Stalled('WipeDiskFailed', message);
  }
  await host.intend();
  await wipeDisks(shell, wwns);
  await host.removeAnnotation(WIPE_DISK_ANNOTATION);
  host.pass.event('WipeDiskDone', `Wiped ${wwns.join(', ')}`);
}

async function checkDisks(host: Host, shell: Shell, disks: string[]): Promise<void> {
  const { machine, installImage } = orderOf(host);
  // The command decides what its disks must be like.
  if (installImage.imageURLCommand) return;
  const { failing, unrated, holdingLvm, otherSystems } = await examineDisks(shell, disks);
  if (!machine.spec.skipCheckDisk) {
    const problem = `SMART reports a failure for ${failing.join(', ')}`;
    if (failing.length > 0 && host.isAskedTo(IGNORE_CHECK_DISK_ANNOTATION)) host.pass.warn('CheckDiskFailed', problem);
    else if (failing.length > 0) await setAside(host, 'CheckDiskFailed', `${problem}: have Hetzner replace it`);
    else if (unrated.length === 0) host.pass.event('DiskHealthy', `SMART passes ${disks.join(', ')}`);
  }
  const cure = (wwns: string[]): string =>
    `if it may go, annotate the host with ${WIPE_DISK_ANNOTATION}="${wwns.join(' ')}"`;
  const foreignLvm = holdingLvm.filter((wwn) => !host.record.installedDisks?.includes(wwn));
  if (foreignLvm.length > 0) {
    await setAside(
      host,
      'LVMOnTargetDisk',
      `A disk to install on holds an LVM volume that is not ours; ${cure(foreignLvm)}`,
    );
  }
  if (otherSystems.length > 0) {
    await setAside(
      host,
      'LinuxOnOtherDiskFound',
      `Another disk holds a system that might boot instead; ${cure(otherSystems)}`,
    );
  }
}
