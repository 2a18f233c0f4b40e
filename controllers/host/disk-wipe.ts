import { WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { confirmedUntil, renewalOf, whyUnconfirmed } from '../../domain/hosts/confirmations.ts';
import { protectedNamesOf, protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { fulfilRequest, rememberRequest, valueOf } from '../../domain/hosts/requests.ts';
import { normalWwn } from '../../domain/hosts/root-disks.ts';
import { hostStateOf, writeHostState } from '../../domain/hosts/state.ts';
import { obstacleOn, volumesOn } from '../../domain/install/disk-contents.ts';
import { type Disk, describeDisks, type Examination, type Volume, wipeDisks } from '../../hetzner/disks.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { isAppliedAnnotation } from '../../operator/applied.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';

// The annotation wipe-disk: the user's confirmation that what a disk holds at that time may go. The annotation
// erase names its disks in the same way.

export function entriesOf(host: HostScope, annotation: string = WIPE_DISK_ANNOTATION): string[] | undefined {
  const entries = host.request(annotation)?.split(/[\s,]+/);
  return entries?.map(normalWwn).filter(Boolean);
}

export function unprotected(host: HostScope, disks: Disk[]): Disk[] {
  const protectedNames = protectedWwnsOf(host.object);
  return disks.filter(({ names }) => !names.some((name) => protectedNames.includes(name)));
}

/** The disks that the annotation names. None at all if any of its entries names no disk, or a protected one. */
export function disksNamed(host: HostScope, allDisks: Disk[], annotation: string = WIPE_DISK_ANNOTATION): Disk[] {
  const [entries, disks] = [entriesOf(host, annotation) ?? [], unprotected(host, allDisks)];
  if (entries.join() === 'all') return disks;
  const named = disks.filter(({ names }) => names.some((name) => entries.includes(name)));
  return entries.every((entry) => named.some(({ names }) => names.includes(entry))) ? named : [];
}

/** Why the annotation may not cover what these disks hold. Undefined if it does, or if nothing there needs it. */
function doubtAbout({ scope }: HostScope, named: Disk[], volumes: Volume[]): string | undefined {
  const servesNode = ({ system }: Volume): boolean => Boolean(system?.marker ?? system?.hasKubeletCredentials);
  const atStake = named.filter((disk) => obstacleOn(disk, volumes, named) ?? volumesOn(disk, volumes).some(servesNode));
  if (atStake.length === 0) return undefined;
  const until = confirmedUntil(scope.object, WIPE_DISK_ANNOTATION);
  const doubt = `may be older than the data on ${describeDisks(atStake)}`;
  if (until === undefined) return `${whyUnconfirmed(scope.object, WIPE_DISK_ANNOTATION)}, so it ${doubt}`;
  const isInstalledSince = volumes.some(({ system }) => (system?.installedAt ?? 0) > until);
  return isInstalledSince
    ? `${doubt}: the server has been installed since ${new Date(until).toISOString()}`
    : undefined;
}

export function disksToWipe(host: HostScope, { disks, volumes }: Examination): Disk[] {
  const named = disksNamed(host, disks);
  return doubtAbout(host, named, volumes) ? [] : named;
}

export function checkWipeRequest(host: HostScope, { disks, volumes }: Examination): void {
  const [entries, named] = [entriesOf(host), disksNamed(host, disks)];
  const doubt = doubtAbout(host, named, volumes);
  if (entries && doubt) {
    const renewal = renewalOf(host.object, WIPE_DISK_ANNOTATION, entries.join(' '));
    const remedy = `To keep that data, remove the annotation; if it may go, set ${renewal}`;
    throw new Stalled('WipeDiskOutdated', `Nothing is wiped, since ${WIPE_DISK_ANNOTATION} ${doubt}. ${remedy}`);
  }
  if (entries && named.length === 0)
    throw new Stalled('WipeDiskFailed', ruleForNames(host, disks, WIPE_DISK_ANNOTATION));
}

export function ruleForNames(host: HostScope, disks: Disk[], annotation: string): string {
  const names = unprotected(host, disks)
    .flatMap((disk) => disk.names[0] ?? [])
    .join(' ');
  const note = 'A disk with no WWN of its own goes by its serial number, and one in spec.protectedDisks is never wiped';
  return `The annotation ${annotation} must be "all", or some of: ${names}. ${note}`;
}

/**
 * The suggested annotation includes the disks that it names already, since nothing is wiped until every check passes.
 */
export function adviceToWipe(host: HostScope, examination: Examination, inTheWay: Disk[]): string {
  const names = [...new Set([...disksToWipe(host, examination), ...inTheWay])].map((disk) => disk.names[0]);
  const isNameless = names.includes(undefined);
  const value = isNameless ? 'all' : names.join(' ');
  const setting = renewalOf(host.object, WIPE_DISK_ANNOTATION, value);
  const note = isNameless ? ', which wipes every disk that is not protected: nothing else names it' : '';
  return `if it may go, annotate the host with ${setting}${note}`;
}

export async function wipeOnRequest(host: HostScope, shell: Shell, examination: Examination): Promise<void> {
  const [entries, wiped] = [entriesOf(host), disksToWipe(host, examination)];
  if (!entries || wiped.length === 0) return;
  await host.beforeOutsideWrite();
  const allBut = protectedNamesOf(host.object);
  await wipeDisks(shell, entries.join() === 'all' ? { allBut } : wiped.flatMap(({ names }) => names[0] ?? []));
  host.scope.event('WipeDiskDone', `Wiped ${describeDisks(wiped)}`);
  const value = valueOf(host.object, WIPE_DISK_ANNOTATION) ?? '';
  const wasApplied = isAppliedAnnotation(host.object, WIPE_DISK_ANNOTATION);
  await host.storeOutcome((draft) => {
    if (valueOf(draft, WIPE_DISK_ANNOTATION) === value) fulfilRequest(draft, WIPE_DISK_ANNOTATION);
    else if (wasApplied) rememberRequest(draft, { annotation: WIPE_DISK_ANNOTATION, value, isRemoved: true });
    const left = hostStateOf(draft).dataDisks?.filter((name) => !wiped.some((disk) => describeDisks([disk]) === name));
    writeHostState(draft, { dataDisks: left?.length ? left : undefined });
  });
}
