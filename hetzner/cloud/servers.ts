import { type Static, Type } from 'typebox';
import { ignoring } from '../errors.ts';
import { nullable } from '../validation.ts';
import { started } from './actions.ts';
import { Collection, type Connection, kindOf, type Labels, protection, resourceFields } from './collection.ts';

const publicAddress = nullable(Type.Object({ ip: Type.String() }));
const server = Type.Object({
  ...resourceFields,
  status: Type.String(),
  created: Type.String(),
  /** `ipv6.ip` is a /64. */
  public_net: Type.Object({ ipv4: publicAddress, ipv6: publicAddress }),
  private_net: Type.Array(
    Type.Object({ network: Type.Integer(), ip: Type.String(), alias_ips: Type.Array(Type.String()) }),
  ),
  server_type: Type.Object({ name: Type.String() }),
  location: Type.Object({ name: Type.String() }),
  placement_group: Type.Optional(nullable(Type.Object({ id: Type.Integer() }))),
  rescue_enabled: Type.Boolean(),
  locked: Type.Boolean(),
  protection,
});
export type Server = Static<typeof server>;
// Oldest first, so that a server created between two pages shifts no other.
const KIND = kindOf('server', server, { sort: 'id:asc' });

export interface ServerRequest {
  name: string;
  server_type: string;
  image: string;
  location: string;
  labels: Labels;
  ssh_keys: string[];
  public_net: { enable_ipv4: boolean; enable_ipv6: boolean };
  networks?: number[];
  firewalls?: { firewall: number }[];
  placement_group?: number;
  user_data?: string;
  start_after_create?: boolean;
}

/** Boots are not waited for: one list shows the progress of fifty servers, which is cheaper than their actions. */
export class Servers extends Collection<Server> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  async create(request: ServerRequest): Promise<Server> {
    return (await this.post(request)).entry;
  }

  /** Hetzner takes a server out of the project as it accepts the request, so the action is not waited for. */
  override async delete(id: number): Promise<void> {
    await this.connection.session.request('DELETE', `/servers/${id}`, started).catch(ignoring('not_found'));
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
