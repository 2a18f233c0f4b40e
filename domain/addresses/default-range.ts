import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { finalizersOf } from '../../api/names.ts';
import { DEFAULT_RANGE_LABEL } from '../../api/vswitch.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope, Scope } from '../../operator/scope.ts';
import { isLiving } from '../clusters/deletion.ts';
import { inheritedLabels } from '../clusters/predicate.ts';
import { byVSwitch, clustersByVSwitch } from './vswitch.ts';

function defaultRangeName(vSwitchID: number, cidr: string): string {
  return `${vSwitchID}-${cidr.replace('/', '-')}`;
}

/**
 * Whether a cluster would create this range if it were missing. A cluster that is being deleted does not count: its
 * namespace may be terminating, and accept no new objects.
 */
export function isWantedAsDefault(scope: BaseScope, { metadata, spec: { vSwitchID, cidr } }: HetznerIPRange): boolean {
  if (metadata.name !== defaultRangeName(vSwitchID, cidr)) return false;
  return scope
    .list(HetznerCluster, clustersByVSwitch(vSwitchID))
    .some((cluster) => !cluster.metadata.deletionTimestamp && ipRangeOf(cluster) === cidr);
}

function ipRangeOf({ spec, status }: HetznerCluster): string | undefined {
  return spec.vSwitch?.ipRange ?? status?.vSwitch?.ipRange;
}

export async function keepDefaultRange(scope: Scope<HetznerCluster>, vSwitchID: number, cidr: string): Promise<void> {
  const name = defaultRangeName(vSwitchID, cidr);
  // A range's counts change with every address, and must not wake the cluster.
  const spec = scope.select(HetznerIPRange, name, (range) => range?.spec);
  if (!spec) {
    const { namespace } = scope.object.metadata;
    const labels = { ...inheritedLabels(scope.object), [DEFAULT_RANGE_LABEL]: '' };
    await scope.runtime.store.create(HetznerIPRange, {
      metadata: { namespace, name, labels, finalizers: [finalizersOf(HetznerIPRange)[0]] },
      spec: { vSwitchID, cidr },
    });
  } else if (spec.vSwitchID !== vSwitchID || spec.cidr !== cidr) {
    const message = `HetznerIPRange ${name} has the default range's name, but another spec: create it under another name`;
    throw new Stalled('DefaultRangeNameTaken', message);
  }
  await dropDefaultRanges(scope, vSwitchID, cidr);
}

/**
 * Deletes the vSwitch's default ranges that no living cluster names, but for `ownCidr`. Only a cluster does this, never
 * the range itself: during `clusterctl move`, a range arrives before its clusters.
 */
export async function dropDefaultRanges(
  scope: Scope<HetznerCluster>,
  vSwitchID: number,
  ownCidr?: string,
): Promise<void> {
  const ranges = scope.list(
    HetznerIPRange,
    byVSwitch(vSwitchID),
    ({ metadata, spec }) =>
      metadata.labels?.[DEFAULT_RANGE_LABEL] !== undefined && !metadata.deletionTimestamp && spec.cidr !== ownCidr,
  );
  for (const range of ranges) {
    const isNamed = scope.list(HetznerCluster, clustersByVSwitch(vSwitchID)).some((cluster) => {
      if (cluster.metadata.uid === scope.object.metadata.uid || !isLiving(scope, cluster)) return false;
      // A cluster that has yet to learn its range from Robot may name any.
      return (ipRangeOf(cluster) ?? range.spec.cidr) === range.spec.cidr;
    });
    if (!isNamed) await scope.runtime.store.client.delete(HetznerIPRange, range.metadata);
  }
}
