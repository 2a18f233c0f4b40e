import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { ERASE_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { hostName } from '../../harness/manifests.ts';
import { DATA_DISKS, NVME_SERIALS, nvmeWwn, SYSTEM_DISKS } from './hardware.ts';
import type { Lab } from './lab.ts';
import { announce, note } from './progress.ts';
import { archiveOf, claim, follow, install, join, MACHINE, NODE, patiently, takeBackAfter } from './steps.ts';

const [KEPT_DISK = '', FAILING_DISK = ''] = SYSTEM_DISKS;
const [KEPT_SERIAL = ''] = NVME_SERIALS;
const NEW_SERIAL = 'S2';
const NEW_DISK = nvmeWwn(NEW_SERIAL);
const MARKER = randomBytes(32).toString('hex');
const MARKER_PATH = '/root/marker';

/** The template's layout, with less to copy. */
const PARTITIONS = [
  { mount: '/boot/efi', fileSystem: 'esp', size: '256M' },
  { mount: '/boot', fileSystem: 'ext4', size: '256M' },
  { mount: '/', fileSystem: 'ext4', size: '3G' },
];

/** A disk's failure, its replacement, and the server's retirement. */
export async function runDisks(lab: Lab): Promise<void> {
  announce('1. A node is installed on RAID 1, and its disks and arrays are reported as healthy.');
  await claim(lab, { raid: { wwn: SYSTEM_DISKS } }, { ...archiveOf(lab), partitions: PARTITIONS }, []);
  await install(lab);
  await join(lab);
  const { uid } = (await lab.tenant.kube.get(Machine, MACHINE)).metadata;
  await lab.onServer(`echo ${MARKER} >${MARKER_PATH}; sync`);
  await untilCondition(lab, 'RAIDHealthy', 'Healthy');
  announce('2. A member fails under the running node, and is reported.');
  await failMember(lab);
  announce('3. It is swapped in service mode, and the RAID is rebuilt.');
  await swapMember(lab);
  announce('4. The other member is removed, and the node comes back from the new disk alone, with the same Machine.');
  await bootFromNewDisk(lab);
  assert.equal((await lab.tenant.kube.get(Machine, MACHINE)).metadata.uid, uid);
  announce('5. The machine is deleted, that member is put back, and the host is erased. No byte of a marker is left.');
  await erase(lab);
}

async function untilCondition({ tenant, server }: Lab, type: string, reason: string): Promise<string> {
  const message = await patiently(`${type} to say ${reason}`, async () => {
    const condition = conditionOf(await tenant.kube.get(HetznerBareMetalHost, hostName(server.listing)), type);
    if (condition?.reason !== reason) throw new Error(`${condition?.reason}: ${condition?.message}`);
    return `${type} is ${condition.status}, ${reason}. ${condition.message}`;
  });
  note(message);
  return message;
}

async function failMember(lab: Lab): Promise<void> {
  lab.server.breakDisk(FAILING_DISK);
  // The kernel drops a member at its first failed write.
  await patiently('a failed member', () => lab.onServer("date >/root/written; sync; grep '(F)' /proc/mdstat"));
  await untilCondition(lab, 'RAIDHealthy', 'RAIDDegraded');
  note((await lab.tenant.kube.untilEvent('RAIDDegraded')).message);
}

async function swapMember(lab: Lab): Promise<void> {
  const { server, tenant } = lab;
  // So that the copy is seen to go on in the node.
  server.hardware.slowSerial = NEW_SERIAL;
  await takeBackAfter(lab, () => server.swapDisk(FAILING_DISK, NEW_SERIAL));
  const { status } = (await follow(lab, 'provisioned')).spec;
  assert.deepEqual([status?.installedDisks, status?.replacedDisks], [[KEPT_DISK, NEW_DISK], undefined]);
  note((await tenant.kube.untilEvent('RAIDRebuilt')).message);
  await untilCondition(lab, 'RAIDHealthy', 'RAIDRebuilding');
  server.speedUpDisk();
  await lab.onServer('sysctl --write dev.raid.speed_limit_min=1000000 dev.raid.speed_limit_max=1000000');
  await untilCondition(lab, 'RAIDHealthy', 'Healthy');
  const grubDisks = await lab.onServer("grep -A 2 '^Name: grub-pc/install_devices$' /var/cache/debconf/config.dat");
  note(grubDisks);
  assert.match(grubDisks, /Value: \S+_S0, \S+_S2$/m);
}

async function bootFromNewDisk(lab: Lab): Promise<void> {
  const { server, sandbox, tenant } = lab;
  await lab.onServer('sync');
  await server.powerOff();
  server.swapDisk(KEPT_DISK);
  await server.powerOn();
  const bootID = (await patiently('the node', () => lab.onServer('cat /proc/sys/kernel/random/boot_id'))).trim();
  await patiently('its kubelet', async () => {
    const shown = ['get', 'node', NODE, '--output=jsonpath={.status.nodeInfo.bootID}'];
    return (await sandbox.workload.admin.kubectl(shown)) === bootID;
  });
  note(await lab.onServer('lsblk --output NAME,SERIAL,TYPE,MOUNTPOINT'));
  assert.equal(await lab.onServer(`cat ${MARKER_PATH}`), `${MARKER}\n`);
  await tenant.kube.untilReady(HetznerBareMetalHost, hostName(server.listing));
  await untilCondition(lab, 'DisksHealthy', 'DiskMissing');
}

async function erase(lab: Lab): Promise<void> {
  const { server, sandbox, tenant } = lab;
  const disks = [KEPT_DISK, NEW_DISK, ...DATA_DISKS];
  await tenant.kube.delete(Machine, MACHINE);
  await follow(lab, 'free');
  await sandbox.workload.admin.delete(NodeObject, NODE);
  await server.powerOff();
  server.hardware.serials = [KEPT_SERIAL, NEW_SERIAL];
  // Beside the file on the system disks, these lie outside any partition.
  for (const wwn of disks) server.writeNearEnd(wwn, MARKER);
  for (const wwn of disks) assert(!(await server.isDiskZeroed(wwn)));

  await tenant.kube.annotate(HetznerBareMetalHost, hostName(server.listing), ERASE_ANNOTATION, 'all');
  await follow(lab, 'erasing');
  await follow(lab, 'free');
  note((await tenant.kube.untilEvent('EraseDone')).message);
  await sandbox.operator.stop();
  await server.powerOff();
  for (const wwn of disks) {
    assert(await server.isDiskZeroed(wwn), `${wwn} still holds data`);
    note(`Every byte of ${wwn} is zero`);
  }
}
