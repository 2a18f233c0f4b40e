/** A software RAID, as /proc/mdstat shows it. */
export interface MdArray {
  name: string;
  /** Such as raid1. An inactive array may have none. */
  level?: string;
  status: 'active' | 'inactive' | 'broken';
  /** By the kernel's name for the device, such as nvme0n1p2. Spares count. */
  members: { device: string; isFaulty: boolean }[];
  /** How many members it should have, and how many are in sync. Levels without redundancy give neither. */
  wanted?: number;
  working?: number;
  /** A member is being filled, or waits for its turn. A check or a resync is no recovery. */
  isRecovering: boolean;
  /** How far that is, rounded down to a multiple of 10, so that few readings differ from the last. */
  recoveredPercent?: number;
}

const MAX_ARRAYS = 32;
const MAX_MEMBERS = 64;
const MAX_ENTRY_LENGTH = 4096;

/** It never throws, and leaves out what is no array. */
export function parseMdstat(text: string): MdArray[] {
  return text
    .split(/^(?=md\w{1,29} ?: )/m, 2 * MAX_ARRAYS)
    .flatMap((entry) => arrayIn(entry.slice(0, MAX_ENTRY_LENGTH)) ?? [])
    .slice(0, MAX_ARRAYS)
    .sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
}

function arrayIn(entry: string): MdArray | undefined {
  const [, name, status, rest = ''] = /^(md\w+) ?: (active|inactive|broken)\b(.*)/.exec(entry) ?? [];
  // A container of a firmware RAID only holds metadata, and is always inactive.
  if (!name || /super external:(imsm|ddf)/.test(entry)) return undefined;
  const members = [...rest.matchAll(/ ([\w-]{1,32})\[\d+\]((?:\([A-Z]\))*)/g)]
    .slice(0, MAX_MEMBERS)
    .map(([, device = '', flags = '']) => ({ device, isFaulty: flags.includes('(F)') }));
  const [, wanted, working] = /\[(\d{1,3})\/(\d{1,3})\]/.exec(entry) ?? [];
  const [, percent] = /\brecovery ?= *(100|\d{1,2})\.\d%/.exec(entry) ?? [];
  return {
    name,
    level: / (raid\d{1,2}|linear|multipath)\b/.exec(rest)?.[1],
    status: status as MdArray['status'],
    members,
    wanted: wanted ? Number(wanted) : undefined,
    working: working ? Number(working) : undefined,
    // A recovery that waits for another array on the same disks shows as a delayed resync.
    isRecovering: /\b(recovery|reshape) ?=|=DELAYED/.test(entry),
    recoveredPercent: percent ? Math.floor(Number(percent) / 10) * 10 : undefined,
  };
}
