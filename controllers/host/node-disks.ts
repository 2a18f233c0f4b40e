import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { lostMembers } from '../../domain/hosts/disk-swaps.ts';
import {
  describeContents,
  holdsData,
  obstacleOn,
  type PartialInstall,
  volumesOn,
} from '../../domain/install/disk-contents.ts';
import { installerFor } from '../../domain/install/installers.ts';
import { holdsOnlyCopies } from '../../domain/install/raid-rebuild.ts';
import { possibleNodeNames } from '../../domain/nodes/names.ts';
import { type Disk, describeDisks, type Examination, type System, type Volume } from '../../hetzner/disks.ts';
import { ScriptFailed } from '../../hetzner/host-shell.ts';
import { isEarlierInstall } from './disk-owner.ts';
import type { HostScope } from './scope.ts';

// Which disks a clean-up wipes. The host state only says where to look: after a take-over from CAPH, or `keep-node`, it
// has its list from spec.rootDeviceHints, which may name any disk.

/** No OS image contains these volume types, so on a disk whose layout we do not know they are the node's data. */
const STORAGE_TYPES = ['ceph_bluestore', 'zfs_member'];

type Verdict = 'wipe' | 'leave' | { problem: string };

export function uuidsOn(disks: Disk[], volumes: Volume[]): string[] {
  return [...new Set(disks.flatMap((disk) => volumesOn(disk, volumes).flatMap(({ uuid }) => uuid ?? [])))];
}

export function disksNamedBy(wwns: string[], { disks }: Examination): Disk[] {
  return disks.filter(({ names }) => names.some((name) => wwns.includes(name)));
}

/** The operator has checked these disks itself, and begun an install on them. */
function hasChosenDisks({ state }: HostScope): boolean {
  return state.systemVolumes !== undefined || state.hostKeys !== undefined;
}

function mayHoldCredentials({ marker, hasKubeletCredentials, hasMarkerFolder }: System): boolean {
  return marker !== undefined || hasKubeletCredentials || hasMarkerFolder;
}

/** A node that CAPH installed, and that has not joined, is known by its host name alone. */
function isOfNode(host: HostScope, { system, uuid = '' }: Volume): boolean {
  const { state, spec, scope } = host;
  if (state.systemVolumes?.includes(uuid)) return true;
  if (!system) return false;
  const names = possibleNodeNames(spec.consumerRef?.name, clusterNameOf(scope.object), spec.serverID);
  return mayHoldCredentials(system) || isEarlierInstall(host, system) || names.includes(system.hostName ?? '');
}

function installBegun(host: HostScope): PartialInstall | undefined {
  const { installImage } = host.state;
  const layout = installImage && hasChosenDisks(host) ? installerFor(installImage).diskUse().layout : undefined;
  return layout && { layout, hasOurMarker: mayHoldCredentials };
}

function verdictOn(host: HostScope, disk: Disk, listed: Disk[], volumes: Volume[]): Verdict {
  const contents = volumesOn(disk, volumes);
  const hasLayout = contents.some(({ system }) => system?.layout.length);
  const obstacle = obstacleOn(disk, volumes, listed, installBegun(host));
  if (contents.some((volume) => isOfNode(host, volume))) {
    if (hasLayout) return obstacle ? { problem: `Beside the system, ${obstacle.description}` } : 'wipe';
    const data = contents.filter(
      ({ type = '', reach }) => STORAGE_TYPES.includes(type) || reach.some((other) => !listed.includes(other)),
    );
    return data.length > 0 ? { problem: `Beside the system, ${describeContents(disk, data)}` } : 'wipe';
  }
  const old = lostMembers(host.state).find(({ replacedBy = '' }) => disk.names.includes(replacedBy));
  const others = listed.filter((other) => other !== disk);
  if (old && holdsOnlyCopies(disk, old, others, volumes)) return 'wipe';
  // It has not joined the system, and has been put to another use.
  if (old?.isGivenUp) return 'leave';
  // An install that was cut short has not touched the earlier system, or has left a blank or newly formatted disk.
  if (hasChosenDisks(host) && !obstacle) return hasLayout ? 'leave' : 'wipe';
  if (!holdsData(disk, volumes)) return 'leave';
  return { problem: `${describeContents(disk, contents)}, and not this node's system` };
}

/**
 * Those of the listed disks that are to be wiped. It throws if one holds anything else, or if a node's credentials would
 * be left. Call `assertNotReinstalled` first, which tells this node's credentials from another's.
 */
export function disksOfNode(host: HostScope, { volumes }: Examination, listed: Disk[]): Disk[] {
  const verdicts = listed.map((disk) => verdictOn(host, disk, listed, volumes));
  const wiped = listed.filter((_, index) => verdicts[index] === 'wipe');
  const problems = verdicts.flatMap((verdict) => (typeof verdict === 'string' ? [] : verdict.problem));
  if (problems.length + wiped.length === 0 && listed.length > 0 && !hasChosenDisks(host)) {
    problems.push(`There is no system on ${describeDisks(listed)}`);
  }
  const withCredentials = volumes.flatMap(({ system, disks }) => (system && mayHoldCredentials(system) ? disks : []));
  const unlisted = [...new Set(withCredentials)].filter((disk) => !listed.includes(disk));
  if (unlisted.length > 0) {
    problems.push(`A node's credentials are on ${describeDisks(unlisted)}, where the host knows of no install`);
  }
  if (problems.length > 0) throw new ScriptFailed('CleanUpFailed', `No disk has been wiped. ${problems.join('. ')}`);
  return wiped;
}
