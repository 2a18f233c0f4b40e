import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Network } from '../../hetzner/cloud/networks.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { Scope } from '../../operator/scope.ts';
import { addressesOf } from '../nodes/cloud-servers.ts';
import { type Gateway, isBusy } from './decision.ts';
import { defaultRouteOf } from './default-route.ts';
import { type Health, Prober, probe, works } from './probe.ts';

// What is known of a cluster's gateways, from Hetzner, from their probes and from the last status.

export interface WatchedGateway extends Gateway {
  server: Server;
  prober: Prober;
  /** By the last status. It stands until the probes agree, so that a restart of the operator changes nothing. */
  wasHealthy: boolean;
}

const probers = new RefCounted<Prober>((prober) => prober.stop());

/** The gateway is probed for as long as the cluster's reconciles ask for it. `type` and `addresses` are the wanted ones. */
export function observe(
  scope: Scope<HetznerCluster>,
  server: Server,
  networkID: number,
  { type, addresses }: { type?: string; addresses?: PrimaryIP[] } = {},
): WatchedGateway {
  const { clock, object } = scope;
  const { ipv4: egressIP, privateIP } = addressesOf(server, networkID);
  const send = async (): Promise<Health> => (egressIP ? probe(egressIP) : 'down');
  const key = `${object.metadata.uid} ${server.id} ${egressIP}`;
  const prober = probers.use(key, () => new Prober(send, clock), scope.watch);
  scope.watch(prober.changes.source);
  prober.idleSince = isBusy(server) ? undefined : (prober.idleSince ?? clock.now());
  const { health, since, idleSince = since, resetAt } = prober;
  const reported = object.status?.natGateways?.find(({ serverID }) => serverID === server.id);
  const isSurplus = addresses && !addresses.some(({ ip }) => ip === egressIP);
  const isOutdated = type?.trim() && type.trim().toLowerCase() !== server.server_type.name;
  return {
    server,
    prober,
    egressIP,
    privateIP,
    health,
    healthMs: clock.now() - Math.max(since, idleSince),
    resetMs: resetAt === undefined ? undefined : clock.now() - resetAt,
    wasHealthy: Boolean(reported?.healthy),
    hasAnswered: health === 'up' || (health !== 'inside' && Boolean(reported?.hasAnswered)),
    standing: isSurplus ? 'surplus' : isOutdated ? 'outdated' : 'current',
  };
}

/** The gateway that the default route points to. */
export function activeIn(network: Network, gateways: WatchedGateway[]): WatchedGateway | undefined {
  const route = defaultRouteOf(network);
  return route && gateways.find(({ privateIP }) => privateIP === route.gateway);
}

export function report(
  scope: Scope<HetznerCluster>,
  gateways: WatchedGateway[],
  active: WatchedGateway | undefined,
  addresses?: PrimaryIP[],
): void {
  const { status } = scope;
  const wanted = addresses?.map(({ ip }) => ip) ?? status.egressIPs ?? [];
  status.egressIPs = [...new Set([...wanted, ...gateways.flatMap(({ egressIP }) => egressIP ?? [])])];
  status.natGateways = gateways.map((gateway) => {
    const { server, egressIP, privateIP, health, wasHealthy, hasAnswered } = gateway;
    const healthy = health === 'unknown' ? wasHealthy : works(gateway);
    if (wasHealthy && !healthy) scope.warn('NATGatewayDown', `NAT gateway ${server.name} has stopped answering`);
    return { serverID: server.id, egressIP, privateIP, active: gateway === active, healthy, hasAnswered };
  });
}
