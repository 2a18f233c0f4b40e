import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { Machine } from '../../../api/cluster-api.ts';
import { outputOf } from '../../harness/command.ts';
import { diskFile, SYSTEM_DISKS } from './hardware.ts';
import type { Lab } from './lab.ts';
import { PUBLIC } from './network.ts';
import { announce, note } from './progress.ts';
import {
  certify,
  checkInitialized,
  claim,
  compareDisks,
  fillDisks,
  follow,
  install,
  join,
  MACHINE,
  readLogs,
} from './steps.ts';

const [SYSTEM_DISK = ''] = SYSTEM_DISKS;

/** A whole lifecycle with the whole-disk image in this file. */
export async function runDiskImage(lab: Lab, file: string): Promise<void> {
  announce(`1. A host with two data disks is claimed for ${basename(file)}.`);
  const digests = await fillDisks(lab);
  await claim(lab, { wwn: SYSTEM_DISK }, { diskImage: lab.mirror.offer(`/${basename(file)}`, readFileSync(file)) });
  announce('2. Rescue boots and is verified, and the image is fetched, checked and written.');
  await install(lab);
  announce('3. cloud-init reads the config drive and sets up the network, and kubeadm joins the workload cluster.');
  lab.user = 'debian';
  await join(lab);
  await checkSystem(lab);
  await checkInitialized(lab);
  announce('4. The kubelet gets a serving certificate for its vSwitch address, and kubectl logs works over the VLAN.');
  await certify(lab);
  await readLogs(lab);
  announce('5. The machine is deleted. Robot resets the server, and its disk is wiped from rescue.');
  await release(lab);
  announce('6. The data disks are, byte for byte, what they were.');
  await compareDisks(lab, digests);
}

async function checkSystem(lab: Lab): Promise<void> {
  const firmware = await lab.onServer('if [[ -d /sys/firmware/efi ]]; then echo uefi; else echo bios; fi');
  assert.equal(firmware.trim(), lab.server.hardware.firmware);
  note(await lab.onServer('lsblk --output NAME,LABEL,SIZE,MOUNTPOINT; ip -brief address; ip route'));
  assert((await lab.onServer('ip -brief address')).includes(`${PUBLIC.server}/32`));
  const rootBytes = Number(await lab.onServer('findmnt --noheadings --bytes --output SIZE /'));
  assert(rootBytes > 7 * 2 ** 30, 'The root file system has not grown up to the config drive');
}

async function release(lab: Lab): Promise<void> {
  const { kube } = lab.tenant;
  await kube.delete(Machine, MACHINE);
  await follow(lab, 'free');
  note((await kube.untilEvent('WipeDiskDone')).message);
  assert.equal(await outputOf(['wipefs', diskFile(lab.server.hardware, SYSTEM_DISK)]), '');
}
