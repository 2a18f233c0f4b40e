import { AIR_GAPPED_ANNOTATION, isSwitchedOn } from '../../api/names.ts';
import { defaultRouteOf } from '../../domain/nat/default-route.ts';
import { gatewaySpecOf } from '../../domain/nat/spec.ts';
import { networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import type { ServerRequest } from '../../hetzner/cloud/servers.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Context } from './context.ts';

/** A server that cannot download would never become a node, and would be replaced for ever. */
export async function waitForWayOut(context: Context, publicNet: ServerRequest['public_net']): Promise<void> {
  const { scope, cluster, project } = context;
  const networkID = networkIDOf(cluster);
  if (publicNet.enable_ipv4 || !networkID) return;
  if (gatewaySpecOf(cluster)) {
    if (cluster.status?.natGateways?.some(({ active, healthy }) => active && healthy)) return;
    throw new Waiting('WaitingForNATGateway', `Waiting for a NAT gateway of HetznerCluster ${cluster.metadata.name}`);
  }
  if (publicNet.enable_ipv6 || isSwitchedOn(cluster, AIR_GAPPED_ANNOTATION)) return;
  const [network] = await project.networks.readConfirmed(scope, [networkID]);
  if (network && defaultRouteOf(network)) return;
  const cause = `The server would have no public address, and network ${networkID} has no route for 0.0.0.0/0`;
  const remedies = [
    `set spec.hcloudNetwork.natGateway.enabled on HetznerCluster ${cluster.metadata.name}, or add a route to a gateway of your own`,
    `If nodes need no internet, annotate the HetznerCluster with ${AIR_GAPPED_ANNOTATION}=true`,
  ];
  throw new Stalled('NoRouteToInternet', `${cause}: ${remedies.join('. ')}`);
}
