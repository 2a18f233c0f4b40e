import { type Static, Type } from 'typebox';
import { runOn, ScriptFailed, type Shell, withDiskPrelude } from './host-shell.ts';
import raidPrelude from './scripts/raid-prelude.sh';
import readPartitionTables from './scripts/read-partition-tables.sh';
import rebuildRaid from './scripts/rebuild-raid.sh';
import recordLostMembersScript from './scripts/record-lost-members.sh';
import wipeHalfCopiesScript from './scripts/wipe-half-copies.sh';
import type { Script } from './ssh.ts';
import { checked } from './validation.ts';

// What a rescue system reads and runs to put a new disk into the system's RAID.

export const REBUILD_JOB = 'rebuild';

const sectors = Type.Integer({ minimum: 0, maximum: Number.MAX_SAFE_INTEGER });

/** As `sfdisk --json` prints it. */
const partitionTable = Type.Object({
  label: Type.String(),
  partitions: Type.Optional(
    Type.Array(
      Type.Object({
        node: Type.String({ pattern: '\\d$' }),
        start: sectors,
        size: sectors,
        type: Type.String({ pattern: '^[0-9A-Fa-f-]+$' }),
        bootable: Type.Optional(Type.Boolean()),
      }),
    ),
  ),
});
export type PartitionTable = Static<typeof partitionTable>;

export interface DiskGeometry {
  sizeBytes: number;
  sectorBytes: number;
  table?: PartitionTable;
}

export interface RebuildPlan {
  /** WWNs. The first is the disk whose partition table and boot loader are copied. */
  kept: string[];
  /** Each with the input for sfdisk that partitions it, and the WWN of the disk whose place it takes. */
  added: { wwn: string; replaces: string; table: string }[];
  /** The numbers of all partitions. */
  partitions: number[];
  /** Those whose arrays must be whole before the rescue system is left. */
  awaitedPartitions: number[];
  /** Those that hold a boot loader. */
  loaderPartitions: number[];
  /** Where boot code lies outside any partition. */
  loaderRanges: [offset: number, bytes: number][];
}

/** By WWN. It writes to no disk. */
export async function readGeometry(shell: Shell, wwns: string[]): Promise<Record<string, DiskGeometry>> {
  const report = await runOn(shell, { text: withDiskPrelude(readPartitionTables), variables: { WWNS: wwns } });
  const entries = wwns.map((wwn) => {
    const [sizeBytes = 0, sectorBytes = 0] = (report[`size ${wwn}`] ?? '').split('\n').map(Number);
    return [wwn, { sizeBytes, sectorBytes, table: tableIn(report[`table ${wwn}`]) }];
  });
  return Object.fromEntries(entries);
}

function tableIn(json: string | undefined): PartitionTable | undefined {
  const unreadable = (problem: string): Error =>
    new ScriptFailed('ScriptFailed', `The output of sfdisk cannot be read: ${problem}`);
  if (!json) return undefined;
  try {
    return checked(partitionTable, JSON.parse(json).partitiontable, unreadable);
  } catch (error) {
    throw error instanceof SyntaxError ? unreadable(error.message) : error;
  }
}

/** Lets the system on these disks boot without the members that it has lost. No data changes. */
export async function recordLostMembers(shell: Shell, wwns: string[]): Promise<void> {
  const text = withDiskPrelude(raidPrelude + recordLostMembersScript);
  await runOn(shell, { text, variables: { KEPT_WWNS: wwns }, timeoutMs: 300_000 });
}

/**
 * Takes back what an interrupted rebuild has half copied from the kept disks to those given up. All are WWNs. Disks that
 * were seen in this boot to `holdOnlyCopies` are left blank, unless they have a whole member.
 */
export async function wipeHalfCopies(
  shell: Shell,
  kept: string[],
  givenUp: string[],
  { holdOnlyCopies = false }: { holdOnlyCopies?: boolean } = {},
): Promise<void> {
  const text = withDiskPrelude(raidPrelude + wipeHalfCopiesScript);
  const variables = { KEPT_WWNS: kept, NEW_WWNS: givenUp, HOLD_ONLY_COPIES: holdOnlyCopies ? 'yes' : '' };
  await runOn(shell, { text, variables, timeoutMs: 300_000 });
}

/** Its section `unfinished` has the partitions whose arrays the node has yet to copy. */
export function rebuildJob(plan: RebuildPlan): Script {
  return {
    text: withDiskPrelude(raidPrelude + rebuildRaid),
    variables: {
      KEPT_WWNS: plan.kept,
      NEW_WWNS: plan.added.map(({ wwn }) => wwn),
      TABLES: plan.added.map(({ table }) => table),
      PARTITIONS: plan.partitions.map(String),
      AWAITED_PARTITIONS: plan.awaitedPartitions.map(String),
      LOADER_PARTITIONS: plan.loaderPartitions.map(String),
      LOADER_RANGES: plan.loaderRanges.map((range) => range.join(' ')),
    },
  };
}
