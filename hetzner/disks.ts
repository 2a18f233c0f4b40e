import { runOn, type Shell, withDiskPrelude } from './host-shell.ts';
import checkDisks from './scripts/check-disks.sh';
import wipeDisksScript from './scripts/wipe-disks.sh';

/** Each is a list of WWNs. */
interface DiskFindings {
  failing: string[];
  /** SMART gave no verdict, as behind a RAID controller. */
  unrated: string[];
  holdingLvm: string[];
  /** Other disks, from which the firmware might boot an old system. */
  otherSystems: string[];
}

export async function examineDisks(shell: Shell, wwns: string[]): Promise<DiskFindings> {
  const report = await runOn(shell, { text: withDiskPrelude(checkDisks), variables: { WWNS: wwns } });
  const verdictOn = (wwn: string): string | undefined =>
    /^SMART (?:overall-health self-assessment test result|Health Status): (\S+)/m.exec(
      report[`health ${wwn}`] ?? '',
    )?.[1];
  return {
    failing: wwns.filter((wwn) => !['PASSED', 'OK', undefined].includes(verdictOn(wwn))),
    unrated: wwns.filter((wwn) => verdictOn(wwn) === undefined),
    holdingLvm: wwns.filter((wwn) => report[`contents ${wwn}`]?.includes('LVM2_member')),
    otherSystems: [...new Set(report['other-systems']?.split('\n').filter(Boolean))],
  };
}

/** Wipes all of them, or none if one is missing. */
export async function wipeDisks(shell: Shell, wwns: string[] | 'all'): Promise<void> {
  const variables = wwns === 'all' ? { WWNS: [], IS_ALL: 'yes' } : { WWNS: wwns, IS_ALL: '' };
  await runOn(shell, { text: withDiskPrelude(wipeDisksScript), variables, timeoutMs: 300_000 });
}
