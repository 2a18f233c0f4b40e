import { withLabel } from '../../hetzner/cloud/collection.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { Locks } from '../../operator/locks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { chooseActive } from '../nat/decision.ts';
import { defaultRouteEntry, defaultRouteOf, planDefaultRoute } from '../nat/default-route.ts';
import { works } from '../nat/probe.ts';
import { GATEWAY_ROLE } from '../nat/spec.ts';
import { activeIn, observe, type WatchedGateway } from '../nat/survey.ts';
import { addressesOf } from '../nodes/cloud-servers.ts';
import { converge } from '../ownership/converge.ts';
import { hasOthersLabels, ROLE_LABEL } from '../ownership/labels.ts';
import { isInLedger, ledgerOf } from '../ownership/ledger.ts';
import type { Plan } from '../ownership/plan.ts';
import { listOwned } from './cluster-owner.ts';
import type { ClusterOwner } from './kind.ts';
import { GATEWAY_SERVER } from './nat-gateway-server.ts';

// Whose the network's default route is, and its moves between a cluster's NAT gateways.

/** By network. Two controllers move the route, and must not interleave their deletions and additions. */
const moves = new Locks();

function routeTaken({ syncPeriodMs }: ClusterOwner, cause: string, removal: string): Stalled {
  const remedy = `${removal}, or set spec.hcloudNetwork.natGateway.enabled to false and let the machines use it`;
  return new Stalled('DefaultRouteTaken', `${cause}: ${remedy}`, syncPeriodMs);
}

/**
 * Where the default route points, if it is ours: to one of our gateways, or to where the ledger says that one was. A
 * restored ledger may lack it, so a route that leads to no server is ours too, if the network or some gateway is.
 */
export async function ourRouteVia(
  owner: ClusterOwner,
  network: Network,
  gateways: Server[],
): Promise<string | undefined> {
  const { scope, project } = owner;
  const route = defaultRouteOf(network);
  if (!route) return undefined;
  const isTarget = (server: Server): boolean => {
    const { privateIP, aliasIPs } = addressesOf(server, network.id);
    return [privateIP, ...aliasIPs].includes(route.gateway);
  };
  if (gateways.some(isTarget) || ledgerOf(scope.object).has(defaultRouteEntry(route))) return route.gateway;
  if (scope.object.spec.hcloudNetwork?.id && gateways.length === 0) return undefined;
  return (await project.servers.readConfirmed(scope, network.servers)).some(isTarget) ? undefined : route.gateway;
}

/** A missing route is not free while another cluster has gateways in the network: it may be moving it. The oldest wins. */
async function assertNoRival(owner: ClusterOwner, network: Network, ours: Server[]): Promise<void> {
  const { scope, project } = owner;
  const rival = (await project.servers.read(scope, [withLabel(ROLE_LABEL, GATEWAY_ROLE)])).find(
    (server) =>
      hasOthersLabels(scope.object, server) &&
      addressesOf(server, network.id).privateIP &&
      ours.every(({ id }) => id > server.id),
  );
  if (rival)
    throw routeTaken(owner, `Network ${network.id} has another cluster's NAT gateway, ${rival.name}`, 'remove that');
}

/** Points the route to the gateway that should have it. `onSeen` gets the network as it was last seen, even on a failure. */
export async function steer(
  owner: ClusterOwner,
  listed: Network,
  gateways: WatchedGateway[],
  onSeen?: (network: Network) => void,
): Promise<void> {
  const servers = gateways.map(({ server }) => server);
  const ourVia = await ourRouteVia(owner, listed, servers);
  const isClaimed = ourVia ?? isInLedger(owner.scope.object, 'default-route');
  if (!isClaimed) await assertNoRival(owner, listed, servers);
  const isSilent = ({ server, health }: WatchedGateway): boolean => server.status === 'running' && health === 'down';
  const decide = (network: Network): Plan<Network> => {
    const via = defaultRouteOf(network)?.gateway;
    const active = activeIn(network, gateways);
    if (via && !active && via !== ourVia) {
      const cause = `Network ${network.id} has a default route via ${via}, which is no gateway of this cluster`;
      return { changes: [], problems: [routeTaken(owner, cause, 'delete that route')] };
    }
    // A route that leads to no server is worse than one to a gateway whose probes may be blocked.
    const chosen = chooseActive(gateways, active) ?? (ourVia ? gateways.find(isSilent) : undefined);
    return planDefaultRoute(network, chosen?.privateIP ?? via, !works(active));
  };
  await moves.hold(String(listed.id), () => converge(owner, owner.project.networks, listed, decide, onSeen));
}

/** Moves the route off a gateway that has failed, and does nothing else. */
export async function failOver(owner: ClusterOwner, networkID: number): Promise<void> {
  const { scope, project } = owner;
  const [network] = await project.networks.readConfirmed(scope, [networkID]);
  const { ours } = await listOwned(owner, GATEWAY_SERVER);
  const gateways = ours.map((server) => observe(scope, server, networkID));
  if (network && !works(activeIn(network, gateways)) && gateways.some(works)) await steer(owner, network, gateways);
}
