import type { Routes } from '../simulator.ts';
import { contains, isPrivate, nextPublicAddresses } from './addresses.ts';
import { byIDOrName, LOAD_BALANCER_TYPES, LOCATIONS } from './catalogue.ts';
import type {
  AttachRequest,
  HealthCheck,
  Project,
  Service,
  SimulatedLoadBalancer,
  SimulatedServer,
  Target,
} from './model.ts';
import { bodyOf, type Labels, matchesSelector, refuse, refuseInput } from './replies.ts';
import { Store } from './store.ts';

type ServiceRequest = Partial<Omit<Service, 'health_check'>> & { health_check?: Partial<HealthCheck> };

export interface LoadBalancerRequest {
  name: string;
  labels?: Labels;
  load_balancer_type?: string | number;
  location?: string | number;
  network_zone?: string;
  algorithm?: { type: string };
  network?: number;
  public_interface?: boolean;
  services?: ServiceRequest[];
  targets?: Target[];
}

const HTTP_DEFAULTS = { cookie_name: 'HCLBSTICKY', cookie_lifetime: 300, timeout_idle: 50, sticky_sessions: false };
const isWithin = (value: number, least: number, most: number): boolean => value >= least && value <= most;
const keyOf = ({ server, ip, label_selector }: Target): unknown => server?.id ?? ip?.ip ?? label_selector?.selector;

function validService(request: ServiceRequest, before?: Service): Service {
  const { protocol = 'tcp', listen_port = 0, destination_port = 0, proxyprotocol = false } = { ...before, ...request };
  // An update keeps whatever it does not name.
  const http = { ...before?.http, ...request.http };
  if (!isWithin(listen_port, 1, 65_535) || !isWithin(destination_port, 1, 65_535)) refuseInput('listen_port');
  const defaults = { protocol: 'tcp', port: destination_port, interval: 15, timeout: 10, retries: 3 };
  const check = { ...defaults, ...before?.health_check, ...request.health_check };
  const isInRange = isWithin(check.interval, 3, 60) && isWithin(check.timeout, 1, 60) && isWithin(check.retries, 1, 5);
  if (!isInRange || check.timeout > check.interval || !['tcp', 'http'].includes(check.protocol))
    refuseInput('health_check');
  const probe = {
    domain: null,
    path: '/',
    response: '',
    status_codes: ['2??', '3??'],
    tls: false,
    ...before?.health_check.http,
    ...check.http,
  };
  const health_check = { ...check, http: check.protocol === 'http' ? probe : undefined };
  const web = protocol === 'tcp' ? undefined : { ...HTTP_DEFAULTS, certificates: [], redirect_http: false, ...http };
  if (protocol === 'https' && !web?.certificates.length) refuseInput('http.certificates');
  return { protocol, listen_port, destination_port, proxyprotocol, health_check, http: web };
}

/** A redirect to HTTPS listens on port 80. */
function hasPortClash(services: ServiceRequest[]): boolean {
  const ports = services.flatMap(({ protocol, listen_port, http }) =>
    protocol === 'https' && http?.redirect_http ? [listen_port, 80] : listen_port,
  );
  return new Set(ports).size < ports.length;
}

function newService({ services, load_balancer_type }: SimulatedLoadBalancer, request: ServiceRequest): Service {
  if (hasPortClash([...services, request])) refuse(412, 'source_port_already_used');
  if (services.length >= load_balancer_type.max_services) refuse(403, 'resource_limit_exceeded');
  return validService(request);
}

function serviceAt({ services }: SimulatedLoadBalancer, { listen_port }: ServiceRequest): Service {
  return (
    services.find((service) => service.listen_port === listen_port) ?? refuse(404, 'not_found', 'service not found')
  );
}

export class LoadBalancers extends Store<SimulatedLoadBalancer> {
  protected readonly singular = 'load_balancer';
  /** Reported of the live API; Hetzner's description still says 204. */
  deletesWithAction = false;
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  add(request: LoadBalancerRequest): SimulatedLoadBalancer {
    const { network, network_zone, public_interface: enabled = true } = request;
    const inZone = LOCATIONS.find((location) => location.network_zone === (network_zone ?? 'eu-central'));
    const location = (request.location ? byIDOrName(LOCATIONS, request.location) : inZone) ?? refuseInput('location');
    const { ipv4, ipv6Net } = nextPublicAddresses();
    const balancer: SimulatedLoadBalancer = {
      ...this.identity(request),
      load_balancer_type:
        byIDOrName(LOAD_BALANCER_TYPES, request.load_balancer_type ?? 'lb11') ?? refuseInput('load_balancer_type'),
      location,
      algorithm: request.algorithm ?? { type: 'round_robin' },
      public_net: { enabled, ipv4: { ip: ipv4, dns_ptr: null }, ipv6: { ip: `${ipv6Net}1`, dns_ptr: null } },
      private_net: network ? [{ network, ip: this.#cloud.networks.freeAddress({ network }, location) }] : [],
      services: [],
      targets: [],
      protection: { delete: false },
    };
    for (const service of request.services ?? []) balancer.services.push(newService(balancer, service));
    for (const target of request.targets ?? []) balancer.targets.push(this.#newTarget(balancer, target));
    return this.keep(balancer);
  }

  targeting({ id }: SimulatedServer): SimulatedLoadBalancer[] {
    return this.list.filter(({ targets }) => targets.some(({ server }) => server?.id === id));
  }

  forgetServer({ id }: SimulatedServer): void {
    for (const balancer of this.list) balancer.targets = balancer.targets.filter(({ server }) => server?.id !== id);
  }

  override describe(balancer: SimulatedLoadBalancer): object {
    const { servers } = this.#cloud;
    const health_status = balancer.services.map(({ listen_port }) => ({ listen_port, status: 'healthy' }));
    const serverTarget = ({ id, ipv4, private_net }: SimulatedServer, use_private_ip = false): object => {
      const ip = use_private_ip
        ? private_net.find(({ network }) => network === balancer.private_net[0]?.network)?.ip
        : ipv4;
      return { type: 'server', server: { id, ip: ip ?? '' }, use_private_ip, health_status };
    };
    const targets = balancer.targets.map((target) => {
      const { server, label_selector, use_private_ip } = target;
      if (server) return serverTarget(servers.find(server.id), use_private_ip);
      if (!label_selector) return { ...target, health_status };
      const matched = servers.list.filter(({ labels }) => matchesSelector(labels, label_selector.selector));
      return { ...target, targets: matched.map((each) => serverTarget(each, use_private_ip)) };
    });
    return { ...balancer, targets, outgoing_traffic: 0, ingoing_traffic: 0, included_traffic: 0 };
  }

  override get routes(): Routes {
    const { actions, networks } = this.#cloud;
    const run = (
      command: string,
      balancer: SimulatedLoadBalancer,
      changes: Partial<SimulatedLoadBalancer> = {},
    ): object =>
      actions.run(command, 'load_balancer', balancer, {
        all: () => {
          Object.assign(balancer, changes);
          // A server may have gone meanwhile.
          balancer.targets = balancer.targets.filter(({ server }) => !server || this.#cloud.servers.all.has(server.id));
        },
      });
    return {
      ...super.routes,
      'POST /load_balancers': (request) => {
        const balancer = this.add(bodyOf(request));
        const unassigned = { ip: null, dns_ptr: null };
        const public_net = { ...balancer.public_net, ipv4: unassigned, ipv6: unassigned };
        const load_balancer = { ...this.describe(balancer), public_net, private_net: [] };
        const action = actions.start('create_load_balancer', 'load_balancer', balancer, {
          nothing: () => this.all.delete(balancer.id),
          half: () => Object.assign(balancer, { private_net: [], services: [], targets: [] }),
        });
        return { status: 201, body: { load_balancer, action } };
      },
      'DELETE /load_balancers/{}': (_request, id) => {
        const balancer = this.deletable(id);
        const isStuck = actions.willFail('delete_load_balancer');
        const half = (): unknown => Object.assign(balancer, { services: [], targets: [] });
        const body = actions.run('delete_load_balancer', 'load_balancer', balancer, { half });
        if (!isStuck) this.all.delete(balancer.id);
        return this.deletesWithAction || isStuck ? { status: 201, body } : { status: 204 };
      },
      ...this.verbs({
        add_service: (balancer, request: ServiceRequest) =>
          run('add_service', balancer, { services: [...balancer.services, newService(balancer, request)] }),
        update_service: (balancer, request: ServiceRequest) => {
          const before = serviceAt(balancer, request);
          const services = balancer.services.map((each) => (each === before ? validService(request, before) : each));
          if (hasPortClash(services)) refuse(422, 'source_port_already_used');
          return run('update_service', balancer, { services });
        },
        delete_service: (balancer, request: ServiceRequest) => {
          const gone = serviceAt(balancer, request);
          return run('delete_service', balancer, { services: balancer.services.filter((each) => each !== gone) });
        },
        add_target: (balancer, request: Target) =>
          run('add_target', balancer, { targets: [...balancer.targets, this.#newTarget(balancer, request)] }),
        remove_target: (balancer, request: Target) => {
          const targets = balancer.targets.filter((target) => keyOf(target) !== keyOf(request));
          if (targets.length === balancer.targets.length) refuse(404, 'not_found', 'target not found');
          return run('remove_target', balancer, { targets });
        },
        attach_to_network: (balancer, request: AttachRequest) => {
          if (balancer.private_net.length > 0) refuse(422, 'load_balancer_already_attached');
          const ip = networks.freeAddress(request, balancer.location);
          return run('attach_to_network', balancer, { private_net: [{ network: request.network, ip }] });
        },
        detach_from_network: (balancer, { network }: AttachRequest) => {
          if (balancer.private_net[0]?.network !== network) refuse(422, 'load_balancer_not_attached_to_network');
          return run('detach_from_network', balancer, { private_net: [] });
        },
        enable_public_interface: (balancer) =>
          run('enable_public_interface', balancer, { public_net: { ...balancer.public_net, enabled: true } }),
        disable_public_interface: (balancer) => {
          if (balancer.private_net.length === 0) refuse(422, 'load_balancer_not_attached_to_network');
          const isPublic = ({ ip, use_private_ip }: Target): boolean => !(ip ? isPrivate(ip.ip) : use_private_ip);
          if (balancer.targets.some(isPublic)) refuse(422, 'targets_without_use_private_ip');
          return run('disable_public_interface', balancer, { public_net: { ...balancer.public_net, enabled: false } });
        },
        change_dns_ptr: (balancer, { ip, dns_ptr }: { ip: string; dns_ptr: string }) => {
          const family =
            (['ipv4', 'ipv6'] as const).find((each) => balancer.public_net[each].ip === ip) ?? refuseInput('ip');
          return run('change_dns_ptr', balancer, { public_net: { ...balancer.public_net, [family]: { ip, dns_ptr } } });
        },
        change_algorithm: (balancer, { type }: { type: string }) =>
          run('change_algorithm', balancer, { algorithm: { type } }),
        change_type: (balancer, request: LoadBalancerRequest) => {
          const load_balancer_type =
            byIDOrName(LOAD_BALANCER_TYPES, request.load_balancer_type) ?? refuseInput('load_balancer_type');
          return run('change_load_balancer_type', balancer, { load_balancer_type });
        },
      }),
    };
  }

  #newTarget(balancer: SimulatedLoadBalancer, target: Target): Target {
    const { type, server, ip, label_selector, use_private_ip = false } = target;
    if (balancer.targets.some((other) => keyOf(other) === keyOf(target))) refuse(422, 'target_already_defined');
    if (balancer.targets.length >= balancer.load_balancer_type.max_targets) refuse(403, 'resource_limit_exceeded');
    if (ip && use_private_ip) refuseInput('use_private_ip');
    const goesPrivate = ip ? isPrivate(ip.ip) : use_private_ip;
    const networkID = balancer.private_net[0]?.network;
    if (goesPrivate && !networkID) refuse(422, 'load_balancer_not_attached_to_network');
    if (!goesPrivate && !balancer.public_net.enabled) refuse(422, 'load_balancer_public_interface_disabled');

    if (ip) {
      if (goesPrivate) this.#checkVSwitchAddress(ip.ip, networkID);
      else if (!this.#isDedicated(ip.ip)) refuse(422, 'ip_not_owned');
      return { type, ip };
    }
    if (label_selector) return { type, label_selector, use_private_ip };
    const { id, ipv4, private_net } = this.#cloud.servers.find(server?.id);
    const isInNetwork = private_net.some(({ network }) => network === networkID);
    if (goesPrivate ? !isInNetwork : !ipv4)
      refuse(422, `resolve_cloud_${goesPrivate ? 'private' : 'public'}_targets_error`);
    return { type, server: { id }, use_private_ip };
  }

  #checkVSwitchAddress(ip: string, networkID?: number): void {
    const subnets = this.#cloud.networks.find(networkID).subnets.filter(({ type }) => type === 'vswitch');
    if (subnets.length === 0) refuse(422, 'network_has_no_vswitch_subnet');
    if (!subnets.some(({ ip_range }) => contains(ip_range, ip))) refuse(422, 'ip_not_in_vswitch_subnet');
  }

  #isDedicated(address: string): boolean {
    return [...this.#cloud.robot.servers.values()].some(({ ipv4, additionalIPs, ipv6Net, additionalSubnets }) => {
      const subnets = [`${ipv6Net}/64`, ...additionalSubnets.map(({ ip, mask }) => `${ip}/${mask}`)];
      return [ipv4, ...additionalIPs].includes(address) || subnets.some((subnet) => contains(subnet, address));
    });
  }
}
