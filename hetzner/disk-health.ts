import { runOn, ScriptFailed, type Sections, type Shell } from './host-shell.ts';
import { type MdArray, parseMdstat } from './mdstat.ts';
import diskHealth from './scripts/disk-health.sh';
import { parseSmart, plainLabel, type Smart } from './smart.ts';

export interface DiskReading extends Smart {
  /** The kernel's name for it in this boot. A disk behind a RAID controller has none. */
  device?: string;
  wwn?: string;
  /** As udev has it, which for SAS and USB disks may not be what SMART says. */
  listedSerialNumber?: string;
}

/** What a system says of its disks. Every text in it is short and plain, and every list bounded. */
export interface HealthReading {
  disks: DiskReading[];
  arrays: MdArray[];
}

const MAX_DISKS = 128;

/** A node's sleeping disks are not woken. */
export async function readDiskHealth(shell: Shell, system: 'rescue' | 'node'): Promise<HealthReading> {
  const variables = { IS_RESCUE: system === 'rescue' ? 'yes' : '', PATIENCE_SECONDS: '20' };
  return parseDiskHealth(await runOn(shell, { text: diskHealth, variables }));
}

export function parseDiskHealth(report: Sections): HealthReading {
  if (report.disks === undefined || report.arrays === undefined)
    throw new ScriptFailed('HardwareReportInvalid', 'The report on the disks is incomplete');
  const listed = report.disks
    .split('\n', MAX_DISKS)
    .filter(Boolean)
    .map((line): DiskReading => {
      const [device, , , , , wwn, serialNumber, model] = line.split(' ', 8).map(fieldOfLsblk);
      const smart = parseSmart(report[`smart ${device}`] ?? '');
      const names = { serialNumber: smart.serialNumber ?? serialNumber, model: smart.model ?? model };
      return { ...smart, ...names, device, wwn, listedSerialNumber: serialNumber };
    });
  const behindController = Object.keys(report)
    .filter((name) => name.startsWith('controller '))
    .slice(0, MAX_DISKS - listed.length)
    .map((name) => parseSmart(report[name] ?? ''))
    // A disk that the controller passes through is listed both ways.
    .filter(({ serialNumber }) => !serialNumber || !listed.some((disk) => disk.serialNumber === serialNumber));
  return { disks: [...listed, ...behindController], arrays: parseMdstat(report.arrays) };
}

/** lsblk writes a space, like any unsafe character, as an escape such as \x20. */
function fieldOfLsblk(field: string): string | undefined {
  return plainLabel(field.replaceAll(/\\x[0-9a-f]{2}/g, ' '));
}
