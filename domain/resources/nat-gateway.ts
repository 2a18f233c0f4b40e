import { NAT_GATEWAY_CONDITION } from '../../api/nat-gateway.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { hasCode } from '../../operator/client.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { defaultRouteOf, planDefaultRoute } from '../nat/default-route.ts';
import { works } from '../nat/probe.ts';
import { GATEWAY_TOPIC, type GatewaySpec, gatewaySpecOf, hasNetwork, usesGateways } from '../nat/spec.ts';
import { activeIn, observe, report, type WatchedGateway } from '../nat/survey.ts';
import { networkIDOf } from '../nodes/cloud-servers.ts';
import { converge } from '../ownership/converge.ts';
import { ledgerUpdate } from '../ownership/ledger.ts';
import { type ClusterKind, findOwned, listOwned } from './cluster-owner.ts';
import type { ClusterOwner, Infrastructure } from './kind.ts';
import { ourRouteVia, steer } from './nat-gateway-route.ts';
import { GATEWAY_SERVER, removeGateway } from './nat-gateway-server.ts';
import { upkeepOf } from './nat-gateway-upkeep.ts';
import { waitForNetwork } from './network.ts';
import { findAddresses } from './primary-ip.ts';

// A cluster's NAT gateways, and the network's default route to one of them.

export const NAT_GATEWAY: ClusterKind<Server> = {
  ...GATEWAY_SERVER,
  isUsedBy: usesGateways,
  mayBeLeftBy: hasNetwork,
  step: { condition: NAT_GATEWAY_CONDITION, isPrerequisite: true, reconcile },
  onClusterDeletion: removeAll,
};

async function reconcile(owner: ClusterOwner, infrastructure: Infrastructure): Promise<void> {
  const { scope } = owner;
  const spec = gatewaySpecOf(scope.object);
  if (spec) return keepRouted(owner, waitForNetwork(infrastructure), spec);
  await removeAll(owner);
  Object.assign(scope.status, { egressIPs: undefined, natGateways: undefined });
  await scope.update(ledgerUpdate([], [GATEWAY_TOPIC]));
  // With no trace of them in the ledger, the next reconcile removes their firewall and this condition.
  scope.requeueAfter(0);
}

/** The route comes first, and no trouble with an address or with the other gateway holds it up. */
async function keepRouted(owner: ClusterOwner, listed: Network, spec: GatewaySpec): Promise<void> {
  const { scope } = owner;
  const { ours: servers } = await listOwned(owner, NAT_GATEWAY);
  const zone = listed.subnets[0]?.network_zone ?? '';
  const inUse = servers.flatMap(({ public_net }) => public_net.ipv4?.id ?? []);
  const problems: unknown[] = [];
  const noting = (error: unknown): undefined => {
    if (hasCode(error, 409)) throw error;
    problems.push(error);
  };
  const addresses: PrimaryIP[] | undefined = await findAddresses(owner, spec, zone, inUse).catch(noting);
  const gateways = servers.map((server) => observe(scope, server, listed.id, { type: spec.type, addresses }));

  let network = listed;
  try {
    await steer(owner, listed, gateways, (current) => {
      network = current;
    });
    const tasks = addresses ? upkeepOf(owner, { spec, network, zone, addresses, gateways }) : [];
    for (const task of tasks) await task().catch(noting);
  } finally {
    report(scope, gateways, activeIn(network, gateways), addresses);
  }
  conclude(owner, activeIn(network, gateways), problems);
}

/** Ready means that there is a way out. While there is, only what needs the user shows. */
function conclude({ scope }: ClusterOwner, active: WatchedGateway | undefined, problems: unknown[]): void {
  for (const problem of problems) scope.requeueAfter(scope.explain(problem)?.retryAfterMs ?? Number.POSITIVE_INFINITY);
  const lasting = problems.find((problem) => !(scope.explain(problem) instanceof Waiting));
  if (lasting) throw lasting;
  if (works(active) || (active?.health === 'unknown' && active.wasHealthy)) return;
  throw problems[0] ?? new Waiting('NATGatewayStarting', 'Waiting for a NAT gateway to answer');
}

/** Removes the route and the servers. The addresses stay until the cluster is deleted. */
async function removeAll(owner: ClusterOwner): Promise<void> {
  const { scope, project } = owner;
  const { ours: servers } = await findOwned(owner, NAT_GATEWAY);
  if (servers.length === 0 && !usesGateways(scope.object)) return;
  const networkID = networkIDOf(scope.object) ?? servers[0]?.private_net[0]?.network;
  const network = networkID ? await project.networks.reread(networkID) : undefined;
  const via = network && (await ourRouteVia(owner, network, servers));
  if (network && via) {
    await assertUnused(owner, network);
    await converge(owner, project.networks, network, (current) =>
      defaultRouteOf(current)?.gateway === via ? planDefaultRoute(current) : { changes: [] },
    );
  }
  await scope.update(ledgerUpdate([], ['default-route']));
  for (const server of servers) await removeGateway(owner, server);
}

/** It asks Hetzner, since the servers may be someone else's, or their machines may not have been restored yet. */
async function assertUnused({ scope, project, syncPeriodMs }: ClusterOwner, network: Network): Promise<void> {
  const users = (await project.servers.readConfirmed(scope, network.servers)).filter(
    ({ public_net, status }) => !public_net.ipv4 && status !== 'deleting',
  );
  if (users.length === 0) return;
  const cause = `The NAT gateway is the only way out for ${namesOf(users.map(({ name }) => name))}, so it stays`;
  const remedy = 'delete those servers, or the default route. Nothing watches a gateway that is not enabled';
  throw new Stalled('NATGatewayInUse', `${cause}: ${remedy}`, syncPeriodMs);
}
