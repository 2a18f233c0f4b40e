import { IGNORE_CHECK_DISK_ANNOTATION } from '../../api/names.ts';
import { holdsSystem, obstacleOn, type PartialInstall, volumesOn } from '../../domain/install/disk-contents.ts';
import { type Disk, describeDisks, type Examination } from '../../hetzner/disks.ts';
import type { NodeMarker } from '../../hetzner/node-marker.ts';
import { hasBegunInstall, isPresentInstall, markerFileOf } from './disk-owner.ts';
import { adviceToWipe, disksToWipe } from './disk-wipe.ts';
import { quarantine } from './faults.ts';
import type { HostScope } from './scope.ts';

// The checks of the disks that can stop an install.

export async function checkHealth(host: HostScope, chosen: Disk[]): Promise<void> {
  const { machine, installer } = host.waitForConsumer();
  if (machine.spec.skipCheckDisk || !installer.diskUse().needsHealthyDisks) return;
  const failing = chosen.filter(({ isHealthy }) => isHealthy === false);
  const problem = `SMART reports a failure for ${describeDisks(failing)}`;
  if (failing.length > 0 && host.isAskedTo(IGNORE_CHECK_DISK_ANNOTATION)) host.scope.warn('CheckDiskFailed', problem);
  else if (failing.length > 0) await quarantine(host, 'CheckDiskFailed', `${problem}: have Hetzner replace it`);
  else if (chosen.every(({ isHealthy }) => isHealthy))
    host.scope.event('DiskHealthy', `SMART passes ${describeDisks(chosen)}`);
}

function installBegunOn(host: HostScope, disk: Disk, marker: NodeMarker): PartialInstall | undefined {
  const { layout } = host.waitForConsumer().installer.diskUse();
  const isListed = host.state.installedDisks?.some((wwn) => disk.names.includes(wwn));
  if (!hasBegunInstall(host) || !isListed || !layout) return undefined;
  return { layout, hasOurMarker: (system) => isPresentInstall(host, system, marker) };
}

export async function checkChosenDisks(host: HostScope, examination: Examination, chosen: Disk[]): Promise<void> {
  const { volumes } = examination;
  const [marker, wiped] = [await markerFileOf(host), disksToWipe(host, examination)];
  const obstacles = chosen
    .filter((disk) => !wiped.includes(disk))
    .flatMap((disk) => obstacleOn(disk, volumes, [...chosen, ...wiped], installBegunOn(host, disk, marker)) ?? []);
  if (obstacles.length === 0) return;
  const inTheWay = obstacles.map(({ disk }) => disk);
  await disown(host, inTheWay);
  const found = obstacles.map(({ description }) => description).join('; ');
  const message = `A disk to install on is not ours to overwrite: ${found}; ${adviceToWipe(host, examination, inTheWay)}`;
  if (obstacles.some(({ isLvm }) => isLvm)) return quarantine(host, 'LVMOnTargetDisk', message);
  return quarantine(host, 'DataOnTargetDisk', message);
}

/**
 * Takes these disks out of `installedDisks`, where the host state wrongly lists them, so that no clean-up wipes them.
 */
async function disown(host: HostScope, disks: Disk[]): Promise<void> {
  const { installedDisks } = host.state;
  const rest = installedDisks?.filter((wwn) => !disks.some(({ names }) => names.includes(wwn)));
  if (rest)
    await host.updateState(rest.length > 0 ? { installedDisks: rest } : { installedDisks: undefined, disks: 'clean' });
}

export async function checkOtherDisks(host: HostScope, examination: Examination, chosen: Disk[]): Promise<void> {
  const { disks, volumes } = examination;
  const wiped = disksToWipe(host, examination);
  const others = disks.filter((disk) => !chosen.includes(disk) && !wiped.includes(disk));
  const isShared = (disk: Disk): boolean =>
    volumesOn(disk, volumes).some(({ reach }) => reach.some((other) => chosen.includes(other)));
  // Even an installer that arranges the boot must not leave half of a system behind.
  const relevant = host.waitForConsumer().installer.diskUse().arrangesBoot ? others.filter(isShared) : others;
  const bootable = relevant.filter((disk) => holdsSystem(disk, volumes));
  if (bootable.length === 0) return;
  const message = `Another disk holds a system that might boot instead; ${adviceToWipe(host, examination, bootable)}`;
  await quarantine(host, 'LinuxOnOtherDiskFound', message);
}

/** The install would spare the other group, but the new system finds its volumes by name, and so might take that one. */
export async function checkGroupNames(host: HostScope, examination: Examination, chosen: Disk[]): Promise<void> {
  const names = host.waitForConsumer().installer.diskUse().volumeGroups;
  const going = [...chosen, ...disksToWipe(host, examination)];
  const taken = examination.volumes.find(
    (volume) => names.includes(volume.group?.name ?? '') && volume.disks.some((disk) => !going.includes(disk)),
  );
  if (!taken) return;
  const staying = taken.reach.filter((disk) => !going.includes(disk));
  const problem = `The volume group ${taken.group?.name} on ${describeDisks(staying)} has the name of one to be installed`;
  await quarantine(
    host,
    'VolumeGroupNameTaken',
    `${problem}: rename either; or, ${adviceToWipe(host, examination, staying)}`,
  );
}
