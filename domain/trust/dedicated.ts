import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import type { RobotServer, VSwitch } from '../../hetzner/robot/schemas.ts';
import { membershipOf } from '../../hetzner/robot/vswitch-members.ts';
import { titleOf } from '../../operator/messages.ts';
import type { AddressFacts, TrustedAddress } from './policy.ts';
import { type LabelledRange, rangesOf } from './ranges.ts';

export function robotAddresses(label: string, server: RobotServer): LabelledRange[] {
  const subnets = server.subnet.map(({ ip, mask }) => `${ip}/${mask}`);
  const ipv6 = server.server_ipv6_net && `${server.server_ipv6_net}/64`;
  return rangesOf(label, server.server_ip, ...server.ip, ipv6, ...subnets);
}

/** Robot's listing alone counts: CAPH stored `hardwareDetails` without checking who reported them. */
export function publicAddressFacts({ spec: { serverID } }: HetznerBareMetalHost, servers: RobotServer[]): AddressFacts {
  const server = servers.find(({ server_number }) => server_number === serverID);
  if (!server) return { trusted: [], gap: `Robot does not list server ${serverID}` };
  return { trusted: robotAddresses(`Robot lists it for server ${serverID}`, server) };
}

/** `vSwitch` is the cluster's, as Robot reports it. `hosts` are those of the namespace, `records` those on the vSwitch. */
export function vSwitchAddressFacts(
  host: HetznerBareMetalHost,
  vSwitch: VSwitch | undefined,
  hosts: HetznerBareMetalHost[],
  records: HetznerIPAddress[],
): AddressFacts {
  const { serverID, vSwitchIP: pinned, status } = host.spec;
  const recorded = status?.vSwitch?.ip;
  if (!vSwitch) {
    const unless = 'the cluster has no vSwitch that Robot knows';
    return { trusted: rangesOf('', recorded, pinned).map((range) => ({ ...range, unless })) };
  }

  const isMember = membershipOf(vSwitch, serverID) === 'ready';
  const absence = isMember ? undefined : `Robot does not list server ${serverID} as ready on vSwitch ${vSwitch.id}`;
  const trust = (how: string, address: string | undefined, objection?: string): TrustedAddress[] =>
    rangesOf(`${how} ${titleOf(host)}, a ready member of vSwitch ${vSwitch.id}`, address).map((range) => ({
      ...range,
      unless: objection ?? absence,
    }));
  const allocated = status?.vSwitch?.id === vSwitch.id ? recorded : undefined;
  const isAwaited = !allocated && !pinned && status?.provisioningState !== 'provisioned';
  return {
    trusted: [
      ...trust(allocated === pinned ? 'pinned on' : 'allocated to', allocated),
      ...trust(
        'pinned on',
        pinned,
        isPinContested(host, hosts, records) ? 'another host has that address too' : undefined,
      ),
    ],
    gap: isAwaited ? `${titleOf(host)} has no vSwitch address yet` : undefined,
  };
}

function isPinContested(
  host: HetznerBareMetalHost,
  hosts: HetznerBareMetalHost[],
  records: HetznerIPAddress[],
): boolean {
  const { serverID, vSwitchIP, status } = host.spec;
  if (!vSwitchIP) return false;
  const record = records.find(({ spec }) => spec.address === vSwitchIP);
  if (record)
    return record.spec.hostName !== host.metadata.name || record.metadata.namespace !== host.metadata.namespace;
  return hosts.some(
    ({ spec }) =>
      spec.serverID !== serverID &&
      spec.status?.hetznerClusterRef === status?.hetznerClusterRef &&
      [spec.vSwitchIP, spec.status?.vSwitch?.ip].includes(vSwitchIP),
  );
}
