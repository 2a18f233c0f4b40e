import type { ArrayHealth, DiskHealth, HostHealth } from '../../api/disk-health.ts';
import type { HostState } from '../../api/host-state.ts';
import type { DiskReading, HealthReading } from '../../hetzner/disk-health.ts';
import type { MdArray } from '../../hetzner/mdstat.ts';
import { plainLabel } from '../../hetzner/smart.ts';
import { namesOf } from '../../operator/messages.ts';

// From a reading to what the host records. Applying the same reading again changes nothing.

type Facts = Pick<HostState, 'diskHealth' | 'hardwareDetails' | 'installedDisks'>;
type Identity = Pick<DiskReading, 'wwn' | 'serialNumber' | 'listedSerialNumber' | 'model'>;

const MISSING = { problem: 'Missing', detail: 'it has vanished' } as const;
/** How many members an array of each level can lose. For a mirror, that depends on its size. */
const SPARED: Record<string, number | undefined> = { raid4: 1, raid5: 1, raid6: 2 };

/** As Hetzner's support asks for it. A device name would change between boots. */
export function describeDisk({ serialNumber, wwn, model }: Identity): string {
  return `${serialNumber ?? wwn ?? 'a disk with no serial number'}${model ? ` (${model})` : ''}`;
}

/** For comparing. udev writes a space in a serial number as an underscore. */
function normalName(name: string | undefined): string | undefined {
  return plainLabel(name?.replaceAll('_', ' '))?.toLowerCase();
}

function namesOfDisk({ wwn, serialNumber, listedSerialNumber }: Identity): string[] {
  return [wwn, serialNumber, listedSerialNumber].flatMap((name) => normalName(name) ?? []);
}

export function isNamed(disk: Identity, name: string): boolean {
  return namesOfDisk(disk).includes(normalName(name) ?? '');
}

/**
 * For each of `wanted`, its entry in `disks`. WWNs go first, since an NVMe drive's namespaces share a serial number.
 * Serial numbers follow, since kernels differ in the WWN that they give.
 */
function pairUp<W extends Identity, D extends Identity>(wanted: W[], disks: D[]): Map<W, D> {
  const pairs = new Map<W, D>();
  const unpaired = disks.map((disk) => ({ disk, names: namesOfDisk(disk) }));
  for (const field of ['wwn', 'serialNumber'] as const) {
    for (const one of wanted.filter((each) => !pairs.has(each))) {
      const name = normalName(one[field]) ?? '';
      const index = unpaired.findIndex(({ names }) => names.includes(name));
      const [found] = index < 0 ? [] : unpaired.splice(index, 1);
      if (found) pairs.set(one, found.disk);
    }
  }
  return pairs;
}

export function isMissing({ findings }: DiskHealth): boolean {
  return findings?.some(({ problem }) => problem === 'Missing') ?? false;
}

/** The disks that the server should have. The hardware's list serves until a rescue system has read their health. */
function expectedDisks({ diskHealth, hardwareDetails }: Facts): DiskHealth[] {
  const recorded = diskHealth?.disks?.filter((disk) => !disk.isUnconfirmed || disk.isBehindController) ?? [];
  const listed = recorded.some((disk) => !disk.isUnconfirmed) ? [] : (hardwareDetails?.storage ?? []);
  const named = listed.map(({ wwn, serialNumber, model }) => ({
    wwn: plainLabel(wwn),
    serialNumber: plainLabel(serialNumber),
    model: plainLabel(model),
  }));
  return [...recorded, ...named].filter(({ wwn, serialNumber }) => wwn ?? serialNumber);
}

/** A disk that gives no verdict keeps its findings, and one that sleeps its whole last reading. */
function healthOf(reading: DiskReading, earlier: DiskHealth | undefined): DiskHealth {
  const { unread, findings, wearPercent = earlier?.wearPercent } = reading;
  const { serialNumber, model, wwn } = earlier && !earlier.isUnconfirmed ? earlier : reading;
  const kept = earlier?.findings?.filter(({ problem }) => problem !== 'Missing') ?? [];
  const present = unread && findings.length === 0 ? kept : findings;
  const wasRead = earlier && !earlier.unread && !isMissing(earlier);
  return {
    serialNumber: serialNumber ?? reading.serialNumber,
    model: model ?? reading.model,
    wwn: wwn ?? reading.wwn,
    isBehindController: !reading.device || undefined,
    wearPercent,
    findings: present.length > 0 ? present : undefined,
    unread: unread === 'Asleep' && wasRead ? undefined : unread,
  };
}

function absent(disk: DiskHealth, { disks }: HealthReading): DiskHealth {
  // Only smartctl sees behind a controller, and it names no disk that fails to answer.
  const unnamed = disks.find(
    ({ device, serialNumber, unread }) => unread === 'NoSmartctl' || !(device ?? serialNumber),
  );
  if (disk.isBehindController && unnamed) return { ...disk, unread: unnamed.unread };
  return { ...disk, findings: [MISSING], unread: undefined };
}

function disksAfter(facts: Facts, reading: HealthReading, isRescue: boolean): DiskHealth[] {
  const expected = expectedDisks(facts);
  const found = pairUp(expected, reading.disks);
  const known = [...found].map(([disk, read]) => ({
    ...healthOf(read, disk),
    isUnconfirmed: isRescue ? undefined : disk.isUnconfirmed,
  }));
  // Those that were known to be faulty come first. One that only the node has told of may never have been there.
  const gone = expected
    .filter((disk) => !found.has(disk) && !disk.isUnconfirmed)
    .sort((a, b) => Number(!a.findings) - Number(!b.findings))
    .map((disk) => absent(disk, reading));
  const paired = new Set(found.values());
  const others = reading.disks.filter((disk) => !paired.has(disk));
  const earlier = pairUp(others, facts.diskHealth?.disks?.filter((disk) => !expected.includes(disk)) ?? []);
  const added = others.map((disk) => healthOf(disk, earlier.get(disk)));
  // Each new disk that has a name replaces one that is gone.
  const replacements = added.filter(({ wwn, serialNumber }) => wwn ?? serialNumber);
  if (isRescue) return [...known, ...added, ...gone.slice(replacements.length)];
  // A node's further disks may be its pods' volumes, which come and go. With nothing to compare, all of them count.
  const hasBaseline = expected.some(({ isUnconfirmed }) => !isUnconfirmed);
  const notable = added.filter(({ findings, isBehindController }) => !hasBaseline || findings || isBehindController);
  return [...known, ...gone, ...notable.map((disk) => ({ ...disk, isUnconfirmed: true }))];
}

function stateOf({
  status,
  level = '',
  members,
  wanted = 0,
  working = 0,
  isRecovering,
}: MdArray): ArrayHealth['state'] {
  const usable = members.filter(({ isFaulty }) => !isFaulty).length;
  const hasFaulty = usable < members.length;
  const isLost = wanted === 0 ? hasFaulty : wanted - working > (SPARED[level] ?? wanted - 1);
  if (status !== 'active' || isLost) return 'Failed';
  if (working < wanted) return isRecovering && usable >= wanted ? 'Rebuilding' : 'Degraded';
  return hasFaulty ? 'Degraded' : 'Healthy';
}

/** The disks of faulty members, and for an array of the system, those of its disks that are no member. */
function lostDisksOf({ members }: MdArray, facts: Facts, reading: HealthReading): string[] {
  const diskOf = (member: string): DiskReading | undefined => {
    const whole = member.replace(/(?<=\d)p\d+$|(?<=d[a-z]+)\d+$/, '');
    return reading.disks.find(({ device }) => device === whole);
  };
  const disksWith = (isFaulty: boolean): DiskReading[] =>
    members.flatMap((member) => (member.isFaulty === isFaulty && diskOf(member.device)) || []);
  const installed = expectedDisks(facts).filter((disk) => facts.installedDisks?.some((wwn) => isNamed(disk, wwn)));
  const inArray = pairUp(installed, [...disksWith(false), ...disksWith(true)]);
  const absentees = installed.filter((disk) => !inArray.has(disk));
  const isOfSystem = absentees.length < installed.length;
  return [...new Set([...disksWith(true), ...(isOfSystem ? absentees : [])].map(describeDisk))];
}

function arrayAfter(array: MdArray, facts: Facts, reading: HealthReading): ArrayHealth {
  const { name, level, status, wanted, working, recoveredPercent } = array;
  const state = stateOf(array);
  if (state === 'Healthy') return { name, state };
  // mdadm builds a new RAID 5 by recovering its last member. A rescue boot has come before every install.
  const { arrays, rescueHostKey, isRepaired } = facts.diskHealth ?? {};
  const isNew = arrays ? arrays.some((one) => one.name === name && one.state === 'Initializing') : rescueHostKey;
  if (state === 'Rebuilding' && level === 'raid5' && isNew && !isRepaired) return { name, state: 'Initializing' };
  const lost = lostDisksOf(array, facts, reading);
  const parts = [
    level,
    status === 'active' ? undefined : status,
    wanted && `${working} of ${wanted} members in sync`,
    recoveredPercent === undefined ? undefined : `${recoveredPercent} % copied`,
    lost.length > 0 ? `lost ${namesOf(lost)}` : undefined,
  ];
  return { name, state, detail: parts.filter(Boolean).join(', ') || undefined };
}

function inOrder(disks: DiskHealth[]): DiskHealth[] {
  const keyOf = (disk: DiskHealth): string => `${disk.serialNumber} ${disk.wwn}`;
  return disks.sort((a, b) => keyOf(a).localeCompare(keyOf(b), 'en'));
}

export function afterNodeReading(facts: Facts, reading: HealthReading): HostHealth {
  const arrays = reading.arrays.map((array) => arrayAfter(array, facts, reading));
  const disks = inOrder(disksAfter(facts, reading, false));
  return { ...facts.diskHealth, failure: undefined, isRepaired: undefined, disks, arrays };
}

/** A rescue system may have left an array unstarted, or half assembled. That one keeps its last reading. */
export function afterRescueReading(facts: Facts, reading: HealthReading): HostHealth {
  const started = reading.arrays.filter(({ status }) => status === 'active');
  const earlier = facts.diskHealth?.arrays;
  const read = started.map((array) => arrayAfter(array, facts, reading));
  const arrays = earlier && read.length < earlier.length ? earlier : read;
  const disks = inOrder(disksAfter(facts, reading, true));
  return { ...facts.diskHealth, failure: undefined, disks, arrays: earlier || read.length > 0 ? arrays : undefined };
}
