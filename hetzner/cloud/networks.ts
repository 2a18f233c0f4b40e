import { type Static, Type } from 'typebox';
import { nullable } from '../validation.ts';
import { Collection, type Connection, type Labels, protection, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

export const MAX_SERVERS_PER_NETWORK = 100;

const subnet = Type.Object({
  type: Type.String(),
  ip_range: Type.Optional(Type.String()),
  network_zone: Type.String(),
  gateway: Type.String(),
  vswitch_id: Type.Optional(nullable(Type.Integer())),
});
const route = Type.Object({ destination: Type.String(), gateway: Type.String() });
const network = Type.Object({
  ...resourceFields,
  created: Type.Optional(Type.String()),
  ip_range: Type.String(),
  subnets: Type.Array(subnet),
  routes: Type.Array(route),
  servers: Type.Array(Type.Integer()),
  load_balancers: Type.Optional(Type.Array(Type.Integer())),
  expose_routes_to_vswitch: Type.Boolean(),
  protection,
});
export type Subnet = Static<typeof subnet> & { ip_range: string };
export type Route = Static<typeof route>;
export type Network = Omit<Static<typeof network>, 'subnets'> & { subnets: Subnet[] };
const KIND = kindOf('network', network, {
  tidy: (entry): Network => ({
    ...entry,
    subnets: entry.subnets.filter((each): each is Subnet => Boolean(each.ip_range)),
  }),
});

export interface SubnetRequest {
  type: 'cloud' | 'vswitch';
  ip_range: string;
  network_zone: string;
  vswitch_id?: number;
}

export class Networks extends Collection<Network> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  create(request: { name: string; labels: Labels; ip_range: string; subnets: SubnetRequest[] }): Promise<Network> {
    return this.postAndWait(request);
  }

  addSubnet(id: number, subnet: SubnetRequest): Promise<Network> {
    return this.act(id, 'add_subnet', subnet);
  }

  deleteSubnet(id: number, ipRange: string): Promise<Network> {
    return this.act(id, 'delete_subnet', { ip_range: ipRange });
  }

  addRoute(id: number, route: Route): Promise<Network> {
    return this.act(id, 'add_route', route);
  }

  deleteRoute(id: number, route: Route): Promise<Network> {
    return this.act(id, 'delete_route', route);
  }
}
