import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { contains } from '../../domain/addresses/ip.ts';
import type { ConditionState } from '../../operator/conditions.ts';

// Who can reach a range, given the clusters on its vSwitch. Neither condition stops it from giving out addresses.

export function onLinkCondition({ spec }: HetznerIPRange, clusters: HetznerCluster[]): ConditionState {
  const links = clusters.flatMap(({ metadata, status }) => {
    const onLinkRange = status?.vSwitch?.onLinkRange;
    return onLinkRange ? [{ name: metadata.name, onLinkRange }] : [];
  });
  if (links.length === 0) {
    const message = `No HetznerCluster in this namespace is on vSwitch ${spec.vSwitchID} yet`;
    return { isTrue: false, reason: 'NoClusterOnVSwitch', message };
  }
  const apart = links.find(({ onLinkRange }) => !contains(onLinkRange, spec.cidr));
  if (!apart) return { isTrue: true, reason: 'OnLink' };
  const cause = `Earlier hosts of HetznerCluster ${apart.name} reach only ${apart.onLinkRange}`;
  const remedy = 'use a range inside that, or widen spec.vSwitch.onLinkRange and replace their machines';
  return { isTrue: false, reason: 'OutsideOnLinkRange', message: `${cause}: ${remedy}` };
}

/** No condition where there is no cloud network. */
export function cloudReachCondition({ spec }: HetznerIPRange, clusters: HetznerCluster[]): ConditionState | undefined {
  const [coupled] = clusters.flatMap(({ status }) => status?.vSwitch?.cloudRange ?? []);
  if (!coupled && !clusters.some((cluster) => cluster.spec.hcloudNetwork?.enabled)) return undefined;
  if (coupled && contains(coupled, spec.cidr)) return { isTrue: true, reason: 'Coupled' };
  const message = coupled
    ? `Cloud servers and load balancers reach only ${coupled}, the subnet that is coupled to their network`
    : `Robot shows no cloud network coupled to vSwitch ${spec.vSwitchID}`;
  return { isTrue: false, reason: 'NotCoupled', message };
}
