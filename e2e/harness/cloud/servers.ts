import type { Routes } from '../simulator.ts';
import type { SimulatedAction } from './actions.ts';
import { nextPublicAddresses } from './addresses.ts';
import { byIDOrName, LOCATIONS } from './catalogue.ts';
import type { AttachRequest, Project, SimulatedServer } from './model.ts';
import { NatGatewayStandIns } from './nat-gateways.ts';
import { bodyOf, type Labels, refuse, refuseInput } from './replies.ts';
import { nextID, Store } from './store.ts';

export interface ServerRequest {
  name: string;
  server_type?: string | number;
  image?: string | number;
  location?: string | number;
  labels?: Labels;
  ssh_keys?: (string | number)[];
  networks?: number[];
  firewalls?: { firewall: number }[];
  placement_group?: number;
  public_net?: { enable_ipv4?: boolean; enable_ipv6?: boolean; ipv4?: number | null };
  user_data?: string;
  start_after_create?: boolean;
}

const HOST_NAME = /^(?=.{1,63}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/i;
const MAX_USER_DATA_BYTES = 32 * 1024;
const MAX_PER_GROUP = 10;
const MAX_NETWORKS = 3;
const MAX_SERVERS_PER_NETWORK = 100;
export const ROOT_PASSWORD = 'sandbox-root-password';

/** Hetzner starts no server that has none. */
function hasInterface({ ipv4, ipv6Net, private_net }: SimulatedServer): boolean {
  return Boolean(ipv4 ?? ipv6Net ?? private_net[0]);
}

export class Servers extends Store<SimulatedServer> {
  protected readonly singular = 'server';
  /** From the create request until the status is `running`. */
  bootMs = 300;
  /** The project's limit. */
  quota = Number.POSITIVE_INFINITY;
  /** The machine behind a listing, if a test needs one. `rescueKeys` are the public keys of a boot into rescue. */
  onBoot?: (server: SimulatedServer, rescueKeys?: string[]) => void;
  onPowerOff?: (server: SimulatedServer) => void;
  readonly natGateways = new NatGatewayStandIns();
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  /** A server that is already running. */
  add(request: ServerRequest): SimulatedServer {
    return Object.assign(this.#create({ server_type: 'cx23', image: 'ubuntu-24.04', ...request }), {
      status: 'running',
    });
  }

  /** Also the way to delete one behind the operator's back. */
  remove(server: SimulatedServer): void {
    this.#unlist(server);
    this.#cloud.primaryIPs.forgetServer(server);
  }

  #unlist(server: SimulatedServer): void {
    this.all.delete(server.id);
    this.#cloud.loadBalancers.forgetServer(server);
    this.#cloud.firewalls.forgetServer(server);
    this.#powerOff(server);
    this.#cloud.volumes.forgetServer(server);
  }

  override describe(server: SimulatedServer): object {
    const { actions, firewalls, loadBalancers, placementGroups, volumes } = this.#cloud;
    const { id, name, status, created, labels, server_type, location, image, private_net, protection } = server;
    const group = placementGroups.all.get(server.placementGroupID ?? 0);
    const public_net = {
      ipv4: server.ipv4
        ? { id: server.primaryIPID, ip: server.ipv4, blocked: false, dns_ptr: `${name}.example.com` }
        : null,
      ipv6: server.ipv6Net ? { id, ip: `${server.ipv6Net}/64`, blocked: false, dns_ptr: [] } : null,
      floating_ips: [],
      firewalls: firewalls.on(server).map((firewall) => ({ id: firewall.id, status: 'applied' })),
    };
    return {
      id,
      name,
      status,
      created,
      labels,
      server_type,
      location,
      image,
      public_net,
      private_net,
      protection,
      iso: null,
      backup_window: null,
      volumes: volumes.on(server).map((volume) => volume.id),
      primary_disk_size: server_type.disk,
      outgoing_traffic: Date.now() - Date.parse(created),
      ingoing_traffic: 0,
      included_traffic: 0,
      rescue_enabled: server.rescueKeyIDs !== undefined,
      locked: actions.isBusy(server),
      load_balancers: loadBalancers.targeting(server).map((balancer) => balancer.id),
      placement_group: group ? placementGroups.describe(group) : null,
    };
  }

  protected override isListed({ status }: SimulatedServer, query: URLSearchParams): boolean {
    return !query.has('status') || query.has('status', status);
  }

  override get routes(): Routes {
    const { actions, sshKeys } = this.#cloud;
    const run = (command: string, server: SimulatedServer, all?: () => unknown, half?: () => unknown): object =>
      actions.run(command, 'server', server, { all, half });
    return {
      ...super.routes,
      'POST /servers': (request) => {
        const body = bodyOf<ServerRequest>(request);
        const server = this.#create(body);
        const [action, ...next_actions] = this.#build(server, body.start_after_create !== false);
        return this.reply(201, server, {
          action,
          next_actions,
          root_password: body.ssh_keys?.length ? null : ROOT_PASSWORD,
        });
      },
      'DELETE /servers/{}': (_request, id) => {
        const server = this.deletable(id);
        const isStuck = actions.willFail('delete_server');
        // Its address stays assigned until the action ends.
        const free = (): void => this.#cloud.primaryIPs.forgetServer(server);
        const body = run('delete_server', server, free, () => this.#powerOff(server));
        if (!isStuck) this.#unlist(server);
        return { status: 200, body };
      },
      ...this.verbs({
        poweron: (server) => {
          if (!hasInterface(server)) refuse(422, 'service_error', 'server has no network interface');
          return run('start_server', server, () => server.status === 'running' || this.#boot(server));
        },
        poweroff: (server) => run('stop_server', server, () => this.#powerOff(server)),
        shutdown: (server) => run('shutdown_server', server, () => server.ignoresShutdown || this.#powerOff(server)),
        reboot: (server) =>
          run(
            'reboot_server',
            server,
            () => server.status === 'running' && this.#boot(server),
            () => this.#powerOff(server),
          ),
        reset: (server) =>
          run(
            'reset_server',
            server,
            () => this.#boot(server),
            () => this.#powerOff(server),
          ),
        enable_rescue: (server, { ssh_keys = [] }: { ssh_keys?: number[] }) => {
          const rescueKeyIDs = ssh_keys.map((id) => sshKeys.find(id).id);
          return {
            ...run('enable_rescue', server, () => Object.assign(server, { rescueKeyIDs })),
            root_password: ROOT_PASSWORD,
          };
        },
        attach_to_network: (server, request: AttachRequest) => {
          actions.refuseIfBusy('server', server);
          this.#attach(server, request);
          return { action: this.#joinNetwork(server, request.network) };
        },
        detach_from_network: (server, { network }: AttachRequest) =>
          run('detach_from_network', server, () => {
            server.private_net = server.private_net.filter((attachment) => attachment.network !== network);
          }),
      }),
    };
  }

  /** The actions of a create. If the first fails, the server vanishes, or stays off and outside its networks. */
  #build(server: SimulatedServer, isStarted: boolean): SimulatedAction[] {
    const { actions } = this.#cloud;
    const endings = {
      all: () => Object.assign(server, { status: isStarted ? 'starting' : 'off' }),
      half: () => Object.assign(server, { status: 'off' }),
      nothing: () => this.remove(server),
    };
    const after = actions.start('create_server', 'server', server, endings, { ms: this.bootMs / 2 });
    const timing = { ms: this.bootMs, after };
    const joins = server.private_net.map(({ network }) => this.#joinNetwork(server, network, timing));
    const stayOff = (): unknown => Object.assign(server, { status: 'off' });
    const boot = { all: () => (hasInterface(server) ? this.#boot(server) : stayOff()), nothing: stayOff };
    return [after, ...(isStarted ? [actions.start('start_server', 'server', server, boot, timing)] : []), ...joins];
  }

  #joinNetwork(server: SimulatedServer, id: number, timing?: { ms: number; after: SimulatedAction }): SimulatedAction {
    const nothing = (): void => {
      server.private_net = server.private_net.filter(({ network }) => network !== id);
    };
    return this.#cloud.actions.start('attach_to_network', 'server', server, { nothing }, timing);
  }

  #create(request: ServerRequest): SimulatedServer {
    const { serverTypes, images, sshKeys, placementGroups, firewalls, primaryIPs } = this.#cloud;
    if (!HOST_NAME.test(request.name ?? '')) refuseInput('name');
    if (Buffer.byteLength(request.user_data ?? '') > MAX_USER_DATA_BYTES) refuseInput('user_data');
    const server_type = byIDOrName(serverTypes.list, request.server_type) ?? refuseInput('server_type');
    const location = byIDOrName(LOCATIONS, request.location ?? 'fsn1') ?? refuseInput('location');
    const fitting = images.list.filter(({ architecture }) => architecture === server_type.architecture);
    const image = byIDOrName(fitting, request.image) ?? refuseInput('image');
    if (image.status !== 'available' || image.disk_size > server_type.disk) refuseInput('image');
    // Unlike elsewhere, text is always a name, even if it is all digits.
    const sshKeyIDs = (request.ssh_keys ?? []).map(
      (key) => ((typeof key === 'number' ? sshKeys.all.get(key) : sshKeys.named(key)) ?? refuseInput('ssh_keys')).id,
    );
    const { enable_ipv4 = true, enable_ipv6 = true } = request.public_net ?? {};
    const isReachable = enable_ipv4 || enable_ipv6 || request.networks?.length;
    if (!isReachable && request.start_after_create !== false) refuseInput('public_net');
    const group = request.placement_group ? placementGroups.find(request.placement_group) : undefined;
    const applied = (request.firewalls ?? []).map(({ firewall }) => firewalls.find(firewall));
    const identity = this.identity(request);
    const given = request.public_net?.ipv4 ? primaryIPs.freeFor(request.public_net.ipv4, location) : undefined;

    if (this.all.size >= this.quota) refuse(403, 'resource_limit_exceeded', 'server limit reached');
    const stock = byIDOrName(server_type.locations, location.name) ?? refuseInput('location');
    if (stock.deprecation && Date.parse(stock.deprecation.unavailable_after) < Date.now()) refuseInput('server_type');
    if (!stock.available) refuse(412, 'resource_unavailable', 'server type is unavailable in this location');
    if (group && placementGroups.membersOf(group).length >= MAX_PER_GROUP) {
      refuse(422, 'service_error', 'placement group contains already 10 servers');
    }
    const { ipv4, ipv6Net } = nextPublicAddresses();
    const server: SimulatedServer = {
      ...identity,
      status: 'initializing',
      server_type,
      location,
      image,
      sshKeyIDs,
      private_net: [],
      ipv4: enable_ipv4 ? (given?.ip ?? ipv4) : undefined,
      ipv6Net: enable_ipv6 ? ipv6Net : undefined,
      protection: { delete: false, rebuild: false },
      placementGroupID: group?.id,
      userData: request.user_data,
    };
    for (const network of request.networks ?? []) this.#attach(server, { network });
    for (const firewall of applied) firewall.applied_to.push({ type: 'server', server: { id: server.id } });
    if (server.ipv4) {
      const own = { name: `primary_ip-${server.id}`, location: location.name, auto_delete: true };
      server.primaryIPID = Object.assign(given ?? primaryIPs.add(own, server.ipv4), { assignee_id: server.id }).id;
    }
    return this.keep(server);
  }

  #attach(server: SimulatedServer, request: AttachRequest): void {
    if (server.private_net.some(({ network }) => network === request.network)) refuse(422, 'server_already_attached');
    if (server.private_net.length >= MAX_NETWORKS) refuse(403, 'resource_limit_exceeded');
    const members = this.list.filter(({ private_net }) =>
      private_net.some(({ network }) => network === request.network),
    );
    if (members.length >= MAX_SERVERS_PER_NETWORK) refuse(403, 'resource_limit_exceeded');
    const ip = this.#cloud.networks.freeAddress(request, server.location);
    const mac_address = `86:00:${nextID().toString(16).slice(-8).match(/../g)?.join(':')}`;
    server.private_net.push({ network: request.network, ip, alias_ips: request.alias_ips ?? [], mac_address });
  }

  #boot(server: SimulatedServer): void {
    if (!this.all.has(server.id)) return;
    const rescueKeys = server.rescueKeyIDs?.flatMap((id) => this.#cloud.sshKeys.all.get(id)?.public_key ?? []);
    Object.assign(server, { status: 'running', rescueKeyIDs: undefined });
    this.natGateways.onBoot(server);
    this.onBoot?.(server, rescueKeys);
  }

  #powerOff(server: SimulatedServer): void {
    server.status = 'off';
    this.natGateways.hang(server);
    this.onPowerOff?.(server);
  }
}
