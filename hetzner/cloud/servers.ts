import { type Static, Type } from 'typebox';
import { ignoring } from '../errors.ts';
import type { Term } from '../inventory.ts';
import { nullable } from '../validation.ts';
import { started } from './actions.ts';
import { offer, prices } from './catalogue.ts';
import { Collection, type Connection, type Labels, protection, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

const publicAddress = nullable(Type.Object({ ip: Type.String(), id: Type.Optional(Type.Integer()) }));
const attachment = Type.Object({
  network: Type.Optional(Type.Integer()),
  ip: Type.Optional(nullable(Type.String())),
  alias_ips: Type.Array(Type.String(), { default: [] }),
});
const server = Type.Object({
  ...resourceFields,
  status: Type.String(),
  created: Type.String(),
  /** `ipv6.ip` is a /64. Each `id` is that of a primary IP. */
  public_net: Type.Object({ ipv4: publicAddress, ipv6: publicAddress }),
  private_net: Type.Array(attachment),
  server_type: Type.Object({ name: Type.String(), locations: Type.Array(offer, { default: [] }), prices }),
  location: Type.Object({ name: Type.String() }),
  placement_group: Type.Optional(nullable(Type.Object({ id: Type.Integer() }))),
  backup_window: Type.Optional(nullable(Type.String())),
  rescue_enabled: Type.Boolean(),
  locked: Type.Boolean(),
  protection,
});
type Attachment = { network: number; ip: string; alias_ips: string[] };
export type Server = Omit<Static<typeof server>, 'private_net'> & { private_net: Attachment[] };

/** Drops network attachments that have no address yet and, to save memory, the server type's other locations. */
function tidy(entry: Static<typeof server>): Server {
  const { private_net, server_type, location } = entry;
  return {
    ...entry,
    private_net: private_net.filter((each): each is Attachment => Boolean(each.network && each.ip)),
    server_type: {
      ...server_type,
      locations: server_type.locations.filter(({ name }) => name === location.name),
      prices: server_type.prices.filter((price) => price.location === location.name),
    },
  };
}

export function inPlacementGroup(id: number | undefined): Term {
  return `group ${id}`;
}

export function inNetwork(id: number): Term {
  return `network ${id}`;
}

export function withIPv4(address: string | undefined): Term {
  return `ipv4 ${address}`;
}

function termsOf({ placement_group, public_net, private_net }: Server): Term[] {
  const addresses = [public_net.ipv4?.ip, ...private_net.flatMap(({ ip, alias_ips }) => [ip, ...alias_ips])];
  const networks = private_net.map(({ network }) => inNetwork(network));
  return [inPlacementGroup(placement_group?.id), ...networks, ...addresses.map(withIPv4)];
}

// Oldest first, so that a server created between two pages shifts no other.
const KIND = kindOf('server', server, { query: { sort: 'id:asc' }, tidy });

/** The refusals of a create after which another type or location may succeed. */
export const SOLD_OUT = ['resource_unavailable', 'placement_error'];

/** IDs are numbers: Hetzner looks text in `ssh_keys` up as a name. */
export interface ServerRequest {
  name: string;
  server_type: string;
  image: number;
  location: string;
  labels: Labels;
  ssh_keys: number[];
  /** `ipv4` is the ID of a primary IP. Without it, the server gets one that is deleted with it. */
  public_net: { enable_ipv4: boolean; enable_ipv6: boolean; ipv4?: number };
  networks?: number[];
  firewalls?: { firewall: number }[];
  placement_group?: number;
  user_data?: string;
  start_after_create?: boolean;
}

/** Boots are not waited for: one list shows the progress of fifty servers, which is cheaper than their actions. */
export class Servers extends Collection<Server> {
  constructor(connection: Connection) {
    super(connection, KIND, termsOf);
  }

  /** The server may yet vanish, or stay unfinished. Then the action says why. */
  async create(request: ServerRequest): Promise<{ server: Server; actionID?: number }> {
    const { entry, action } = await this.post(request);
    return { server: entry, actionID: action?.id };
  }

  /** Hetzner takes a server out of the project as it accepts the request. The action matters only if it has not. */
  override async delete(id: number): Promise<void> {
    const { session, actions } = this.connection;
    const reply = await session.request('DELETE', `/servers/${id}`, started).catch(ignoring('not_found'));
    if (reply && (await this.reread(id))) await actions.finish(reply);
    this.remove(id);
  }

  attachToNetwork(id: number, network: number): Promise<Server> {
    return this.act(id, 'attach_to_network', { network });
  }

  /** For the next boot alone. */
  enableRescue(id: number, sshKeys: number[]): Promise<Server> {
    return this.act(id, 'enable_rescue', { type: 'linux64', ssh_keys: sshKeys });
  }

  powerOn(id: number): Promise<Server> {
    return this.act(id, 'poweron');
  }

  /** Presses the power button. The operating system may ignore it. */
  async shutDown(id: number): Promise<void> {
    await this.start(id, 'shutdown');
  }

  /** Does not wait for the action, so any failure but a lost reply means that nothing has happened. */
  async startReboot(id: number, how: 'reboot' | 'reset'): Promise<void> {
    await this.start(id, how);
  }

  /** Asks the operating system to reboot. */
  reboot(id: number): Promise<Server> {
    return this.act(id, 'reboot');
  }
}
