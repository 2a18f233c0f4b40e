import type { ArrayHealth, DiskHealth, HostHealth } from '../../api/disk-health.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { REMOVED_DISKS_ANNOTATION } from '../../api/names.ts';
import type { ConditionState } from '../../operator/conditions.ts';
import type { Notice } from '../../operator/events.ts';
import { MAX_NAMED } from '../../operator/messages.ts';
import { describeDisk, isMissing, isNamed } from './disk-health.ts';
import { hostStateOf, isUnderRepair, provisioningStateOf } from './state.ts';

// What a host's recorded health means: for its conditions, its Events, the metrics and `doctor`.

type Unknown = 'DisksUnreadable' | 'SmartctlMissing' | 'DisksNotMonitored';

export interface Finding {
  reason: 'DiskMissing' | 'DiskFailing' | 'RAIDFailed' | 'RAIDDegraded' | 'RAIDRebuilding';
  /** The disk or array. */
  subject: string;
  /** Its kinds of problem, without their figures. */
  problems: string[];
  message: string;
}

/** The worst come first. */
const REASONS: Finding['reason'][] = ['DiskMissing', 'DiskFailing', 'RAIDFailed', 'RAIDDegraded', 'RAIDRebuilding'];

/** In the order in which they explain an `Unknown`. */
const UNREAD: [NonNullable<DiskHealth['unread']>, Unknown, string][] = [
  ['NoSmartctl', 'SmartctlMissing', 'Without smartctl, which comes with smartmontools, SMART cannot be read on'],
  ['NoAnswer', 'DisksUnreadable', 'SMART gives no answer for'],
  ['NoSMART', 'DisksNotMonitored', 'There is no SMART on'],
  ['Asleep', 'DisksNotMonitored', 'A disk that sleeps is not woken, so nothing is known yet of'],
];

/** Arrays are the node's, so they go with it. So does a missing disk once the user has said that it was removed. */
export function currentHealth(host: HetznerBareMetalHost, health: HostHealth): HostHealth {
  const removed = host.metadata.annotations?.[REMOVED_DISKS_ANNOTATION]?.split(/[\s,;]+/) ?? [];
  const disks = health.disks?.filter((disk) => !isMissing(disk) || !removed.some((name) => isNamed(disk, name)));
  if (provisioningStateOf(host) !== 'provisioned')
    return { ...health, disks, arrays: undefined, isRepaired: undefined };
  return { ...health, disks, isRepaired: isUnderRepair(host) || health.isRepaired };
}

export function healthOf(host: HetznerBareMetalHost): HostHealth {
  return currentHealth(host, hostStateOf(host).diskHealth ?? {});
}

export function diskFindings({ disks = [] }: HostHealth): Finding[] {
  return disks.flatMap((disk): Finding[] => {
    if (!disk.findings) return [];
    const [subject, problems] = [`Disk ${describeDisk(disk)}`, disk.findings.map(({ problem }) => problem)];
    const message = `${subject}: ${disk.findings.map(({ detail }) => detail).join(', ')}`;
    return [{ reason: isMissing(disk) ? 'DiskMissing' : 'DiskFailing', subject, problems, message }];
  });
}

export function raidFindings({ arrays = [] }: HostHealth): Finding[] {
  return arrays.flatMap(({ name, state, detail }: ArrayHealth): Finding[] => {
    if (state === 'Healthy' || state === 'Initializing') return [];
    const subject = `Array ${name}`;
    const message = `${subject} ${state === 'Failed' ? 'has' : 'is'} ${state.toLowerCase()}${detail ? `: ${detail}` : ''}`;
    // An array that is degraded already may lose a further member.
    const problems = [state, /\d+ of \d+/.exec(detail ?? '')?.[0] ?? ''];
    return [{ reason: `RAID${state}`, subject, problems, message }];
  });
}

function joined(sentences: string[], separator = '. '): string {
  const rest = sentences.length > MAX_NAMED ? [`${sentences.length - MAX_NAMED} more`] : [];
  return [...sentences.slice(0, MAX_NAMED), ...rest].join(separator);
}

function summaryOf(findings: Finding[]): string {
  return joined(findings.map(({ message }) => message));
}

function unknown(reason: Unknown, message: string): ConditionState {
  return { isTrue: false, isUnknown: true, reason, message };
}

/** `obstacle` says why the server is not being read now. What was found before is then only quoted. */
function conditionFor(findings: Finding[], { failure }: HostHealth, obstacle?: string): ConditionState | undefined {
  const earlier = findings.length > 0 ? `. The last reading found: ${summaryOf(findings)}` : '';
  if (obstacle) return unknown('DisksNotMonitored', obstacle + earlier);
  if (failure) return unknown('DisksUnreadable', failure + earlier);
  const reason = REASONS.find((one) => findings.some((finding) => finding.reason === one));
  return reason && { isTrue: false, reason, message: summaryOf(findings) };
}

function unreadDisks({ disks = [] }: HostHealth): ConditionState | undefined {
  // A controller's volume has no SMART. The disks behind it speak for it.
  const hasController = disks.some(({ isBehindController }) => isBehindController);
  for (const [cause, reason, words] of UNREAD) {
    const unread = disks.filter((disk) => disk.unread === cause && !(hasController && cause === 'NoSMART'));
    if (unread.length > 0) return unknown(reason, `${words} ${joined(unread.map(describeDisk), ', ')}`);
  }
  return undefined;
}

export function disksCondition(health: HostHealth, obstacle?: string): ConditionState {
  const state = conditionFor(diskFindings(health), health, obstacle) ?? unreadDisks(health);
  if (state) return state;
  if (!health.disks?.length) return unknown('DisksNotMonitored', 'No disk has been read yet');
  return { isTrue: true, reason: 'Healthy' };
}

/** Undefined for a node that has no software RAID. */
export function raidCondition(health: HostHealth, obstacle?: string): ConditionState | undefined {
  const { arrays } = health;
  if (arrays?.length === 0 && !obstacle && !health.failure) return undefined;
  const state = conditionFor(raidFindings(health), health, obstacle);
  if (state) return state;
  if (!arrays) return unknown('DisksNotMonitored', 'The node has not been read yet');
  // The next disk may be taken out on this word, and a repair may have swapped a member.
  if (health.isRepaired) return unknown('DisksNotMonitored', 'The node has not been read since the repair');
  const names = arrays.filter((array) => array.state === 'Initializing').map(({ name }) => name);
  const message = names.length > 0 ? `Still being built after the install: ${joined(names, ', ')}` : undefined;
  return { isTrue: true, reason: 'Healthy', message };
}

/** Why disks that should be readable are not. */
export function blindSpotOf(health: HostHealth): ConditionState | undefined {
  const state = health.failure ? unknown('DisksUnreadable', health.failure) : unreadDisks(health);
  return state?.reason === 'DisksNotMonitored' ? undefined : state;
}

/** At most one Event for each reason. A figure that grows, such as that of pending sectors, is no news. */
export function noticesFor(before: HostHealth, after: HostHealth): Notice[] {
  const [old = [], present = []] = [before, after].map((health) => [...diskFindings(health), ...raidFindings(health)]);
  const isNews = ({ subject, problems }: Finding): boolean =>
    problems.some((problem) => !old.some((one) => one.subject === subject && one.problems.includes(problem)));
  const notices = REASONS.flatMap((reason): Notice[] => {
    const news = present.filter((finding) => finding.reason === reason && isNews(finding));
    return news.length > 0 ? [{ type: 'Warning', reason, message: summaryOf(news) }] : [];
  });
  const blindSpot = blindSpotOf(after);
  if (blindSpot && blindSpot.reason !== blindSpotOf(before)?.reason)
    notices.push({ type: 'Warning', reason: blindSpot.reason, message: blindSpot.message ?? '' });
  // Arrays that have gone with their node have not recovered.
  const ended = [...diskFindings(before), ...(after.arrays ? raidFindings(before) : [])].filter(
    ({ subject }) => !present.some((finding) => finding.subject === subject),
  );
  if (ended.length > 0)
    notices.push({ type: 'Normal', reason: 'DiskFindingCleared', message: `No longer so: ${summaryOf(ended)}` });
  return notices;
}
