import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { derivedHostOf, hostInUse, isEndpoint } from '../../domain/load-balancers/endpoint.ts';
import { ledgerUpdate } from '../../domain/ownership/ledger.ts';
import { listenPortOf } from '../../domain/resources/api-load-balancer.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { ClusterScope } from './context.ts';

export function checkGivenEndpoint({ spec }: HetznerCluster): void {
  if (spec.controlPlaneEndpoint?.host && spec.controlPlaneEndpoint.port) return;
  const remedy =
    'set its host and port, or create the cluster with a controlPlaneLoadBalancer or controlPlaneFailoverIP';
  throw new Stalled('ControlPlaneEndpointNotSet', `spec.controlPlaneEndpoint is incomplete: ${remedy}`);
}

/** Fills in what the user left out. Certificates and kubeconfigs hold the endpoint, so it is never changed. */
export async function setEndpoint(scope: ClusterScope, balancer: LoadBalancer | undefined): Promise<void> {
  const cluster = scope.object;
  const { controlPlaneEndpoint, controlPlaneLoadBalancer } = cluster.spec;
  const port = listenPortOf(cluster);
  const isPrivate = controlPlaneLoadBalancer?.publicInterface === false || !balancer?.public_net.enabled;
  const earlier = balancer && isEndpoint(cluster, balancer) ? hostInUse(cluster) : undefined;
  const offered = isPrivate ? balancer?.private_net[0]?.ip : balancer?.public_net.ipv4.ip;
  const host = controlPlaneEndpoint?.host || earlier || offered;
  if (!host || !balancer?.services.some(({ listen_port }) => listen_port === port)) {
    throw new Waiting('WaitingForLoadBalancer', 'Waiting for the load balancer');
  }
  await scope.update((draft) => {
    draft.spec.controlPlaneEndpoint = { host, port };
    if (isEndpoint(draft, balancer)) ledgerUpdate([`endpoint ${host}`], ['endpoint'])(draft);
  });
  if (!derivedHostOf(scope.object) || isEndpoint(scope.object, balancer)) return;
  const cause = `The control plane endpoint ${host} was the load balancer's address, and load balancer ${balancer.id} has another`;
  const remedy = "move the API servers' certificates, the kubeconfigs and spec.controlPlaneEndpoint to the new address";
  throw new Stalled('ControlPlaneEndpointLost', `${cause}: ${remedy}`);
}
