import { isIPv4Cidr, overlaps } from '../../domain/addresses/ip.ts';
import { vSwitchIDOf } from '../../domain/addresses/vswitch.ts';
import type { Examination } from './examination.ts';

type NamedRange = [name: string, cidr: string];

export function checkRanges(exam: Examination): void {
  const { hetznerCluster, cluster } = exam.objects;
  const ranges = exam.objects.ranges.filter(({ spec }) => spec.vSwitchID === vSwitchIDOf(hetznerCluster));
  const { hcloudNetwork, vSwitch } = hetznerCluster.spec;
  const { pods, services } = cluster?.spec?.clusterNetwork ?? {};
  const named = (name: string, cidrs: (string | undefined)[] = []): NamedRange[] =>
    [...new Set(cidrs)]
      .filter((cidr) => cidr !== undefined)
      .filter(isIPv4Cidr)
      .map((cidr) => [name, cidr]);

  const cloud = named(
    'cloud subnet',
    hcloudNetwork?.enabled && !hcloudNetwork.id ? [hcloudNetwork.subnetCidrBlock] : [],
  );
  const dedicated = named('vSwitch range', [vSwitch?.ipRange, ...ranges.map(({ spec }) => spec.cidr)]);
  checkOverlaps(exam, [
    ...cloud,
    ...dedicated,
    ...named('pod range', pods?.cidrBlocks),
    ...named('Service range', services?.cidrBlocks),
  ]);

  exam.relayCondition('Ranges', hetznerCluster, 'HostsInVSwitchRange', 'warning');
  for (const range of ranges) {
    exam.relayCondition('Ranges', range, 'Ready', range.metadata.deletionTimestamp ? 'warning' : 'problem');
    exam.relayCondition('Ranges', range, 'OnLink', 'warning');
    exam.relayCondition('Ranges', range, 'ReachableFromCloud', 'warning');
  }
  const counted = ranges.flatMap(({ status }) => status?.free ?? []);
  if (counted.length === 0) return;
  const free = counted.reduce((sum, count) => sum + count);
  if (free > 0) exam.note('Addresses', 'ok', `${free} are free on the vSwitch`);
  else exam.note('Addresses', 'problem', 'None is free on the vSwitch', 'add a HetznerIPRange');
}

/** Ranges of one purpose may overlap: that is how a vSwitch range is replaced. */
function checkOverlaps(exam: Examination, ranges: NamedRange[]): void {
  const clashes = ranges.flatMap(([name, cidr], index) =>
    ranges
      .slice(index + 1)
      .filter(([otherName, other]) => name !== otherName && overlaps(cidr, other))
      .map(([otherName, other]) => `The ${name} ${cidr} overlaps the ${otherName} ${other}`),
  );
  for (const clash of clashes) exam.note('Ranges', 'problem', clash, 'choose ranges that do not overlap');
  if (clashes.length === 0 && ranges.length > 1) {
    exam.note('Ranges', 'ok', `No overlap among ${ranges.map(([, cidr]) => cidr).join(', ')}`);
  }
}
