import type { Network, Route } from '../../hetzner/cloud/networks.ts';
import type { Entry } from '../ownership/ledger.ts';
import type { Change, Plan } from '../ownership/plan.ts';

// Decisions about the network's default route. It has a ledger topic of its own, so pod routes are planned without it.

const EVERYWHERE = '0.0.0.0/0';

export function defaultRouteOf({ routes }: Pick<Network, 'routes'>): Route | undefined {
  return routes.find(({ destination }) => destination === EVERYWHERE);
}

export function defaultRouteEntry({ gateway }: Pick<Route, 'gateway'>): Entry {
  return `default-route via ${gateway}`;
}

/**
 * Points the route to the private IP `via`, or with none deletes it. Call it only if the route is ours, or there is
 * none. A network has one default route, so a move takes two plans. `isUrgent`: the route carries nothing now.
 */
export function planDefaultRoute(network: Network, via?: string, isUrgent = false): Plan<Network> {
  const { id } = network;
  const present = defaultRouteOf(network);
  const changes: Change<Network>[] = [];
  if (present && present.gateway !== via) {
    changes.push({
      reason: 'RouteDeleted',
      // A route that works is deleted only while the budget has ample room for its successor.
      ...(via ? isUrgent && { priority: 'restore' } : { effect: 'removes' }),
      what: `delete the default route via ${present.gateway} in network ${id}`,
      apply: ({ networks }) => networks.deleteRoute(id, present),
    });
  } else if (!present && via) {
    changes.push({
      reason: 'RouteAdded',
      priority: 'restore',
      what: `add the default route via ${via} to network ${id}`,
      apply: ({ networks }) => networks.addRoute(id, { destination: EVERYWHERE, gateway: via }),
    });
  }
  const entries = [present?.gateway, via].flatMap((gateway) => (gateway ? defaultRouteEntry({ gateway }) : []));
  return { changes, ledger: { topics: ['default-route'], entries } };
}
