import { ZONES } from '../../api/fields.ts';
import { DEFAULT_SUBNET, type HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Network, Subnet, SubnetRequest } from '../../hetzner/cloud/networks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains, overlaps } from '../addresses/ip.ts';
import { couplingOf } from '../addresses/vswitch.ts';
import type { Entry, Ledger } from '../ownership/ledger.ts';
import type { Change, Plan } from '../ownership/plan.ts';

// Decisions about the network's subnets: one for cloud servers, and one that couples the vSwitch.

export type NetworkSpec = NonNullable<HetznerCluster['spec']['hcloudNetwork']>;
type Layout = Pick<Network, 'ip_range' | 'subnets' | 'routes'>;

const VSWITCH_ZONE = 'eu-central';

/** All subnets of a network share one zone. */
export function zoneOf(spec: NetworkSpec, { subnets }: Layout): string {
  return subnets[0]?.network_zone ?? spec.networkZone;
}

export function zoneProblems({ spec }: HetznerCluster, zone: string): Stalled[] {
  const { controlPlaneRegions, controlPlaneLoadBalancer: balancer, vSwitch } = spec;
  const needs = [
    ...controlPlaneRegions.map((region) => [`controlPlaneRegions ${region}`, ZONES[region]]),
    ...(balancer?.enabled && balancer.region
      ? [[`controlPlaneLoadBalancer.region ${balancer.region}`, ZONES[balancer.region]]]
      : []),
    ...(vSwitch ? [['vSwitch', VSWITCH_ZONE]] : []),
  ];
  const remedy = 'create the cluster again with fields that agree. Only controlPlaneRegions can be changed in place';
  return needs
    .filter(([, needed]) => needed !== zone)
    .map(([field, needed]) => `spec.${field} needs the zone ${needed}, but the network is in ${zone}: ${remedy}`)
    .map((message) => new Stalled('NetworkZoneMismatch', message));
}

export function cloudSubnet(spec: NetworkSpec, network: Layout): SubnetRequest {
  return { type: 'cloud', ip_range: spec.subnetCidrBlock, network_zone: zoneOf(spec, network) };
}

/** Why a new subnet does not fit, if it does not. */
export function misfitOf({ type, ip_range: range }: SubnetRequest, network: Layout): Stalled | undefined {
  const used = [...network.subnets.map(({ ip_range }) => ip_range), ...network.routes.map((each) => each.destination)];
  const rival = used.find((other) => other !== '0.0.0.0/0' && overlaps(other, range));
  if (!rival && contains(network.ip_range, range)) return undefined;
  const fault = rival ? `overlaps ${rival} in the network` : `lies outside the network's ${network.ip_range}`;
  const [field, remedy] =
    type === 'vswitch'
      ? ['vSwitch.ipRange', 'choose a free part of the network']
      : ['hcloudNetwork.subnetCidrBlock', 'create the cluster again with a free part of the network'];
  return new Stalled('SubnetInvalid', `spec.${field} ${range} ${fault}: ${remedy}`);
}

export function subnetEntry({ ip_range }: { ip_range: string }): Entry {
  return `subnet ${ip_range}`;
}

function missingSubnets(
  spec: NetworkSpec,
  network: Network,
  vSwitch?: { id: number; ipRange?: string },
): SubnetRequest[] {
  // A default that nobody chose must not add a subnet to someone else's network.
  const takesAny = spec.id !== undefined && spec.subnetCidrBlock === DEFAULT_SUBNET;
  const hasCloudSubnet = network.subnets.some(
    ({ type, ip_range }) => type !== 'vswitch' && (takesAny || ip_range === spec.subnetCidrBlock),
  );
  const missing = hasCloudSubnet ? [] : [cloudSubnet(spec, network)];
  // A coupling is never moved to another range: that would cut off the hosts that use it.
  if (vSwitch?.ipRange && !couplingOf(network, vSwitch.id) && zoneOf(spec, network) === VSWITCH_ZONE) {
    missing.push({ type: 'vswitch', ip_range: vSwitch.ipRange, network_zone: VSWITCH_ZONE, vswitch_id: vSwitch.id });
  }
  return missing;
}

export function planSubnets(
  spec: NetworkSpec,
  vSwitch: { id: number; ipRange?: string } | undefined,
  network: Network,
  ledger: Ledger,
): Required<Plan<Network>> {
  const missing = missingSubnets(spec, network, vSwitch);
  const fitting = missing.filter((subnet) => !misfitOf(subnet, network));
  const changes = fitting.map((subnet): Change<Network> => {
    const coupled = subnet.vswitch_id ? `, coupled to vSwitch ${subnet.vswitch_id},` : '';
    return {
      reason: 'SubnetAdded',
      what: `add subnet ${subnet.ip_range}${coupled} to network ${network.id}`,
      apply: ({ networks }) => networks.addSubnet(network.id, subnet),
    };
  });
  const ours = network.subnets.filter((subnet) => ledger.has(subnetEntry(subnet)));
  return {
    changes,
    ledger: { topics: ['subnet'], entries: [...ours, ...fitting].map(subnetEntry) },
    problems: missing.flatMap((subnet) => misfitOf(subnet, network) ?? []),
  };
}

export function subnetRemoval({ id }: Network, { ip_range }: Subnet): Change<Network> {
  return {
    reason: 'SubnetDeleted',
    effect: 'removes',
    what: `delete subnet ${ip_range} of network ${id}`,
    apply: ({ networks }) => networks.deleteSubnet(id, ip_range),
  };
}
