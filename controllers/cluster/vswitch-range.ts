import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { contains, reservedIn } from '../../domain/addresses/ip.ts';
import { byVSwitch } from '../../domain/addresses/vswitch.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Scope } from '../../operator/scope.ts';

type ClusterScope = Scope<HetznerCluster>;

interface Layout {
  id: number;
  ipRange: string;
  onLinkRange?: string;
}

const CONDITION = 'HostsInVSwitchRange';

/**
 * A host keeps its address when `ipRange` moves or its range is deleted. Its node runs on, so Ready is not affected.
 */
export function reportHostsOutsideRange(scope: ClusterScope, layout: Layout): void {
  const outside = addressesOutside(scope, layout).map(({ spec }) => `${spec.hostName} (${spec.address})`);
  if (outside.length === 0) return scope.setCondition(CONDITION, { isTrue: true, reason: 'InRange' });
  const cause = `The addresses of ${namesOf(outside)} are outside the range ${layout.ipRange} and every HetznerIPRange`;
  const effect = 'They keep them, but may not reach newer hosts';
  const message = `${cause}. ${effect}: replace their machines, or restore their range`;
  if (conditionOf(scope.object, CONDITION)?.status !== 'False') scope.warn('HostsOutsideRange', message);
  scope.setCondition(CONDITION, { isTrue: false, reason: 'HostsOutsideRange', message });
}

/** Hosts and ranges change all the time, so only those of addresses outside `ipRange` are read. */
function addressesOutside(scope: ClusterScope, { id, ipRange, onLinkRange = ipRange }: Layout): HetznerIPAddress[] {
  const isHostAddressOf = (cidr: string, address: string): boolean =>
    contains(cidr, address) && !reservedIn(cidr).includes(address);
  const isCovered = (address: string): boolean =>
    scope
      .list(HetznerIPRange, byVSwitch(id), ({ spec }) => isHostAddressOf(spec.cidr, address))
      .some(({ metadata }) => !metadata.deletionTimestamp);
  const needsRange = ({ spec: { hostName, address } }: HetznerIPAddress): boolean =>
    scope.select(HetznerBareMetalHost, hostName, (host) => {
      if (host?.spec.status?.hetznerClusterRef !== scope.object.metadata.name) return false;
      return !(host.spec.vSwitchIP === address && isHostAddressOf(onLinkRange, address));
    });
  return scope
    .list(HetznerIPAddress, byVSwitch(id), ({ spec }) => !isHostAddressOf(ipRange, spec.address))
    .filter((address) => needsRange(address) && !isCovered(address.spec.address));
}
