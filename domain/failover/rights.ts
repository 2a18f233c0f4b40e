import { TAKE_FAILOVER_IP_ANNOTATION } from '../../api/failover-ip.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { FailoverIP } from '../../hetzner/robot/schemas.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { hostStateOf } from '../hosts/state.ts';
import { failoverStateOf, isKnownHolder } from './state.ts';

// Whether a cluster may route a failover address.

/** Robot's listing wakes the cluster when the address appears, so direct reads can be rare. */
const NOT_FOUND_RETRY_MS = 15 * 60_000;

export const byFailoverIP = defineIndex<HetznerCluster>(({ spec }) => spec.controlPlaneFailoverIP);

/** Why another of the clusters that name the address has it: it claimed it first or, after a restore, is older. */
export function rivalryOver(cluster: HetznerCluster, namers: HetznerCluster[]): Stalled | undefined {
  const rank = ({ metadata }: HetznerCluster): string => `${metadata.creationTimestamp} ${keyOf(metadata)}`;
  const rival = namers.find(
    (other) =>
      other.metadata.uid !== cluster.metadata.uid &&
      failoverStateOf(other) &&
      (!failoverStateOf(cluster) || rank(other) < rank(cluster)),
  );
  if (!rival) return undefined;
  const cause = `HetznerCluster ${keyOf(rival.metadata)} has the same spec.controlPlaneFailoverIP`;
  return new Stalled('FailoverIPInUse', `${cause}: delete that cluster, or create this one again with another address`);
}

/** Takes the result of a direct read. */
export function assertSingleAddress(address: string, found: FailoverIP | undefined): FailoverIP {
  if (found && !found.isSubnet) return found;
  const cause = found
    ? `spec.controlPlaneFailoverIP ${address} is a failover subnet, which Robot moves only as a whole`
    : `spec.controlPlaneFailoverIP ${address} is no failover address of this Robot account`;
  const remedy = 'create the cluster with a single failover address, and store the login of its account';
  throw new Stalled('FailoverIPNotFound', `${cause}: ${remedy}`, NOT_FOUND_RETRY_MS);
}

/** The server that the user lets the address be taken from. */
export function takeRequestOf({ metadata }: HetznerCluster): string | undefined {
  return metadata.annotations?.[TAKE_FAILOVER_IP_ANNOTATION]?.trim() || undefined;
}

/** Whether it is routed to one of the cluster's hosts, or still where the cluster has put it. */
export function isWithCluster(cluster: HetznerCluster, found: FailoverIP, hosts: HetznerBareMetalHost[]): boolean {
  const { routedTo, owner } = found;
  const isMember = (host: HetznerBareMetalHost): boolean => {
    const { hetznerClusterRef, ipv4 } = hostStateOf(host);
    // A host that has only just been claimed has no address in its host state yet.
    const serverIP = host.spec.serverID === owner.number ? owner.ip : ipv4;
    return hetznerClusterRef === cluster.metadata.name && serverIP === routedTo;
  };
  return routedTo !== undefined && (isKnownHolder(cluster, routedTo) || hosts.some(isMember));
}

function isSpare({ spec }: HetznerBareMetalHost): boolean {
  return !(spec.consumerRef || spec.status?.heldFor || spec.cordoned || spec.maintenanceMode || spec.serviceMode);
}

/** `hosts` are of the cluster's namespace: at least its own, and that of the address's owner. */
export function assertMayTake(cluster: HetznerCluster, found: FailoverIP, hosts: HetznerBareMetalHost[]): void {
  const { ip, routedTo, owner } = found;
  if (!routedTo || isWithCluster(cluster, found, hosts)) return;
  if (takeRequestOf(cluster) === routedTo && failoverStateOf(cluster)?.takenFrom !== routedTo) return;
  const isWithOwner = routedTo === owner.ip;
  // A free host is there to be wiped by the next machine, so nothing on it needs the address.
  if (isWithOwner && hosts.some((host) => host.spec.serverID === owner.number && isSpare(host))) return;
  const cause = isWithOwner
    ? `The failover address ${ip} is routed to the server that it was ordered for (the default for a new address), and that server, ${routedTo}, is neither in this cluster nor a free host`
    : `The failover address ${ip} is routed to ${routedTo}, which is not in this cluster`;
  const again =
    takeRequestOf(cluster) === routedTo
      ? ' (that annotation is already set and has been used: remove it, then set it again)'
      : '';
  const remedy = `if nothing there needs it, annotate the HetznerCluster with ${TAKE_FAILOVER_IP_ANNOTATION}=${routedTo}${again}`;
  throw new Stalled('FailoverIPRoutedElsewhere', `${cause}: ${remedy}`);
}
