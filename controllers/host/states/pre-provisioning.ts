import { HAND_OVER_ANNOTATION } from '../../../api/names.ts';
import { waitForMembership } from '../../../domain/addresses/allocation.ts';
import { clusterNameOf } from '../../../domain/clusters/owners.ts';
import { normalWwn } from '../../../domain/hosts/root-disks.ts';
import { readProgram } from '../../../domain/install/programs.ts';
import { runJob } from '../../../domain/install/rescue-job.ts';
import { examineDisks } from '../../../hetzner/disks.ts';
import { commandJob } from '../../../hetzner/host-commands.ts';
import { ScriptFailed, type Shell } from '../../../hetzner/host-shell.ts';
import { checkDataDisks } from '../data-disks.ts';
import { checkChosenDisks, checkGroupNames, checkHealth, checkOtherDisks } from '../disk-checks.ts';
import { yieldToAnotherNode } from '../disk-owner.ts';
import { checkWipeRequest, disksToWipe, wipeOnRequest } from '../disk-wipe.ts';
import { failMachine, quarantine } from '../faults.ts';
import { disksNamedBy } from '../node-disks.ts';
import { disksWithRemains, planClearing } from '../remains.ts';
import { inRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import type { Transition } from '../transition.ts';

/** Everything that can fail before a disk is written to. */
export function preProvisioning(host: HostScope): Promise<Transition> {
  host.assertNotInMaintenance();
  return inRescue(host, async (shell) => {
    const disks = host.rootDisks();
    await runPreProvisionCommand(host, shell);
    const target = { disks: { wwns: disks }, bootstrapData: await host.bootstrapData() };
    await host.waitForConsumer().installer.prepare(host.rescueSystem(shell), target);
    await waitForMembership(host.scope, host.cluster, await host.robot());
    await prepareDisks(host, shell, disks);
    const servedCluster = clusterNameOf(host.waitForConsumer().machine);
    const newInstall = { installedDisks: disks, systemVolumes: [], hostKeys: undefined, installMark: undefined };
    return {
      to: 'image-installing',
      changes: { ...newInstall, disks: 'dirty', servedCluster, erase: undefined },
      fulfils: [HAND_OVER_ANNOTATION],
      event: { reason: 'InstallingMachineImageStarted', message: `Installing on ${disks.join(', ')}` },
    };
  });
}

/** The wipe comes last, so that whatever stops the install leaves every disk as it was. */
async function prepareDisks(host: HostScope, shell: Shell, wwns: string[]): Promise<void> {
  const examination = await examineDisks(shell, wwns);
  const chosen = disksNamedBy(wwns, examination);
  // The wipe-disk annotation that let `registering` pass may have been removed since.
  await yieldToAnotherNode(host, shell, examination);
  if (chosen.length !== wwns.length)
    throw new ScriptFailed('DiskNotFound', `Not all of ${wwns.join(', ')} can be written to`);
  checkWipeRequest(host, examination);
  await checkServerSuits(host, examination.isUefi, wwns);
  await checkHealth(host, chosen);
  await checkChosenDisks(host, examination, chosen);
  await checkOtherDisks(host, examination, chosen);
  await checkGroupNames(host, examination, chosen);
  const [remains, going] = [
    disksWithRemains(host, examination, chosen),
    [...chosen, ...disksToWipe(host, examination)],
  ];
  const leftBehind = remains.filter((disk) => !going.includes(disk));
  checkDataDisks(host, examination, wwns, leftBehind);
  const cleared = remains.filter((disk) => going.includes(disk));
  // Stored before a wipe, after which the disks no longer show whose they were.
  host.stageState({ disksToClear: planClearing(host, examination, cleared) });
  await wipeOnRequest(host, shell, examination);
}

async function runPreProvisionCommand(host: HostScope, shell: Shell): Promise<void> {
  const path = host.settings.preProvisionCommand;
  if (!path) return;
  const { failure } = await runJob(host.rescueSystem(shell), {
    name: 'pre-provision',
    waiting: ['RunningPreProvisionCommand', 'Waiting for the pre-provision command'],
    script: async () => commandJob(await readProgram(path, '--pre-provision-command')),
  });
  if (failure) await quarantine(host, 'PreProvisionCommandFailed', `${path} failed. ${failure.message}`);
}

/** The installer would find these too, but only after a requested wipe. */
async function checkServerSuits(host: HostScope, isUefi: boolean, wwns: string[]): Promise<void> {
  const { cpu, storage = [] } = host.state.hardwareDetails ?? {};
  const sizesInBytes = storage.flatMap(({ wwn = '', sizeBytes = 0 }) =>
    wwns.includes(normalWwn(wwn)) ? sizeBytes : [],
  );
  const problem = host.waitForConsumer().installer.problemOn({ isUefi, architecture: cpu?.arch, sizesInBytes });
  if (!problem) return;
  const message = `spec.installImage.${problem.join(' ')}: roll out a corrected machine. No disk has been touched`;
  await failMachine(host, 'InstallImageNotSuccessful', message);
}
