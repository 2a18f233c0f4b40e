import { type Static, Type } from 'typebox';
import { checked } from './validation.ts';

export interface SmartFinding {
  problem: 'SMARTFailed' | 'CriticalWarning' | 'PendingSectors' | 'WornOut';
  detail: string;
}

/** What `smartctl --json` says of one disk, less all that changes in a healthy one from minute to minute. */
export interface Smart {
  serialNumber?: string;
  model?: string;
  wearPercent?: number;
  findings: SmartFinding[];
  /** Why there is no verdict. */
  unread?: 'Asleep' | 'NoAnswer' | 'NoSMART' | 'NoSmartctl';
}

const text = Type.Optional(Type.String());
const count = Type.Optional(Type.Integer({ minimum: 0 }));

const smartReport = Type.Object({
  smartctl: Type.Object({ messages: Type.Optional(Type.Array(Type.Object({ string: text }))) }),
  device: Type.Optional(Type.Object({ protocol: text })),
  serial_number: text,
  model_name: text,
  scsi_model_name: text,
  smart_support: Type.Optional(Type.Object({ available: Type.Optional(Type.Boolean()) })),
  smart_status: Type.Optional(Type.Object({ passed: Type.Optional(Type.Boolean()) })),
  ata_smart_attributes: Type.Optional(
    Type.Object({
      table: Type.Optional(
        Type.Array(Type.Object({ name: text, when_failed: text, raw: Type.Optional(Type.Object({ string: text })) })),
      ),
    }),
  ),
  nvme_smart_health_information_log: Type.Optional(Type.Object({ critical_warning: count, percentage_used: count })),
  scsi_pending_defects: Type.Optional(Type.Object({ count })),
  scsi_percentage_used_endurance_indicator: count,
  endurance_used: Type.Optional(Type.Object({ current_percent: count })),
});
type SmartReport = Static<typeof smartReport>;

/** By bit of NVMe's critical warning. */
const CRITICAL_WARNINGS = [
  'spare capacity is low',
  'temperature is out of range',
  'reliability is degraded',
  'it has become read-only',
  'its volatile memory backup has failed',
  'its persistent memory is unreliable',
];
/** By name, since some SSDs count other things under the same number, 197. */
const PENDING_SECTORS = /^(Current_Pending_Sector|Pending_Sector_Count)/;
/** smartctl says SLEEP of any disk that fails to tell its power mode, so that one is no proof of sleep. */
const ASLEEP = /^Device is in (STANDBY|LOW POWER)/;
const MOST_WEAR_PERCENT = 255;
const MOST_SECTORS = 2 ** 32;
const MAX_LABEL_LENGTH = 64;

/** A name that a server has given, made fit for a message: one short line of plain characters. */
export function plainLabel(label: string | undefined): string | undefined {
  const plain = label?.slice(0, 4 * MAX_LABEL_LENGTH).replaceAll(/[^\w.+-]+/g, ' ');
  return plain?.trim().slice(0, MAX_LABEL_LENGTH).trim() || undefined;
}

/** It never throws: what cannot be understood is a disk that has not answered. */
export function parseSmart(output: string): Smart {
  const report = reportIn(output);
  if (!report) {
    // smartctl has had --json since 7.0.
    const lacksProgram = output === 'not-installed' || output.includes('UNRECOGNIZED OPTION');
    return { findings: [], unread: lacksProgram ? 'NoSmartctl' : 'NoAnswer' };
  }
  const wear =
    report.nvme_smart_health_information_log?.percentage_used ??
    report.scsi_percentage_used_endurance_indicator ??
    report.endurance_used?.current_percent;
  const wearPercent = wear && Math.min(wear, MOST_WEAR_PERCENT);
  return {
    serialNumber: plainLabel(report.serial_number),
    model: plainLabel(report.model_name ?? report.scsi_model_name),
    wearPercent,
    findings: [...verdictOf(report), ...pendingSectorsOf(report), ...wearOf(wearPercent)],
    unread: whyUnread(report),
  };
}

function reportIn(output: string): SmartReport | undefined {
  try {
    return checked(smartReport, JSON.parse(output), (problem) => new Error(problem));
  } catch {
    return undefined;
  }
}

function whyUnread(report: SmartReport): Smart['unread'] {
  if (report.smart_status?.passed !== undefined) return undefined;
  const messages = report.smartctl.messages?.map(({ string = '' }) => string) ?? [];
  if (messages.some((message) => ASLEEP.test(message))) return 'Asleep';
  const isUnsupported = messages.some((message) => /Unable to detect|Unknown USB|please try adding/.test(message));
  // A controller's volume poses as a SCSI disk, and before 7.3, smartctl does not say whether a disk has SMART.
  const isVolume = report.device?.protocol === 'SCSI' && Boolean(report.model_name ?? report.scsi_model_name);
  const hasSmart = report.smart_support?.available ?? !isVolume;
  return isUnsupported || !hasSmart ? 'NoSMART' : 'NoAnswer';
}

/** For NVMe, smartctl's verdict only repeats the critical warning. */
function verdictOf(report: SmartReport): SmartFinding[] {
  const warning = (report.nvme_smart_health_information_log?.critical_warning ?? 0) & 0xff;
  if (warning > 0) {
    const meanings = CRITICAL_WARNINGS.filter((_, bit) => warning & (1 << bit)).join(', ');
    const code = `NVMe critical warning 0x${warning.toString(16).padStart(2, '0')}`;
    return [{ problem: 'CriticalWarning', detail: meanings ? `${code} (${meanings})` : code }];
  }
  if (report.smart_status?.passed !== false) return [];
  const attribute = plainLabel(report.ata_smart_attributes?.table?.find((row) => row.when_failed === 'now')?.name);
  return [{ problem: 'SMARTFailed', detail: `SMART's verdict is FAILED${attribute ? ` (${attribute})` : ''}` }];
}

function pendingSectorsOf(report: SmartReport): SmartFinding[] {
  const attribute = report.ata_smart_attributes?.table?.find(({ name = '' }) => PENDING_SECTORS.test(name));
  // The raw value may pack several counters. Its text starts with the one that is meant.
  const sectors = report.scsi_pending_defects?.count ?? Number.parseInt(attribute?.raw?.string ?? '', 10);
  if (!(sectors > 0)) return [];
  const detail = `${Math.min(sectors, MOST_SECTORS)} pending ${sectors === 1 ? 'sector' : 'sectors'}`;
  return [{ problem: 'PendingSectors', detail }];
}

function wearOf(percent = 0): SmartFinding[] {
  return percent >= 100 ? [{ problem: 'WornOut', detail: `${percent} % of its rated endurance is used` }] : [];
}
