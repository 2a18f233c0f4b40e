import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { InstallImage } from '../../api/install-image.ts';
import { RELEASE_ANNOTATION } from '../../api/names.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { nodeNameOf } from '../shared/node-name.ts';
import { clusterOf, readBootstrapData } from '../shared/owners.ts';
import { chooseDisks } from './disks.ts';
import type { Host } from './host.ts';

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

export async function bootstrapDataOf({ pass, record }: Host): Promise<string> {
  const name = record.userData?.name ?? '';
  const data = await readBootstrapData(pass, name);
  if (!data.includes('\0') && !data.includes('\uFFFD')) return data;
  const message = `In Secret ${name}, the key "value" is not UTF-8 text: have it written as UTF-8, and not compressed`;
  throw new Stalled('BootstrapDataInvalid', message);
}

export function rootDisksOf(host: Host): string[] {
  return chooseDisks(host.spec.rootDeviceHints, host.record.hardwareDetails?.storage ?? [], orderOf(host).installImage);
}
