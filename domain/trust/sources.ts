import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { RobotServer, VSwitch } from '../../hetzner/robot/schemas.ts';
import type { BaseScope, Reader } from '../../operator/scope.ts';
import type { Accounts } from '../accounts/accounts.ts';
import { byAddress } from '../addresses/pool-reader.ts';
import { vSwitchIDOf } from '../addresses/vswitch.ts';
import { addressesOf, networkIDOf } from '../nodes/cloud-servers.ts';
import { NODE_READS } from '../nodes/lookup.ts';
import { type LabelledRange, rangesOf } from './policy.ts';

/** Everything that may be believed about a node. The workload cluster is not among it. */
export interface Sources {
  hetznerCluster: HetznerCluster;
  reader: Reader;
  robot: () => Promise<RobotAccount>;
  cloud: () => Promise<CloudProject>;
  freshness?: Freshness;
}

export const TRUST_READS = [...NODE_READS, HetznerIPAddress, HetznerIPRange];

export async function readVSwitch({ robot, reader, hetznerCluster, freshness }: Sources): Promise<VSwitch | undefined> {
  const id = vSwitchIDOf(hetznerCluster);
  return id ? (await robot()).vSwitch(id).get(reader, id, freshness) : undefined;
}

/** The address objects for an address on the cluster's vSwitch, in any namespace with its Robot login. */
export function addressObjectsOf({ reader, hetznerCluster }: Sources, address: string | undefined): HetznerIPAddress[] {
  const id = vSwitchIDOf(hetznerCluster);
  return reader.listAll(HetznerIPAddress, byAddress(address), ({ spec }) => spec.vSwitchID === id);
}

/** Private addresses count in the cluster's own network alone: another may give them to another server. */
export function cloudAddresses(label: string, server: Server, cluster: HetznerCluster): LabelledRange[] {
  const { ipv4, ipv6Subnet, privateIP, aliasIPs } = addressesOf(server, networkIDOf(cluster));
  return rangesOf(label, ipv4, ipv6Subnet, privateIP, ...aliasIPs);
}

export function robotAddresses(label: string, server: RobotServer): LabelledRange[] {
  const subnets = server.subnet.map(({ ip, mask }) => `${ip}/${mask}`);
  const ipv6 = server.server_ipv6_net && `${server.server_ipv6_net}/64`;
  return rangesOf(label, server.server_ip, ...server.ip, ipv6, ...subnets);
}

export function sourcesFor(scope: BaseScope<HetznerCluster>, accounts: Accounts, freshness?: Freshness): Sources {
  const { hetznerSecretRef } = scope.object.spec;
  return {
    hetznerCluster: scope.object,
    reader: scope,
    robot: () => accounts.robot(scope, hetznerSecretRef),
    cloud: () => accounts.cloud(scope, hetznerSecretRef),
    freshness,
  };
}
