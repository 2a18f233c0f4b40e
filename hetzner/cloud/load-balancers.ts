import { type Static, Type } from 'typebox';
import { nullable } from '../validation.ts';
import { Collection, type Connection, type Labels, protection, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

const healthCheck = Type.Object({
  protocol: Type.String(),
  port: Type.Integer(),
  interval: Type.Integer(),
  timeout: Type.Integer(),
  retries: Type.Integer(),
  http: Type.Optional(
    Type.Object({
      domain: nullable(Type.String()),
      path: Type.String(),
      response: Type.Optional(Type.String()),
      status_codes: Type.Optional(Type.Array(Type.String())),
      tls: Type.Optional(Type.Boolean()),
    }),
  ),
});
const service = Type.Object({
  protocol: Type.String(),
  listen_port: Type.Integer(),
  destination_port: Type.Integer(),
  proxyprotocol: Type.Boolean(),
  health_check: healthCheck,
  http: Type.Optional(
    Type.Object({
      cookie_name: Type.Optional(Type.String()),
      cookie_lifetime: Type.Optional(Type.Integer()),
      timeout_idle: Type.Optional(Type.Integer()),
      certificates: Type.Optional(Type.Array(Type.Integer())),
      redirect_http: Type.Optional(Type.Boolean()),
      sticky_sessions: Type.Optional(Type.Boolean()),
    }),
  ),
});
const target = Type.Object({
  type: Type.String(),
  server: Type.Optional(Type.Object({ id: Type.Integer() })),
  ip: Type.Optional(Type.Object({ ip: Type.String() })),
  label_selector: Type.Optional(Type.Object({ selector: Type.String() })),
  use_private_ip: Type.Optional(Type.Boolean()),
});
const publicAddress = Type.Object({ ip: nullable(Type.String()), dns_ptr: Type.Optional(nullable(Type.String())) });
const loadBalancer = Type.Object({
  ...resourceFields,
  created: Type.String(),
  public_net: Type.Object({ enabled: Type.Boolean(), ipv4: publicAddress, ipv6: publicAddress }),
  private_net: Type.Array(Type.Object({ network: Type.Integer(), ip: Type.String() })),
  location: Type.Object({ name: Type.String(), network_zone: Type.String() }),
  load_balancer_type: Type.Object({ name: Type.String(), max_services: Type.Integer(), max_targets: Type.Integer() }),
  algorithm: Type.Object({ type: Type.String() }),
  services: Type.Array(service),
  targets: Type.Array(target),
  protection,
});
export type HealthCheck = Static<typeof healthCheck>;
export type Service = Static<typeof service>;
export type Target = Static<typeof target>;
export type LoadBalancer = Static<typeof loadBalancer>;
const KIND = kindOf('load_balancer', loadBalancer);

export interface LoadBalancerRequest {
  name: string;
  labels: Labels;
  load_balancer_type: string;
  /** One of the two. */
  location?: string;
  network_zone?: string;
  algorithm?: { type: string };
  network?: number;
  public_interface?: boolean;
  services?: Service[];
  targets?: Target[];
}

export class LoadBalancers extends Collection<LoadBalancer> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  create(request: LoadBalancerRequest): Promise<LoadBalancer> {
    return this.postAndWait(request);
  }

  addService(id: number, service: Service): Promise<LoadBalancer> {
    return this.act(id, 'add_service', service);
  }

  /** `listen_port` says which. */
  updateService(id: number, service: Service): Promise<LoadBalancer> {
    return this.act(id, 'update_service', service);
  }

  deleteService(id: number, listenPort: number): Promise<LoadBalancer> {
    return this.act(id, 'delete_service', { listen_port: listenPort });
  }

  addTarget(id: number, target: Target): Promise<LoadBalancer> {
    return this.act(id, 'add_target', target);
  }

  removeTarget(id: number, { type, server, ip, label_selector }: Target): Promise<LoadBalancer> {
    return this.act(id, 'remove_target', { type, server, ip, label_selector });
  }

  attachToNetwork(id: number, network: number, ip?: string, ip_range?: string): Promise<LoadBalancer> {
    return this.act(id, 'attach_to_network', { network, ip, ip_range });
  }

  detachFromNetwork(id: number, network: number): Promise<LoadBalancer> {
    return this.act(id, 'detach_from_network', { network });
  }

  setPublicInterface(id: number, isEnabled: boolean): Promise<LoadBalancer> {
    return this.act(id, isEnabled ? 'enable_public_interface' : 'disable_public_interface');
  }

  changeReverseDns(id: number, ip: string, dns_ptr: string): Promise<LoadBalancer> {
    return this.act(id, 'change_dns_ptr', { ip, dns_ptr });
  }

  changeType(id: number, type: string): Promise<LoadBalancer> {
    return this.act(id, 'change_type', { load_balancer_type: type });
  }

  changeAlgorithm(id: number, type: string): Promise<LoadBalancer> {
    return this.act(id, 'change_algorithm', { type });
  }
}
