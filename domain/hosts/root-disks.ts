import type { HardwareDetails } from '../../api/hardware-details.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../api/host-state.ts';
import type { InstallImage } from '../../api/install-image.ts';
import { Stalled } from '../../operator/outcomes.ts';

// Which disks an install may write to.

type Hints = NonNullable<HetznerBareMetalHost['spec']['rootDeviceHints']>;
type Disk = NonNullable<HardwareDetails['storage']>[number];
export type FormerDisk = NonNullable<HostState['formerDisks']>[number];
type Raid = Pick<InstallImage, 'swraid' | 'swraidLevel'>;

const FEWEST_DISKS = { 0: 2, 1: 2, 5: 3, 6: 4, 10: 4 };

export function normalWwn(wwn: string): string {
  return wwn.trim().toLowerCase();
}

/** The disks that the hints name outright. */
export function namedDisks({ wwn, raid }: Hints = {}): string[] {
  return [wwn ?? '', ...(raid?.wwn ?? [])].map(normalWwn).filter(Boolean);
}

/** The disk that has this one's place in the server now, through however many rebuilds; else the disk itself. */
function successorOf(wwn: string, disks: Disk[], formerDisks: FormerDisk[]): string {
  const next = formerDisks.find((former) => former.wwn === wwn)?.replacedBy;
  if (!next || disks.some((disk) => normalWwn(disk.wwn ?? '') === wwn)) return wwn;
  const rest = formerDisks.filter((former) => former.wwn !== wwn);
  return successorOf(next, disks, rest);
}

/** Like `namedDisks`, with each disk's replacement in its place. Hints that name both name it once. */
export function hintedDisks(hints: Hints = {}, disks: Disk[] = [], formerDisks: FormerDisk[] = []): string[] {
  return [...new Set(namedDisks(hints).map((wwn) => successorOf(wwn, disks, formerDisks)))];
}

function hasRule({ minSizeGB, rotational, model }: Hints): boolean {
  return minSizeGB !== undefined || rotational !== undefined || Boolean(model?.trim());
}

export function hasHints(hints: Hints = {}): boolean {
  return namedDisks(hints).length > 0 || hasRule(hints);
}

function fitsRule({ minSizeGB = 0, rotational, model = '' }: Hints, disk: Disk): boolean {
  const isOfKind = rotational === undefined || rotational === (disk.rota ?? false);
  const isOfModel = (disk.model ?? '').toLowerCase().includes(model.trim().toLowerCase());
  return isOfKind && isOfModel && (disk.sizeGB ?? 0) >= minSizeGB;
}

export function disksNeeded({ swraid, swraidLevel }: Raid): number {
  return swraid ? FEWEST_DISKS[swraidLevel] : 1;
}

/** Whether a system that was installed on so many disks outlasts the loss of some. RAID 10 may outlast more. */
export function survives({ swraid, swraidLevel }: Raid, diskCount: number, lostCount: number): boolean {
  return lostCount <= (swraid ? { 0: 0, 1: diskCount - 1, 5: 1, 6: 2, 10: 1 }[swraidLevel] : 0);
}

/** Whether a claim could end in an install. Hardware may have changed since it was read, so little is ruled out. */
export function mightSuit({ spec }: HetznerBareMetalHost, raid: Raid): boolean {
  const named = namedDisks(spec.rootDeviceHints).length;
  if (named > 0) return raid.swraid ? named >= disksNeeded(raid) : named === 1;
  return (spec.status?.hardwareDetails?.storage?.length ?? Number.POSITIVE_INFINITY) >= disksNeeded(raid);
}

/**
 * The WWNs to install on. Throws if the hints match more or fewer disks than are needed. A rule skips protected disks.
 * What selected a former disk selects its replacement, since Git may bring the old hints back at any time.
 */
export function chooseDisks(
  hints: Hints = {},
  disks: Disk[],
  raid: Raid,
  protectedWwns: string[] = [],
  formerDisks: FormerDisk[] = [],
): string[] {
  const refuse = (problem: string): never => {
    const found = disks.map(({ wwn, sizeGB, model }) => `${wwn ?? 'no WWN'} (${sizeGB} GB, ${model ?? 'no model'})`);
    throw new Stalled('RootDeviceHintsInvalid', `spec.rootDeviceHints ${problem}. The disks are: ${found.join(', ')}`);
  };
  const named = hintedDisks(hints, disks, formerDisks);
  if (!hasHints(hints)) refuse('must name the disks to install on, by wwn, raid.wwn or a rule');
  if (hints.wwn?.trim() && hints.raid?.wwn?.length) refuse('must have wwn or raid.wwn, not both');
  if (new Set(namedDisks(hints)).size < namedDisks(hints).length) refuse('names a disk twice');

  const wwnOf = (disk: Disk): string => normalWwn(disk.wwn ?? '');
  const successors = formerDisks
    .filter((former) => fitsRule(hints, former))
    .map(({ wwn }) => successorOf(wwn, disks, formerDisks));
  const fitting = disks
    .filter((disk) => fitsRule(hints, disk) || successors.includes(wwnOf(disk)))
    .map(wwnOf)
    .filter((wwn) => !protectedWwns.includes(wwn));
  const chosen = named.length > 0 ? named : fitting.sort();
  for (const wwn of chosen) {
    const count = disks.filter((disk) => wwnOf(disk) === wwn).length;
    if (!wwn) refuse('fits a disk that has no WWN: narrow the rule');
    if (count !== 1) refuse(`names ${wwn}, which ${count === 0 ? 'the server does not have' : 'several disks have'}`);
    if (protectedWwns.includes(wwn)) refuse(`names ${wwn}, which is in spec.protectedDisks`);
    if (!fitting.includes(wwn)) refuse(`names ${wwn}, which does not fit its own rule`);
  }

  // A rule must leave no room for a data disk to slip into the array.
  const needed = disksNeeded(raid);
  const isEnough = raid.swraid && named.length > 0 ? chosen.length >= needed : chosen.length === needed;
  const layout = raid.swraid ? `RAID ${raid.swraidLevel}` : 'an install with swraid: 0';
  if (!isEnough) refuse(`must select ${needed} for ${layout}, and selects ${chosen.length}: name them by WWN`);
  return chosen;
}
