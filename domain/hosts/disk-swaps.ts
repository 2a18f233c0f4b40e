import type { HardwareDetails } from '../../api/hardware-details.ts';
import type { HostState } from '../../api/host-state.ts';
import { type FormerDisk, normalWwn } from './root-disks.ts';

// Which disk has taken the place of which, as far as two readings of the hardware can tell.

type Disk = NonNullable<HardwareDetails['storage']>[number];

/** Makers' sizes for one class of disk, such as 480 and 512 GB, differ by less than this share. */
const SIZE_TOLERANCE = 0.1;

const wwnOf = ({ wwn = '' }: Disk): string => normalWwn(wwn);

function isSameKind(one: Disk, other: Disk): boolean {
  return Boolean(one.rota) === Boolean(other.rota);
}

function isAlike(one: Disk, other: Disk): boolean {
  const [size, otherSize] = [one.sizeGB ?? 0, other.sizeGB ?? 0];
  return isSameKind(one, other) && Math.abs(size - otherSize) <= SIZE_TOLERANCE * Math.max(size, otherSize);
}

/** The members whose places in the RAID are not known to be filled. */
export function lostMembers({ formerDisks = [], replacedDisks = [] }: HostState): FormerDisk[] {
  return formerDisks.filter(({ wwn }) => replacedDisks.includes(wwn));
}

/** The disks that a rebuild has been allowed to write to, and that are not known to be members yet. */
export function disksBeingAdded(state: HostState): string[] {
  return lostMembers(state).flatMap(({ replacedBy }) => replacedBy ?? []);
}

/** The former disks to store when the node is to run again, although their rebuild has not ended. */
export function withRebuildGivenUp(state: HostState): HostState['formerDisks'] {
  const begun = lostMembers(state).filter(({ replacedBy }) => replacedBy);
  return state.formerDisks?.map((disk) => (begun.includes(disk) ? { ...disk, isGivenUp: true } : disk));
}

/** Whether the server has the disk, and it is neither protected nor a member already. */
function canJoin({ installedDisks = [], hardwareDetails }: HostState, protectedWwns: string[], wwn: string): boolean {
  const isPresent = Boolean(hardwareDetails?.storage?.some((disk) => wwnOf(disk) === wwn));
  return isPresent && !installedDisks.includes(wwn) && !protectedWwns.includes(wwn);
}

/** Those of `disksBeingAdded` that may still be written to. */
export function presentDisksBeingAdded(state: HostState, protectedWwns: string[]): string[] {
  return disksBeingAdded(state).filter((wwn) => canJoin(state, protectedWwns, wwn));
}

/**
 * What to store with a new reading, since the next one no longer shows it: the system's disks that have left, and the
 * disks that have come in their place. One that may as well be meant for data is not among those.
 */
export function noteSwaps(state: HostState, after: Disk[]): Pick<HostState, 'formerDisks' | 'newDisks'> {
  const { installedDisks = [], replacedDisks = [], formerDisks = [], newDisks = [] } = state;
  const before = state.hardwareDetails?.storage ?? [];
  const isIn = (disks: Disk[], wwn: string): boolean => disks.some((disk) => wwnOf(disk) === wwn);
  const lost = [...installedDisks, ...replacedDisks]
    .filter((wwn) => !isIn(after, wwn))
    .map((wwn): FormerDisk => {
      const { model, sizeBytes, sizeGB, rota } = before.find((disk) => wwnOf(disk) === wwn) ?? {};
      const known = replacedDisks.includes(wwn) ? formerDisks.find((disk) => disk.wwn === wwn) : undefined;
      return known ?? { wwn, model, sizeBytes, sizeGB, rota };
    });
  if (lost.length === 0) return { formerDisks: state.formerDisks, newDisks: undefined };

  const ofSystem = [...installedDisks, ...replacedDisks, ...newDisks, ...disksBeingAdded(state)];
  const lostForData = before.filter((disk) => !isIn(after, wwnOf(disk)) && !ofSystem.includes(wwnOf(disk)));
  const came = after.filter((disk) => before.length > 0 && disk.wwn && !isIn(before, wwnOf(disk)));
  const isOnlyChange = lostForData.length === 0 && came.length <= lost.length;
  const successors = came.filter((disk) =>
    isOnlyChange
      ? lost.some((old) => isSameKind(disk, old))
      : lost.some((old) => isAlike(disk, old)) && !lostForData.some((old) => isAlike(disk, old)),
  );
  const present = [...new Set([...newDisks.filter((wwn) => isIn(after, wwn)), ...successors.map(wwnOf)])];
  return {
    formerDisks: [...formerDisks.filter(({ wwn }) => !isIn(lost, wwn)), ...lost],
    newDisks: present.length > 0 ? present : undefined,
  };
}

/**
 * The disks that are to take the places of `replacedDisks`. Hints that name them beside all remaining members decide.
 * More of them than there are places means that the user has to choose.
 */
export function replacementsOf(state: HostState, hinted: string[], protectedWwns: string[]): string[] {
  const { installedDisks = [], newDisks = [] } = state;
  const isFree = (wwn: string): boolean => canJoin(state, protectedWwns, wwn);
  const begun = presentDisksBeingAdded(state, protectedWwns);
  const named = installedDisks.every((wwn) => hinted.includes(wwn)) ? hinted.filter(isFree) : [];
  const isChosen = named.some((wwn) => !begun.includes(wwn)) || named.length === state.replacedDisks?.length;
  return [...new Set(isChosen ? named : [...begun, ...newDisks.filter(isFree)])];
}
