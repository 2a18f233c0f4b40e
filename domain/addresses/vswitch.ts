import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import type { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { CREATED_VSWITCH_ANNOTATION } from '../../api/vswitch.ts';
import type { Network, Subnet } from '../../hetzner/cloud/networks.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains, prefixLengthOf } from './ip.ts';

export function createdVSwitchID({ metadata }: HetznerCluster): number | undefined {
  const value = metadata.annotations?.[CREATED_VSWITCH_ANNOTATION]?.trim() ?? '';
  return /^\d+$/.test(value) ? Number(value) : undefined;
}

/** It needs no status, which `clusterctl move` drops. */
export function vSwitchIDOf(cluster: HetznerCluster): number | undefined {
  return cluster.spec.vSwitch && (cluster.spec.vSwitch.id ?? createdVSwitchID(cluster));
}

export const clustersByVSwitch = defineIndex(vSwitchIDOf);
export const byVSwitch = defineIndex<HetznerIPRange | HetznerIPAddress>(({ spec }) => spec.vSwitchID);

export function assertUsable(vSwitch: VSwitch | undefined, id: number): VSwitch {
  if (!vSwitch) {
    const remedy = 'correct the credentials, or create the cluster again with the right spec.vSwitch.id';
    throw new Stalled('VSwitchNotFound', `The Robot account has no vSwitch ${id}: ${remedy}`);
  }
  if (!vSwitch.cancelled) return vSwitch;
  const remedy = 'withdraw the cancellation in Robot, or create the cluster again on another vSwitch';
  throw new Stalled('VSwitchCancelled', `vSwitch ${id} is cancelled: ${remedy}`);
}

type VSwitchSpec = NonNullable<HetznerCluster['spec']['vSwitch']>;

type VSwitchStatus = NonNullable<NonNullable<HetznerCluster['status']>['vSwitch']>;

export function vSwitchStatusOf(
  spec: VSwitchSpec,
  { id, vlan, cloud_network }: VSwitch,
): VSwitchStatus & { ipRange: string } {
  if (spec.vlanID !== undefined && spec.vlanID !== vlan) {
    const remedy = 'change it in Robot, or create the cluster again with that vlanID';
    throw new Stalled(
      'VLANMismatch',
      `spec.vSwitch.vlanID is ${spec.vlanID}, but vSwitch ${id} is on ${vlan}: ${remedy}`,
    );
  }
  const [cloudRange] = cloud_network.map(({ ip, mask }) => `${ip}/${mask}`);
  const ipRange = spec.ipRange ?? cloudRange;
  if (!ipRange) {
    const message = `vSwitch ${id} is coupled to no cloud network that would give a range: set spec.vSwitch.ipRange`;
    throw new Stalled('VSwitchRangeInvalid', message);
  }
  if (prefixLengthOf(ipRange) > 30) {
    throw new Stalled('VSwitchRangeInvalid', `spec.vSwitch.ipRange ${ipRange} has no room: make it a /30 or larger`);
  }
  const onLinkRange = spec.onLinkRange ?? ipRange;
  if (!contains(onLinkRange, ipRange)) {
    throw new Stalled('VSwitchRangeInvalid', `spec.vSwitch.onLinkRange must contain the coupled range ${ipRange}`);
  }
  return { id, vlanID: vlan, ipRange, onLinkRange, ...(cloudRange && { cloudRange }) };
}

export function couplingOf({ subnets }: Pick<Network, 'subnets'>, vSwitchID?: number): Subnet | undefined {
  return subnets.find(({ type, vswitch_id }) => type === 'vswitch' && vswitch_id === vSwitchID);
}
