import ipaddr from 'ipaddr.js';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { ClusterPass } from './context.ts';
import { recordedAbout, recording } from './record.ts';

/** One spelling for each IP address. Other text stays as it is. */
export function canonical(address: string): string {
  return ipaddr.IPv6.isValid(address) ? ipaddr.IPv6.parse(address).toRFC5952String() : address;
}

/** A manifest that is applied again empties the host, which is still in use. */
function hostInUse(cluster: HetznerCluster): string {
  return cluster.spec.controlPlaneEndpoint?.host || (recordedAbout(cluster, 'endpoint')[0] ?? '');
}

function isAmong(cluster: HetznerCluster, addresses: (string | null)[]): boolean {
  const host = canonical(hostInUse(cluster).trim());
  return addresses.some((address) => address && canonical(address) === host);
}

export function isPublicEndpoint(cluster: HetznerCluster, { public_net }: LoadBalancer): boolean {
  return isAmong(cluster, [public_net.ipv4.ip, public_net.ipv6.ip]);
}

function isEndpoint(cluster: HetznerCluster, balancer: LoadBalancer): boolean {
  const privateIPs = balancer.private_net.map(({ ip }) => ip);
  return isPublicEndpoint(cluster, balancer) || isAmong(cluster, privateIPs);
}

/** The endpoint's host, if we took it from the balancer. One that a user gave may be a name or a proxy. */
export function derivedHostOf(cluster: HetznerCluster): string | undefined {
  return recordedAbout(cluster, 'endpoint').find((host) => host === hostInUse(cluster));
}

export function listenPortOf({ spec }: HetznerCluster): number | undefined {
  return spec.controlPlaneEndpoint?.port || spec.controlPlaneLoadBalancer?.port;
}

export function checkGivenEndpoint({ spec }: HetznerCluster): void {
  if (spec.controlPlaneEndpoint?.host && spec.controlPlaneEndpoint.port) return;
  const cure = 'set its host and port, or create the cluster with a controlPlaneLoadBalancer';
  throw new Stalled('ControlPlaneEndpointNotSet', `spec.controlPlaneEndpoint is incomplete: ${cure}`);
}

/** Fills in what the user left out. Certificates and kubeconfigs hold the endpoint, so it is never changed. */
export async function setEndpoint(pass: ClusterPass, balancer: LoadBalancer | undefined): Promise<void> {
  const cluster = pass.object;
  const { controlPlaneEndpoint, controlPlaneLoadBalancer } = cluster.spec;
  const port = listenPortOf(cluster);
  const isPrivate = controlPlaneLoadBalancer?.publicInterface === false || !balancer?.public_net.enabled;
  const earlier = balancer && isEndpoint(cluster, balancer) ? hostInUse(cluster) : undefined;
  const offered = isPrivate ? balancer?.private_net[0]?.ip : balancer?.public_net.ipv4.ip;
  const host = controlPlaneEndpoint?.host || earlier || offered;
  if (!host || !balancer?.services.some(({ listen_port }) => listen_port === port)) {
    throw new Waiting('WaitingForLoadBalancer', 'Waiting for the balancer');
  }
  await pass.update((draft) => {
    draft.spec.controlPlaneEndpoint = { host, port };
    if (isEndpoint(draft, balancer)) recording([`endpoint ${host}`], ['endpoint'])(draft);
  });
  if (!derivedHostOf(pass.object) || isEndpoint(pass.object, balancer)) return;
  const cause = `The endpoint ${host} was the balancer's address, and balancer ${balancer.id} has another`;
  const cure = "move the API servers' certificates, the kubeconfigs and spec.controlPlaneEndpoint to the new address";
  throw new Stalled('ControlPlaneEndpointLost', `${cause}: ${cure}`);
}
