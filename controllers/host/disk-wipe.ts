import { WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { protectedNamesOf, protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { normalWwn } from '../../domain/hosts/root-disks.ts';
import { type Disk, describeDisks, wipeDisks } from '../../hetzner/disks.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';

// The annotation wipe-disk: the user's word that a disk's contents may go.

function wordsOf(host: HostScope): string[] | undefined {
  const words = host.request(WIPE_DISK_ANNOTATION)?.split(/[\s,]+/);
  return words?.map(normalWwn).filter(Boolean);
}

function unprotected(host: HostScope, disks: Disk[]): Disk[] {
  const protectedNames = protectedWwnsOf(host.scope.object);
  return disks.filter(({ names }) => !names.some((name) => protectedNames.includes(name)));
}

/** One word that names no single disk, or a protected one, spoils the whole request. */
export function disksToWipe(host: HostScope, allDisks: Disk[]): Disk[] {
  const [words, disks] = [wordsOf(host) ?? [], unprotected(host, allDisks)];
  if (words.join() === 'all') return disks;
  const named = disks.filter(({ names }) => names.some((name) => words.includes(name)));
  return words.every((word) => named.some(({ names }) => names.includes(word))) ? named : [];
}

export function checkWipeRequest(host: HostScope, disks: Disk[]): void {
  if (!wordsOf(host) || disksToWipe(host, disks).length > 0) return;
  const names = unprotected(host, disks)
    .flatMap((disk) => disk.names[0] ?? [])
    .join(' ');
  const note = 'A disk with no WWN of its own goes by its serial number, and one in spec.protectedDisks is never wiped';
  throw new Stalled(
    'WipeDiskFailed',
    `The annotation ${WIPE_DISK_ANNOTATION} must be "all", or some of: ${names}. ${note}`,
  );
}

/** It repeats what has been asked for already, since nothing is wiped until all is settled. */
export function adviceToWipe(host: HostScope, disks: Disk[], inTheWay: Disk[]): string {
  const names = [...new Set([...disksToWipe(host, disks), ...inTheWay])].map((disk) => disk.names[0]);
  const value = names.includes(undefined)
    ? '"all", which wipes every disk that is not protected: nothing else names it'
    : `"${names.join(' ')}"`;
  return `if it may go, annotate the host with ${WIPE_DISK_ANNOTATION}=${value}`;
}

export async function wipeOnRequest(host: HostScope, shell: Shell, disks: Disk[]): Promise<void> {
  const words = wordsOf(host);
  if (!words) return;
  const wiped = disksToWipe(host, disks);
  await host.beforeOutsideWrite();
  const allBut = protectedNamesOf(host.scope.object);
  await wipeDisks(shell, words.join() === 'all' ? { allBut } : wiped.flatMap(({ names }) => names[0] ?? []));
  await host.fulfil(WIPE_DISK_ANNOTATION);
  host.scope.event('WipeDiskDone', `Wiped ${describeDisks(wiped)}`);
}
