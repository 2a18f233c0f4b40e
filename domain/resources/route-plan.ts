import type { Network, Route } from '../../hetzner/cloud/networks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains, isPrivate, overlaps } from '../addresses/ip.ts';
import type { Entry, Ledger } from '../ownership/ledger.ts';
import type { Change, Plan } from '../ownership/plan.ts';

// Decisions about pod routes.

export interface PodRoute extends Route {
  node: string;
}

export function routeEntry({ destination, gateway }: Route): Entry {
  return `route ${destination} via ${gateway}`;
}

/** A node can register with any pod CIDR, and must not draw other traffic to itself by that. */
export function isPodRange(cidr: string, clusterRanges: string[]): boolean {
  if (!isPrivate(cidr)) return false;
  return clusterRanges.length === 0 || clusterRanges.some((range) => contains(range, cidr));
}

/**
 * A route that is there already, as Hetzner's cloud controller leaves it, becomes ours. `keptGateways` are those of
 * servers whose Nodes are missing: their routes stay, unless another node has been given the range.
 */
export function planRoutes(
  wanted: PodRoute[],
  network: Network,
  ledger: Ledger,
  keptGateways: string[] = [],
): Required<Plan<Network>> {
  const { id, routes, subnets } = network;
  const [wantedEntries, presentEntries] = [new Set(wanted.map(routeEntry)), new Set(routes.map(routeEntry))];
  const ours = routes.filter((route) => ledger.has(routeEntry(route)) || wantedEntries.has(routeEntry(route)));
  const isKept = ({ gateway, destination }: Route): boolean =>
    keptGateways.includes(gateway) && !wanted.some((each) => overlaps(each.destination, destination));
  const stale = ours.filter((route) => !wantedEntries.has(routeEntry(route)) && !isKept(route));
  const changes = stale.map(
    (route): Change<Network> => ({
      reason: 'RouteDeleted',
      effect: 'removes',
      what: `delete the ${routeEntry(route)} in network ${id}`,
      apply: ({ networks }) => networks.deleteRoute(id, route),
    }),
  );

  const entries = ours.map(routeEntry);
  const problems: Stalled[] = [];
  for (const { node, ...route } of wanted.filter((each) => !presentEntries.has(routeEntry(each)))) {
    const isInWay = (range: string): boolean => range !== '0.0.0.0/0' && overlaps(range, route.destination);
    const rival = routes.find(({ destination }) => isInWay(destination));
    const subnet = subnets.find(({ ip_range }) => isInWay(ip_range));
    if (rival && stale.includes(rival)) continue;
    if (rival || subnet) {
      const obstacle = rival ? `the ${routeEntry(rival)}` : `the subnet ${subnet?.ip_range}`;
      const cause = `The pod CIDR ${route.destination} of node ${node} overlaps ${obstacle}`;
      problems.push(new Stalled('RouteConflict', `${cause}: remove that, or give the pods another range`));
      continue;
    }
    entries.push(routeEntry(route));
    changes.push({
      reason: 'RouteAdded',
      what: `add the ${routeEntry(route)} to network ${id}, for node ${node}`,
      apply: ({ networks }) => networks.addRoute(id, route),
    });
  }
  return { changes, ledger: { topics: ['route'], entries }, problems };
}
