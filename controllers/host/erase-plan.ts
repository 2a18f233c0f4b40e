import { isDeepStrictEqual } from 'node:util';
import type { DiskErase } from '../../api/disk-erase.ts';
import { ERASE_ANNOTATION } from '../../api/names.ts';
import { confirmedUntil } from '../../domain/hosts/confirmations.ts';
import { entriesForAll, isEntryOf, newEntryOf, outOfReach } from '../../domain/hosts/erase.ts';
import { missingProtectedDisks, protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { holdsData, volumesOn } from '../../domain/install/disk-contents.ts';
import { type Disk, describeDisks, type Examination, type System, type Volume } from '../../hetzner/disks.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { bootInstalledSystem, isEarlierInstall } from './disk-owner.ts';
import { disksNamed, entriesOf, ruleForNames, unprotected } from './disk-wipe.ts';
import type { HostScope } from './scope.ts';

// Which disks an erase writes to, decided afresh in each boot of the rescue system from what they hold.

/** Far more than a server needs to boot into rescue. */
const LATEST_FIRST_READING_HOURS = 2;

interface Plan {
  erase: DiskErase;
  /** Those that this boot is to erase. */
  targets: Disk[];
}

/** The server may have run a system since, or the record may come from a backup, so the disk must still look blank. */
export function isStillErased(erase: DiskErase | undefined, disk: Disk, volumes: Volume[]): boolean {
  return Boolean(erase?.disks.some((entry) => entry.erasedAt && isEntryOf(disk, entry))) && !holdsData(disk, volumes);
}

export async function planErase(
  host: HostScope,
  shell: Shell,
  examination: Examination,
  erase: DiskErase,
): Promise<Plan> {
  const { object, state } = host;
  const named = disksNamed(host, examination.disks, ERASE_ANNOTATION);
  const isAll = entriesOf(host, ERASE_ANNOTATION)?.join() === 'all';
  await assertCovered(host, shell, examination, isAll ? [] : named);
  assertNothingNew(host, erase, named, examination.volumes);
  const missing = missingProtectedDisks(object);
  if (missing) throw missing;
  if (named.length === 0)
    throw new Stalled('EraseFailed', `Nothing is erased. ${ruleForNames(host, examination.disks, ERASE_ANNOTATION)}`);

  const targets = named.filter((disk) => !isStillErased(erase, disk, examination.volumes));
  const storage = state.hardwareDetails?.storage ?? [];
  const expected = [...erase.disks, ...(isAll ? entriesForAll(storage, protectedWwnsOf(object)) : [])];
  const disks = [
    ...erase.disks.filter(
      (entry) => entry.erasedAt && !entry.name.startsWith('/dev/') && !targets.some((disk) => isEntryOf(disk, entry)),
    ),
    ...targets.map((disk) => newEntryOf(disk, storage)),
    ...outOfReach(expected, storage, examination),
  ];
  const erasable = unprotected(host, examination.disks);
  const spared = examination.disks.filter((disk) => !erasable.includes(disk)).map((disk) => describeDisks([disk]));
  const volumes = erase.volumes ?? examination.disks.flatMap((disk) => volumeIdsOf(disk, examination.volumes));
  return { erase: { ...erase, disks, volumes, sparedDisks: spared.length > 0 ? spared : undefined }, targets };
}

/** The same in every boot. An erase only ever takes some of them away. */
function volumeIdsOf(disk: Disk, volumes: Volume[]): string[] {
  const ids = volumesOn(disk, volumes).flatMap(({ uuid, type }) => uuid ?? type ?? []);
  return [...new Set(ids)].map((id) => `${disk.names[0] ?? 'unnamed'} ${id}`);
}

/** A restore of etcd may bring back an erase that ended long ago, and the data of a later node shows no date. */
function assertNothingNew({ scope }: HostScope, erase: DiskErase, disks: Disk[], volumes: Volume[]): void {
  const known = erase.volumes;
  if (!known && scope.clock.since(erase.startedAt) < LATEST_FIRST_READING_HOURS * 3_600_000) return;
  const written = disks.find((disk) => volumeIdsOf(disk, volumes).some((id) => !known?.includes(id)));
  if (!written) return;
  const name = describeDisks([written]);
  const cause = known
    ? `${name} has been written to since the erase began`
    : `the erase began over ${LATEST_FIRST_READING_HOURS} hours before it could read the disks, and the data on ${name} may be newer`;
  throw new Stalled('EraseOutdated', `Nothing more is erased, since ${cause}`);
}

/** The host's own last node, which a clean-up has failed to remove. Without a marker file, only the host state says so. */
function isOwnNode(host: HostScope, system: System): boolean {
  const { installMark, hostKeys } = host.state;
  if (isEarlierInstall(host, system)) return true;
  if (system.marker) return isDeepStrictEqual(system.marker, installMark);
  return host.disks !== 'clean' && !installMark && !hostKeys;
}

/**
 * Throws if the disks hold what the user cannot have known of, and boots any node among that again. `all` would fit any
 * server, so somebody else's node goes only if its disks are `namedOutright`.
 */
async function assertCovered(
  host: HostScope,
  shell: Shell,
  { volumes }: Examination,
  namedOutright: Disk[],
): Promise<void> {
  const until = confirmedUntil(host.object, ERASE_ANNOTATION) ?? 0;
  const isNewer = ({ installedAt = 0 }: System): boolean => installedAt > until;
  const node = volumes.find(
    ({ system, disks }) =>
      system &&
      (system.marker ?? system.hasKubeletCredentials) &&
      !isOwnNode(host, system) &&
      (isNewer(system) || disks.some((disk) => !namedOutright.includes(disk))),
  );
  if (node) {
    await bootInstalledSystem(host, shell);
    const cause = `Nothing is erased: the system on ${describeDisks(node.disks)} serves a node that this host does not know, so it has been booted again`;
    throw new Stalled('ServesAnotherCluster', `${cause}. To erase it, name its disks in place of "all"`);
  }
  if (!volumes.some(({ system }) => system && isNewer(system))) return;
  const cause = `the server has been installed since ${new Date(until).toISOString()}`;
  throw new Stalled(
    'EraseOutdated',
    `Nothing is erased, since ${ERASE_ANNOTATION} may be older than the data: ${cause}`,
  );
}
