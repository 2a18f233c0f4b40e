import type { Cluster } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { gatewayOf } from '../addresses/ip.ts';
import { vSwitchIDOf } from '../addresses/vswitch.ts';
import type { Objects } from '../nodes/lookup.ts';
import { type LabelledRange, rangesOf } from './ranges.ts';

// What `csrApproval.extraIPRanges` never covers, as far as the management cluster knows it.

export const ANOTHER_MACHINE = "another machine's address";
export const GATEWAY = 'a gateway';
export const RESERVED_KINDS = [HetznerIPAddress, HetznerIPRange];
/** kubeadm's and Talos's, for a Cluster that names none. */
const DEFAULT_SERVICE_RANGE = '10.96.0.0/12';

/** The names and addresses at which the API server is reached. */
export function endpointsOf({ spec, status }: HetznerCluster, cluster: Cluster | undefined): string[] {
  const { ipv4, ipv6, internalIP } = status?.controlPlaneLoadBalancer ?? {};
  return [spec.controlPlaneEndpoint?.host, cluster?.spec?.controlPlaneEndpoint?.host, ipv4, ipv6, internalIP]
    .filter((host) => host !== undefined)
    .map((host) => host.toLowerCase().replaceAll(/[\s[\]]|\.$/g, ''));
}

function gatewaysOf(...ranges: (string | undefined)[]): LabelledRange[] {
  return rangesOf(GATEWAY, ...ranges.map((range) => range && gatewayOf(range)));
}

export function reservedByObjects(
  objects: Objects,
  own: HetznerCluster,
  cluster: Cluster | undefined,
): LabelledRange[] {
  const { vSwitch } = own.spec;
  const isOnVSwitch = ({ spec }: HetznerIPAddress | HetznerIPRange): boolean => spec.vSwitchID === vSwitchIDOf(own);
  const services = cluster?.spec?.clusterNetwork?.services?.cidrBlocks ?? [];
  return [
    ...rangesOf("the cluster's endpoint", ...endpointsOf(own, cluster)),
    ...rangesOf('a Service address', ...(services.length > 0 ? services : [DEFAULT_SERVICE_RANGE])),
    ...gatewaysOf(
      vSwitch?.ipRange,
      vSwitch?.onLinkRange,
      ...objects.list(HetznerIPRange, isOnVSwitch, 'everywhere').map(({ spec }) => spec.cidr),
    ),
    ...rangesOf(
      ANOTHER_MACHINE,
      ...objects.list(HetznerIPAddress, isOnVSwitch, 'everywhere').map(({ spec }) => spec.address),
    ),
    ...objects
      .list(HetznerBareMetalHost)
      .flatMap(({ spec }) => rangesOf(ANOTHER_MACHINE, spec.vSwitchIP, spec.status?.vSwitch?.ip, spec.status?.ipv4)),
  ];
}
