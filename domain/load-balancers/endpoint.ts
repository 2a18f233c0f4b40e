import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { canonical } from '../addresses/ip.ts';
import { valuesInLedger } from '../ownership/ledger.ts';

/**
 * The endpoint's host. Applying a manifest again empties it in the spec while it is still in use, so the resource
 * ledger is the fallback.
 */
export function hostInUse(cluster: HetznerCluster): string {
  return cluster.spec.controlPlaneEndpoint?.host || (valuesInLedger(cluster, 'endpoint')[0] ?? '');
}

function isAmong(cluster: HetznerCluster, addresses: (string | null)[]): boolean {
  const host = canonical(hostInUse(cluster).trim());
  return addresses.some((address) => address && canonical(address) === host);
}

export function isPublicEndpoint(cluster: HetznerCluster, { public_net }: LoadBalancer): boolean {
  return isAmong(cluster, [public_net.ipv4.ip, public_net.ipv6.ip]);
}

export function isEndpoint(cluster: HetznerCluster, balancer: LoadBalancer): boolean {
  const privateIPs = balancer.private_net.map(({ ip }) => ip);
  return isPublicEndpoint(cluster, balancer) || isAmong(cluster, privateIPs);
}

/** The endpoint's host, if we took it from the load balancer. One that a user gave may be a name or a proxy. */
export function derivedHostOf(cluster: HetznerCluster): string | undefined {
  return valuesInLedger(cluster, 'endpoint').find((host) => host === hostInUse(cluster));
}
