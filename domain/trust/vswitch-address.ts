import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import { membershipOf } from '../../hetzner/robot/vswitch-members.ts';
import { titleOf } from '../../operator/messages.ts';
import { type AddressFacts, rangesOf, type TrustedAddress } from './policy.ts';

/** `vSwitch` is the cluster's, as Robot reports it. `hosts` and `addressObjects` are those that have the host's pin. */
export function vSwitchAddressFacts(
  host: HetznerBareMetalHost,
  vSwitch: VSwitch | undefined,
  hosts: HetznerBareMetalHost[],
  addressObjects: HetznerIPAddress[],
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
        isPinContested(host, hosts, addressObjects) ? 'another host has that address too' : undefined,
      ),
    ],
    gap: isAwaited ? `${titleOf(host)} has no vSwitch address yet` : undefined,
  };
}

function isPinContested(
  host: HetznerBareMetalHost,
  hosts: HetznerBareMetalHost[],
  addressObjects: HetznerIPAddress[],
): boolean {
  const { serverID, vSwitchIP, status } = host.spec;
  if (!vSwitchIP) return false;
  const addressObject = addressObjects.find(({ spec }) => spec.address === vSwitchIP);
  if (addressObject)
    return (
      addressObject.spec.hostName !== host.metadata.name || addressObject.metadata.namespace !== host.metadata.namespace
    );
  return hosts.some(
    ({ spec }) =>
      spec.serverID !== serverID &&
      spec.status?.hetznerClusterRef === status?.hetznerClusterRef &&
      [spec.vSwitchIP, spec.status?.vSwitch?.ip].includes(vSwitchIP),
  );
}
