import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { InstallImage } from '../../api/install-image.ts';
import { RELEASE_ANNOTATION } from '../../api/names.ts';
import { readBootstrapSecret } from '../../domain/clusters/bootstrap-data.ts';
import { clusterOf } from '../../domain/clusters/owners.ts';
import { chooseDisks } from '../../domain/hosts/root-disks.ts';
import { type Installer, installerFor } from '../../domain/install/installer.ts';
import { nodeNameOf } from '../../domain/nodes/names.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';

/** What the machine that holds a host has asked for. */
interface Consumer {
  machine: HetznerBareMetalMachine;
  installImage: InstallImage;
  installer: Installer;
  nodeName: string;
}

/** A missing machine may be on its way from another management cluster, so it frees nothing. */
export function consumerOf(host: HostScope): Consumer {
  const { machine, record, spec, scope } = host;
  if (machine && record.installImage) {
    const nodeName = nodeNameOf(machine, clusterOf(scope, machine), spec.serverID);
    return { machine, installImage: record.installImage, installer: installerFor(record.installImage), nodeName };
  }
  const cure = `If it is gone for good, annotate the host with ${RELEASE_ANNOTATION}`;
  throw new Waiting(
    'WaitingForMachine',
    `Waiting for the HetznerBareMetalMachine ${spec.consumerRef?.name ?? 'that held it'}. ${cure}`,
  );
}

/** Unpacked, since scripts carry text. */
export async function bootstrapDataOf(host: HostScope): Promise<string> {
  const data = await readBootstrapSecret(host.scope, host.record.userData?.name ?? '');
  consumerOf(host).installer.validateFormat(data.format);
  return data.text;
}

export function rootDisksOf(host: HostScope): string[] {
  return chooseDisks(
    host.spec.rootDeviceHints,
    host.record.hardwareDetails?.storage ?? [],
    consumerOf(host).installImage,
  );
}
