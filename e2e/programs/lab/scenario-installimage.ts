import assert from 'node:assert/strict';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { host, hostName } from '../../harness/manifests.ts';
import { addressOf } from '../../harness/vswitch.ts';
import { SYSTEM_DISKS } from './hardware.ts';
import type { Lab } from './lab.ts';
import { announce, note } from './progress.ts';
import {
  archiveOf,
  certify,
  checkInitialized,
  claim,
  compareDisks,
  fillDisks,
  follow,
  install,
  join,
  MACHINE,
  NODE,
  POOL_LABEL,
  patiently,
  readLogs,
  takeBackAfter,
} from './steps.ts';

const NEW_MACS = ['02:00:00:00:00:02', '02:00:00:00:00:03'] as const;

/** In place of the template's plain partitions: LVM is what makes installimage touch other disks. */
const LVM_LAYOUT = {
  partitions: [
    { mount: '/boot/efi', fileSystem: 'esp', size: '256M' },
    { mount: '/boot', fileSystem: 'ext4', size: '512M' },
    { mount: 'lvm', fileSystem: 'vg0', size: 'all' },
  ],
  logicalVolumeDefinitions: [{ vg: 'vg0', name: 'root', mount: '/', filesystem: 'ext4', size: '6G' }],
};

/** The main job, with Hetzner's installer. */
export async function runInstallimage(lab: Lab): Promise<void> {
  announce('1. A host with two system disks and two data disks is claimed.');
  const digests = await fillDisks(lab);
  await claim(lab, { raid: { wwn: SYSTEM_DISKS } }, installImageOf(lab));
  announce('2. Rescue boots and is verified, the hardware is read, and installimage installs on RAID 1 and LVM.');
  await install(lab);
  announce(
    "3. cloud-init runs our template's bootstrap data, kubeadm joins the workload cluster, and the Node is initialised.",
  );
  await join(lab);
  await checkLayout(lab);
  await checkInitialized(lab);
  announce('4. The kubelet gets a serving certificate for its vSwitch address, and kubectl logs works over the VLAN.');
  await certify(lab);
  await readLogs(lab);
  announce('5. The NIC is swapped in service mode, and the node comes back with no install.');
  await repair(lab);
  announce('6. The machine is deleted, the NIC is swapped again, and its successor is installed on the same host.');
  await release(lab);
  await swapAndInstallAgain(lab);
  announce('7. The data disks are, byte for byte, what they were.');
  await compareDisks(lab, digests);
}

function installImageOf(lab: Lab): object {
  return { ...archiveOf(lab), ...LVM_LAYOUT };
}

async function checkLayout(lab: Lab): Promise<void> {
  const underRoot = await lab.onServer(
    'lsblk --inverse --output NAME,TYPE "$(findmnt --noheadings --output SOURCE /)"',
  );
  note(underRoot);
  assert.match(underRoot, /lvm\n.*raid1\n.*part\n.*disk\n.*part\n.*disk\n$/);
}

async function release(lab: Lab): Promise<void> {
  const { kube } = lab.tenant;
  await kube.delete(Machine, MACHINE);
  await follow(lab, 'free');
  await kube.untilGone(Machine, MACHINE);
  note((await kube.untilEvent('SuccessfulResetKubeAdm')).message);
  assert.equal(await lab.onServer('ls -d /etc/kubernetes /var/lib/kubelet/pki /var/lib/cloud 2>/dev/null || true'), '');
  await lab.sandbox.workload.admin.delete(NodeObject, NODE);
}

function swapNic({ server }: Lab, mac: string): string {
  const change = `NIC: ${server.hardware.mac} -> ${mac}`;
  server.hardware.mac = mac;
  return change;
}

async function checkReported({ tenant }: Lab, change: string, count: number): Promise<void> {
  const changes = (await tenant.kube.events('HardwareDetailsChanged')).map(({ message }) => message);
  assert(changes.includes(change) && changes.length === count, `The Events say: ${changes.join('; ')}`);
  note(`HardwareDetailsChanged: ${change}`);
}

async function repair(lab: Lab): Promise<void> {
  const { sandbox } = lab;
  const identity = (): Promise<string> => lab.onServer('cat /etc/machine-id; findmnt --noheadings --output UUID /');
  const before = await identity();
  const change = await takeBackAfter(lab, () => swapNic(lab, NEW_MACS[0]));
  await follow(lab, 'provisioned');
  await checkReported(lab, change, 1);
  assert.equal(await identity(), before);
  const logs = await patiently("the pod's logs", () => sandbox.workload.admin.kubectl(['logs', 'greeter']));
  note(`The same system runs, and its VLAN has found the new NIC. kubectl logs greeter: ${logs}`);
}

/** The system disks still hold our first install, and must pass the checks with no word from the user. */
async function swapAndInstallAgain(lab: Lab): Promise<void> {
  const { server, tenant } = lab;
  const address = await addressOf(tenant, server.listing);
  await tenant.kube.untilReason(HetznerBareMetalHost, hostName(server.listing), 'HeldForPool');
  await lab.onServer('sync');
  await server.powerOff();
  const change = swapNic(lab, NEW_MACS[1]);
  await tenant.kube.apply(
    host(tenant.listServer(), { rootDeviceHints: { minSizeGB: 1 } }, POOL_LABEL),
    lab.worker('second', installImageOf(lab)),
  );
  await follow(lab, 'image-installing');
  await checkReported(lab, change, 2);
  await follow(lab, 'provisioned');
  const { status } = await lab.sandbox.workload.admin.until(
    NodeObject,
    'bm-second',
    (node) => node.status?.addresses?.length,
  );
  assert(status?.addresses?.some((each) => each.type === 'InternalIP' && each.address === address));
  note(`Beside a spare host, the Node bm-second has joined from the same one, with ${address}`);
}
