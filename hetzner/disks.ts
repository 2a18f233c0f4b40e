import { runOn, type Sections, type Shell, withDiskPrelude } from './host-shell.ts';
import { fingerprintsIn } from './installed-system.ts';
import { IMAGE_MARKER_NAME, MARKER_PATH, markerIn, type NodeMarker } from './node-marker.ts';
import examineDisksScript from './scripts/examine-disks.sh';
import wipeDisksScript from './scripts/wipe-disks.sh';

const TIMEOUT_MS = 600_000;
/** Partitions that hold no data: MBR's three kinds of extended partition, and GPT's for a BIOS boot loader. */
const DATALESS_PARTITIONS = ['0x5', '0xf', '0x85', '21686148-6449-6e6f-744e-656564454649'];

export interface Disk {
  /** The device name, which may change at the next boot. */
  device: string;
  /** In lower case: its WWN and its serial number, as far as it has them and no other disk does. */
  names: string[];
  /** Undefined if it was not asked for, or SMART gave no verdict, as behind a RAID controller. */
  isHealthy?: boolean;
}

/** What the files of a Linux system say of it. */
export interface System {
  marker?: NodeMarker;
  /** We wrote its disk from a whole-disk image, to the end. */
  isDiskImage: boolean;
  /** Installs by releases that wrote no marker file have only its folder. */
  hasMarkerFolder: boolean;
  hasKubeletCredentials: boolean;
  /** The PART and LV lines that installimage leaves as its last step. */
  layout: string[];
  hostKeys: string[];
  hostName?: string;
  /** In milliseconds, if installimage or our own writer of whole-disk images has left a date. */
  installedAt?: number;
}

/** A disk, a partition, an array or a logical volume. */
export interface Volume {
  /** Its signature, as blkid calls it. */
  type?: string;
  /** That of its file system, array or other signature. */
  uuid?: string;
  disks: Disk[];
  /** `disks`, and those of the other members of its array, volume group or pool. */
  reach: Disk[];
  isWholeDisk: boolean;
  hasPartitionTable: boolean;
  /** Other volumes lie on it. */
  isOpened: boolean;
  /** For a physical volume that LVM could read. The name is empty if it is in no group. */
  group?: { name: string; logicalVolumes: string[] };
  /** A file system with no file in it, or that nothing but installimage has mounted. */
  isUnused: boolean;
  system?: System;
}

export interface Examination {
  isUefi: boolean;
  disks: Disk[];
  volumes: Volume[];
}

/** Reads what every disk holds, and the health of those with these WWNs. It writes to none. */
export async function examineDisks(shell: Shell, wwns: string[] = []): Promise<Examination> {
  const script = {
    text: withDiskPrelude(examineDisksScript),
    variables: { WWNS: wwns, MARK_PATH: MARKER_PATH, IMAGE_MARK_NAME: IMAGE_MARKER_NAME },
  };
  const report = await runOn(shell, { ...script, timeoutMs: TIMEOUT_MS });
  const disks = disksIn(report);
  return { isUefi: report.firmware === 'uefi', disks, volumes: volumesIn(report, disks) };
}

/** Takes WWNs or serial numbers: of the disks to wipe, or to spare. It wipes none if one of them is missing. */
export async function wipeDisks(shell: Shell, disks: string[] | { allBut: string[] }): Promise<void> {
  const variables = 'allBut' in disks ? { WWNS: disks.allBut, IS_ALL: 'yes' } : { WWNS: disks, IS_ALL: '' };
  await runOn(shell, { text: withDiskPrelude(wipeDisksScript), variables, timeoutMs: TIMEOUT_MS });
}

export function describeDisks(disks: Disk[]): string {
  return disks.map(({ names, device }) => names[0] ?? device).join(', ');
}

function rowsOf(section: string | undefined, separator: string): string[][] {
  return section ? section.split('\n').map((line) => line.split(separator)) : [];
}

function disksIn(report: Sections): Disk[] {
  const rows = rowsOf(report.names, ' ').filter(([device]) => report[`volume ${device}`] !== undefined);
  const allNames = rows.flatMap(([, ...names]) => [...new Set(names.map((name) => name.toLowerCase()))]);
  const isUsable = (name: string): boolean =>
    /^[\w.:-]+$/.test(name) && allNames.indexOf(name) === allNames.lastIndexOf(name);
  return rows.map(([device = '', wwn = '', serial = '']) => {
    const health = report[`health ${wwn.toLowerCase()}`] ?? '';
    const verdict = /^SMART (?:overall-health self-assessment test result|Health Status): (\S+)/m.exec(health)?.[1];
    return {
      device,
      names: [wwn.toLowerCase(), serial.toLowerCase()].filter(isUsable),
      isHealthy: verdict === undefined ? undefined : ['PASSED', 'OK'].includes(verdict),
    };
  });
}

function volumesIn(report: Sections, disks: Disk[]): Volume[] {
  const devices = Object.keys(report).flatMap((section) => /^volume (.+)/.exec(section)?.[1] ?? []);
  const segments = rowsOf(report.segments, ',').map(([device, id, name = '', volume]) => ({
    device,
    id,
    name,
    volume,
  }));
  const facts = (device: string, key: string): string[] =>
    [...(report[`volume ${device}`] ?? '').matchAll(new RegExp(`(?<=^|\\n)${key}=(.+)`, 'g'))].map(
      ([, fact = '']) => fact,
    );
  const parentsOf = (device: string): string[] => facts(device, 'ON')[0]?.split(' ') ?? [];
  const liesOn = (device: string, disk: Disk): boolean =>
    device === disk.device || parentsOf(device).some((parent) => liesOn(parent, disk));
  const segmentOn = (device: string): (typeof segments)[number] | undefined =>
    segments.find((segment) => segment.device === device);
  const setOf = (device: string): string | undefined => {
    const isMember = ['linux_raid_member', 'btrfs'].includes(facts(device, 'TYPE')[0] ?? '');
    return (isMember ? facts(device, 'UUID')[0] : segmentOn(device)?.id) || device;
  };

  const imageMarkerBeside = (device: string): NodeMarker | undefined => {
    const disk = disks.find((each) => liesOn(device, each));
    const neighbours = devices.filter((other) => disk && liesOn(other, disk));
    return markerIn(neighbours.flatMap((other) => facts(other, 'IMAGE_MARK'))[0]);
  };

  const mayHoldData = (device: string): boolean =>
    facts(device, 'TYPE').length > 0 || !DATALESS_PARTITIONS.includes(facts(device, 'PART_ENTRY_TYPE')[0] ?? '');

  return devices.filter(mayHoldData).map((device) => {
    const fellows = devices.filter((other) => setOf(other) === setOf(device));
    const segment = segmentOn(device);
    const logicalVolumes = segments.flatMap(({ id, volume }) => (id === segment?.id && volume) || []);
    return {
      type: facts(device, 'TYPE')[0],
      uuid: facts(device, 'UUID')[0],
      disks: disks.filter((disk) => liesOn(device, disk)),
      reach: disks.filter((disk) => fellows.some((fellow) => liesOn(fellow, disk))),
      isWholeDisk: parentsOf(device).length === 0,
      hasPartitionTable: facts(device, 'PTTYPE').length > 0,
      isOpened: devices.some((other) => parentsOf(other).includes(device)),
      group: segment && { name: segment.name, logicalVolumes },
      isUnused:
        facts(device, 'EMPTY').length > 0 ||
        facts(device, 'LAST_MOUNT').some((place) => place.startsWith('/installimage.')),
      system: systemOf((key) => facts(device, key), imageMarkerBeside(device)),
    };
  });
}

function systemOf(facts: (key: string) => string[], imageMarker?: NodeMarker): System | undefined {
  if (['LINUX', 'KUBELET', 'OUR_FOLDER', 'IMAGE_MARK'].flatMap(facts).length === 0) return undefined;
  return {
    marker: imageMarker ?? markerIn(facts('MARK')[0]),
    isDiskImage: imageMarker !== undefined,
    hasMarkerFolder: facts('OUR_FOLDER').length > 0,
    hasKubeletCredentials: facts('KUBELET').length > 0,
    layout: facts('LAYOUT'),
    hostName: facts('HOST_NAME')[0]?.trim(),
    installedAt: Number(facts('INSTALLED_AT')[0]) * 1000 || undefined,
    // An image's system makes its own keys, and we never log in to it.
    hostKeys: imageMarker ? [] : fingerprintsIn(facts('HOST_KEY').join('\n')),
  };
}
