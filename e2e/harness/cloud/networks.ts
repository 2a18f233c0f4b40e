import type { Routes } from '../simulator.ts';
import { contains, hostOf, isPrivate, isRange, overlaps, prefixOf } from './addresses.ts';
import { LOCATIONS, type Location } from './catalogue.ts';
import type { AttachRequest, Project, Route, SimulatedNetwork, Subnet, SubnetRequest } from './model.ts';
import { bodyOf, type Labels, refuse, refuseInput } from './replies.ts';
import { Store } from './store.ts';

export interface NetworkRequest {
  name: string;
  ip_range: string;
  labels?: Labels;
  subnets?: SubnetRequest[];
  routes?: Route[];
  expose_routes_to_vswitch?: boolean;
}

const PUBLIC_GATEWAY = '172.31.1.1';
const MAX_ROUTES = 100;

export class Networks extends Store<SimulatedNetwork> {
  protected readonly singular = 'network';
  /** Hetzner does not promise it, so the operator must not count on it. */
  protected override readonly hasUniqueNames = false;
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  add(request: NetworkRequest): SimulatedNetwork {
    const { ip_range, expose_routes_to_vswitch = false } = request;
    if (!isRange(ip_range) || !isPrivate(ip_range) || prefixOf(ip_range) > 24) refuseInput('ip_range');
    const fields = { ip_range, expose_routes_to_vswitch, subnets: [], routes: [], protection: { delete: false } };
    const network: SimulatedNetwork = { ...this.identity(request), ...fields };
    for (const subnet of request.subnets ?? []) network.subnets.push(this.#validSubnet(network, subnet));
    for (const route of request.routes ?? []) network.routes.push(validRoute(network, route));
    this.#setSubnets(network, network.subnets);
    return this.keep(network);
  }

  /** Also the way to delete one behind the operator's back. */
  remove(network: SimulatedNetwork): void {
    this.all.delete(network.id);
    this.#setSubnets(network, []);
    for (const member of [...this.#cloud.servers.list, ...this.#cloud.loadBalancers.list]) {
      const index = member.private_net.findIndex((attachment) => attachment.network === network.id);
      if (index >= 0) member.private_net.splice(index, 1);
    }
  }

  freeAddress({ network: id, ip, ip_range }: AttachRequest, { network_zone }: Location): string {
    const network = this.find(id);
    const taken = new Set([hostOf(network.ip_range, 1), ...this.#addressesIn(network)]);
    const ranges = network.subnets
      .filter((subnet) => subnet.type !== 'vswitch' && subnet.network_zone === network_zone)
      .map((subnet) => subnet.ip_range)
      .filter((range) => range === (ip_range ?? range));
    if (ip) return !taken.has(ip) && ranges.some((range) => contains(range, ip)) ? ip : refuse(422, 'ip_not_available');
    for (const range of ranges) {
      for (let index = 1; index < 2 ** (32 - prefixOf(range)) - 1; index++) {
        if (!taken.has(hostOf(range, index))) return hostOf(range, index);
      }
    }
    refuse(422, 'no_subnet_available');
  }

  override describe(network: SimulatedNetwork): object {
    const attached = (members: { id: number; private_net: { network: number }[] }[]): number[] =>
      members.filter(({ private_net }) => private_net.some((each) => each.network === network.id)).map(({ id }) => id);
    const { servers, loadBalancers } = this.#cloud;
    return { ...network, servers: attached(servers.list), load_balancers: attached(loadBalancers.list) };
  }

  override get routes(): Routes {
    const run = (command: string, network: SimulatedNetwork, effect: () => unknown): object =>
      this.#cloud.actions.run(command, 'network', network, { all: effect });
    return {
      ...super.routes,
      'POST /networks': (request) => this.reply(201, this.add(bodyOf(request))),
      'DELETE /networks/{}': (_request, id) => {
        this.remove(this.deletable(id));
        return { status: 204 };
      },
      ...this.verbs({
        add_subnet: (network, request: SubnetRequest) => {
          const subnet = this.#validSubnet(network, request);
          return run('add_subnet', network, () => this.#setSubnets(network, [...network.subnets, subnet]));
        },
        delete_subnet: (network, { ip_range }: SubnetRequest) => {
          const rest = network.subnets.filter((subnet) => subnet.ip_range !== ip_range);
          if (rest.length === network.subnets.length) refuse(404, 'not_found', 'subnet not found');
          if (this.#addressesIn(network).some((ip) => contains(ip_range, ip))) {
            refuse(422, 'service_error', 'the subnet has attached resources');
          }
          return run('delete_subnet', network, () => this.#setSubnets(network, rest));
        },
        add_route: (network, request: Route) => {
          const route = validRoute(network, request);
          return run('add_route', network, () => network.routes.push(route));
        },
        delete_route: (network, { destination, gateway }: Route) => {
          const routes = network.routes.filter(
            (route) => route.destination !== destination || route.gateway !== gateway,
          );
          if (routes.length === network.routes.length) refuse(404, 'not_found', 'route not found');
          return run('delete_route', network, () => Object.assign(network, { routes }));
        },
      }),
    };
  }

  #addressesIn({ id }: SimulatedNetwork): string[] {
    const members = [...this.#cloud.servers.list, ...this.#cloud.loadBalancers.list];
    return members.flatMap(({ private_net }) => private_net.flatMap(({ network, ip }) => (network === id ? [ip] : [])));
  }

  #validSubnet(network: SimulatedNetwork, { type, ip_range, network_zone, vswitch_id }: SubnetRequest): Subnet {
    if (!isRange(ip_range) || prefixOf(ip_range) > 30 || !contains(network.ip_range, ip_range)) refuseInput('ip_range');
    if (usedRanges(network).some((range) => overlaps(range, ip_range))) refuseInput('ip_range', 'overlaps');
    const zones = (network.subnets.length > 0 ? network.subnets : LOCATIONS).map((each) => each.network_zone);
    if (!zones.includes(network_zone)) refuseInput('network_zone');
    if (type !== 'vswitch')
      return { type, ip_range, network_zone, vswitch_id: null, gateway: hostOf(network.ip_range, 1) };

    if (network_zone !== 'eu-central') refuseInput('network_zone');
    const vSwitch = this.#cloud.robot.vSwitches.all.get(vswitch_id ?? 0);
    if (!vSwitch || vSwitch.isCancelled) refuseInput('vswitch_id');
    if (vSwitch.cloudNetworks.length > 0) refuse(422, 'vswitch_id_already_used');
    return { type, ip_range, network_zone, vswitch_id, gateway: hostOf(ip_range, 1) };
  }

  /** Robot shows each coupling too. */
  #setSubnets(network: SimulatedNetwork, subnets: Subnet[]): void {
    network.subnets = subnets;
    for (const vSwitch of this.#cloud.robot.vSwitches.all.values()) {
      const coupled = subnets
        .filter(({ vswitch_id }) => vswitch_id === vSwitch.id)
        .map(({ ip_range, gateway }) => ({
          id: network.id,
          ip: hostOf(ip_range, 0),
          mask: prefixOf(ip_range),
          gateway,
        }));
      vSwitch.cloudNetworks = [...vSwitch.cloudNetworks.filter(({ id }) => id !== network.id), ...coupled];
    }
  }
}

function usedRanges({ subnets, routes }: SimulatedNetwork): string[] {
  const destinations = routes.map(({ destination }) => destination).filter((range) => range !== '0.0.0.0/0');
  return [...subnets.map(({ ip_range }) => ip_range), ...destinations, `${PUBLIC_GATEWAY}/32`];
}

function validRoute(network: SimulatedNetwork, { destination, gateway }: Route): Route {
  if (network.routes.some((route) => route.destination === destination)) refuseInput('destination', 'overlaps');
  if (destination !== '0.0.0.0/0') {
    if (!isRange(destination) || !isPrivate(destination)) refuseInput('destination');
    if (usedRanges(network).some((range) => overlaps(range, destination))) refuseInput('destination', 'overlaps');
  }
  const isBehindVSwitch = network.subnets.some(
    ({ type, ip_range }) => type === 'vswitch' && contains(ip_range, gateway),
  );
  const isReserved = [hostOf(network.ip_range, 1), PUBLIC_GATEWAY].includes(gateway);
  if (isBehindVSwitch || isReserved || !contains(network.ip_range, gateway)) refuseInput('gateway');
  if (network.routes.length >= MAX_ROUTES) refuse(403, 'resource_limit_exceeded', 'route limit reached');
  return { destination, gateway };
}
