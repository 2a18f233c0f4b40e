import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { InstallImage } from '../../api/install-image.ts';
import { RELEASE_ANNOTATION } from '../../api/names.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { readBootstrapSecret } from '../shared/bootstrap-data.ts';
import { nodeNameOf } from '../shared/node-name.ts';
import { clusterOf } from '../shared/owners.ts';
import { chooseDisks } from './disks.ts';
import type { Host } from './host.ts';
import { checkBootstrapFormat } from './install-image.ts';

/** What the machine that holds a host has asked for. */
interface Order {
  machine: HetznerBareMetalMachine;
  installImage: InstallImage;
  nodeName: string;
}

/** A missing machine may be on its way from another management cluster, so it frees nothing. */
export function orderOf(host: Host): Order {
  const { machine, record, spec, pass } = host;
  if (machine && record.installImage) {
    const nodeName = nodeNameOf(machine, clusterOf(pass, machine), spec.serverID);
    return { machine, installImage: record.installImage, nodeName };
  }
  const cure = `If it is gone for good, annotate the host with ${RELEASE_ANNOTATION}`;
  throw new Waiting(
    'WaitingForMachine',
    `Waiting for the HetznerBareMetalMachine ${spec.consumerRef?.name ?? 'that held it'}. ${cure}`,
  );
}

/** Unpacked, since scripts carry text. */
export async function bootstrapDataOf(host: Host): Promise<string> {
  const data = await readBootstrapSecret(host.pass, host.record.userData?.name ?? '');
  checkBootstrapFormat(orderOf(host).installImage, data);
  return data.text;
}

export function rootDisksOf(host: Host): string[] {
  return chooseDisks(host.spec.rootDeviceHints, host.record.hardwareDetails?.storage ?? [], orderOf(host).installImage);
}
