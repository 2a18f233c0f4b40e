import type { Network } from '../../hetzner/cloud/networks.ts';
import type { PrimaryIP } from '../../hetzner/cloud/primary-ips.ts';
import { PROBE_PORTS } from '../../hetzner/nat-gateway.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import { Backoff } from '../../time/backoff.ts';
import { type Action, actionFor, isBusy, mayDisturb, type Situation } from '../nat/decision.ts';
import { areNodesCutOff } from '../nat/nodes.ts';
import { works } from '../nat/probe.ts';
import { typeUnavailable } from '../nat/server-types.ts';
import { GATEWAY_LABELS, type GatewaySpec } from '../nat/spec.ts';
import { activeIn, type WatchedGateway } from '../nat/survey.ts';
import { hasChanged, perform } from '../ownership/converge.ts';
import { hasLabels } from '../ownership/labels.ts';
import type { Change } from '../ownership/plan.ts';
import { missingLabels } from './cluster-owner.ts';
import type { ClusterOwner } from './kind.ts';
import { createGateway, GATEWAY_SERVER, planGateway, removeGateway } from './nat-gateway-server.ts';
import { assertNotBlocked, createAddress, keepAddress } from './primary-ip.ts';

// Gives each wanted address a gateway, and repairs, replaces or removes those that there are.

export interface Site {
  spec: GatewaySpec;
  network: Network;
  zone: string;
  /** A new one is added to it. */
  addresses: PrimaryIP[];
  gateways: WatchedGateway[];
}

/** A server counts as a failure until it answers, so one that never will is not bought over and over. */
const PURCHASES = { firstMs: 5000, longestMs: 30 * 60_000 };
const FAILURES_UNTIL_STALL = 4;
const SHORTEST_POLL_MS = 2000;
const purchasesByCluster = new RefCounted<Backoff>();

/** The tasks do not depend on each other, so the caller runs all of them. */
export function upkeepOf(owner: ClusterOwner, site: Site): (() => Promise<void>)[] {
  const { scope } = owner;
  const { uid, generation } = scope.object.metadata;
  const purchases = purchasesByCluster.use(`${uid} ${generation}`, () => new Backoff(scope.clock), scope.watch);
  return [
    ...Array.from({ length: site.spec.replicas }, (_, index) => () => provide(owner, site, index, purchases)),
    ...site.gateways.map((gateway) => () => lookAfter(owner, site, gateway, purchases)),
  ];
}

async function provide(owner: ClusterOwner, site: Site, index: number, purchases: Backoff): Promise<void> {
  const { spec, network, zone, addresses, gateways } = site;
  if (addresses.length === index) addresses.push(await createAddress(owner, spec, zone, addresses));
  const address = addresses[index];
  if (!address) return;
  assertNotBlocked(owner, address);
  if (gateways.some(({ egressIP }) => egressIP === address.ip)) return keepAddress(owner, address);

  const { failures = 0, waitMs = 0 } = purchases.last(address.ip) ?? {};
  if (waitMs > 0) {
    const cause = `The last server for ${address.ip}, try ${failures}, did not come up`;
    if (failures < FAILURES_UNTIL_STALL) throw new Waiting('NATGatewayStarting', `${cause}. Trying again`, waitMs);
    const remedy = "see the project's failed actions in the Hetzner Console. Retries continue";
    throw new Stalled('NATGatewayUnreachable', `${cause}: ${remedy}`, waitMs);
  }
  await createGateway(owner, await planGateway(owner, { spec, network, address, failures }));
  purchases.fail(address.ip, PURCHASES);
  owner.scope.requeueAfter(0);
}

async function lookAfter(owner: ClusterOwner, site: Site, gateway: WatchedGateway, purchases: Backoff): Promise<void> {
  const { scope, project, rebootTimeoutMs } = owner;
  const { server, egressIP = '', health, healthMs, resetMs, standing } = gateway;
  const { gateways, network, spec } = site;
  const patienceMs = rebootTimeoutMs / 3;
  for (const change of missingLabels(owner, GATEWAY_SERVER, server, GATEWAY_LABELS)) await perform(owner, change);
  const active = activeIn(network, gateways);
  const isCutOff = gateway === active && health === 'down' && areNodesCutOff(scope);
  const situation = { gateways, active, replicas: spec.replicas, patienceMs, areNodesCutOff: isCutOff };
  if (works(gateway)) purchases.clear(egressIP);
  else {
    const pollMs = Math.max(healthMs / 2, SHORTEST_POLL_MS);
    if (health === 'down' || server.status !== 'running') await project.servers.get(scope, server.id, { pollMs });
    const leftMs = patienceMs - (resetMs ?? healthMs);
    scope.requeueAfter(leftMs > 0 ? leftMs : patienceMs);
  }

  const action = actionFor(gateway, situation);
  const isTooSoon = action === 'delete' && standing === 'current' && purchases.pending(egressIP);
  if (action && !isTooSoon) await carryOut(action, owner, site, gateway);
  const outcome = outcomeOf(gateway, situation);
  if (outcome) throw outcome;
}

async function carryOut(action: Action, owner: ClusterOwner, site: Site, gateway: WatchedGateway): Promise<void> {
  if (action === 'delete') return deleteGateway(owner, site, gateway);
  const { id, name } = gateway.server;
  const changes: Record<typeof action, Change<unknown>> = {
    attach: {
      reason: 'NATGatewayRepaired',
      what: `attach NAT gateway ${name} to network ${site.network.id}`,
      apply: ({ servers }) => servers.attachToNetwork(id, site.network.id),
    },
    'power-on': {
      reason: 'NATGatewayRepaired',
      what: `power on NAT gateway ${name}`,
      apply: ({ servers }) => servers.powerOn(id),
    },
    reset: {
      reason: 'NATGatewayRepaired',
      what: `reset NAT gateway ${name}, which does not answer`,
      apply: ({ servers }) => servers.startReboot(id, 'reset'),
    },
  };
  // A server that will not start is replaced too, so a failed try counts.
  if (action === 'power-on') gateway.prober.resetAt ??= owner.scope.clock.now();
  await perform(owner, { ...changes[action], priority: 'restore' });
  if (action === 'reset') gateway.prober.resetAt = owner.scope.clock.now();
}

async function deleteGateway(
  owner: ClusterOwner,
  { spec, network, addresses }: Site,
  gateway: WatchedGateway,
): Promise<void> {
  const { id, name, labels } = gateway.server;
  const address = addresses.find(({ ip }) => ip === gateway.egressIP);
  // One that may yet serve is not given up for a successor that cannot be had.
  if (address && !(await planGateway(owner, { spec, network, address, failures: 0 })).isInStock) {
    throw typeUnavailable(
      `NAT gateway ${name} is not replaced, since its successor is sold out in ${address.location.name}`,
    );
  }
  const server = await owner.project.servers.reread(id);
  if (!server || !hasLabels(server, labels)) throw hasChanged(GATEWAY_SERVER.noun, id);
  await removeGateway(owner, server);
  throw new Waiting('NATGatewayStarting', `Deleted NAT gateway ${name}`, 0);
}

function outcomeOf(gateway: WatchedGateway, situation: Situation): NotReady | undefined {
  const { server, egressIP, health, healthMs, hasAnswered, standing } = gateway;
  if (health === 'inside' && standing !== 'current') {
    const cause = `NAT gateway ${server.name} is not replaced, since the operator's own traffic goes through it`;
    return new Stalled('NATGatewayNotReplaced', `${cause}: undo the change, or move to another management cluster`);
  }
  if (health !== 'down') return undefined;
  if (isBusy(server)) {
    const state = `NAT gateway ${server.name} is ${server.locked ? 'locked' : server.status}`;
    if (healthMs < 3 * situation.patienceMs) return new Waiting('NATGatewayStarting', state);
    return new Stalled(
      'NATGatewayUnreachable',
      `${state} after --reboot-timeout: delete server ${server.id}, or ask Hetzner`,
    );
  }
  const cause = `NAT gateway ${server.name} does not answer`;
  if (healthMs < situation.patienceMs || (hasAnswered && mayDisturb(gateway, situation))) {
    return new Waiting(
      hasAnswered ? 'NATGatewayUnreachable' : 'NATGatewayStarting',
      hasAnswered ? cause : `${cause} yet`,
    );
  }
  const ports = `TCP ports ${PROBE_PORTS.outside} and ${PROBE_PORTS.inside} of ${egressIP}`;
  const remedy = `let the operator's pod connect to ${ports}. If it can, delete server ${server.id} to have it created again`;
  return new Stalled('NATGatewayUnreachable', `${cause}: ${remedy}`);
}
