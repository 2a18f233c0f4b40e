import type { RobotSimulator } from '../robot/robot.ts';
import type { Actions } from './actions.ts';
import type {
  Images,
  LOAD_BALANCER_TYPES,
  Location,
  ServerType,
  ServerTypes,
  SimulatedImage,
  SshKeys,
} from './catalogue.ts';
import type { Store, Stored } from './store.ts';

// The resources that refer to each other, in the shape of Hetzner's replies.

export interface SimulatedServer extends Stored {
  name: string;
  status: string;
  server_type: ServerType;
  location: Location;
  image: SimulatedImage;
  ipv4?: string;
  /** The network address of its /64. */
  ipv6Net?: string;
  private_net: { network: number; ip: string; alias_ips: string[]; mac_address: string }[];
  protection: { delete: boolean; rebuild: boolean };
  // The API does not show the rest.
  placementGroupID?: number;
  /** That of `ipv4`. */
  primaryIPID?: number;
  userData?: string;
  sshKeyIDs: number[];
  /** Rescue is armed for the next boot, with these keys. */
  rescueKeyIDs?: number[];
  /** Its operating system does not react to the power button. */
  ignoresShutdown?: boolean;
}

export interface SubnetRequest {
  type: string;
  ip_range: string;
  network_zone: string;
  vswitch_id?: number | null;
}

export type Subnet = SubnetRequest & { gateway: string };

export interface Route {
  destination: string;
  gateway: string;
}

export interface SimulatedNetwork extends Stored {
  ip_range: string;
  subnets: Subnet[];
  routes: Route[];
  expose_routes_to_vswitch: boolean;
  protection: { delete: boolean };
}

export interface AttachRequest {
  network: number;
  ip?: string;
  ip_range?: string;
  alias_ips?: string[];
}

export interface HealthCheck {
  protocol: string;
  port: number;
  interval: number;
  timeout: number;
  retries: number;
  http?: object;
}

export interface Service {
  protocol: string;
  listen_port: number;
  destination_port: number;
  proxyprotocol: boolean;
  health_check: HealthCheck;
  http?: { certificates?: number[]; redirect_http?: boolean };
}

export interface Target {
  type: string;
  server?: { id: number };
  ip?: { ip: string };
  label_selector?: { selector: string };
  use_private_ip?: boolean;
}

export interface SimulatedLoadBalancer extends Stored {
  load_balancer_type: (typeof LOAD_BALANCER_TYPES)[number];
  location: Location;
  algorithm: { type: string };
  public_net: { enabled: boolean } & Record<'ipv4' | 'ipv6', { ip: string; dns_ptr: string | null }>;
  private_net: { network: number; ip: string }[];
  services: Service[];
  targets: Target[];
  protection: { delete: boolean };
}

export interface Rule {
  direction: string;
  protocol: string;
  port?: string | null;
  source_ips?: string[];
  destination_ips?: string[];
  description?: string | null;
}

export interface Subject {
  type: string;
  server?: { id: number };
  label_selector?: { selector: string };
}

export interface SimulatedFirewall extends Stored {
  rules: Rule[];
  applied_to: Subject[];
}

export interface SimulatedPlacementGroup extends Stored {
  type: string;
}

export interface SimulatedVolume extends Stored {
  name: string;
  status: string;
  /** In GB. */
  size: number;
  location: Location;
  server: number | null;
  linux_device: string;
  format: string | null;
  protection: { delete: boolean };
}

export interface SimulatedPrimaryIP extends Stored {
  name: string;
  type: string;
  ip: string;
  location: Location;
  assignee_id: number | null;
  auto_delete: boolean;
  blocked: boolean;
  protection: { delete: boolean };
}

/** What one kind of resource needs from the others in its project. */
export interface Project {
  robot: RobotSimulator;
  actions: Actions;
  serverTypes: ServerTypes;
  images: Images;
  sshKeys: SshKeys;
  servers: Store<SimulatedServer>;
  networks: Store<SimulatedNetwork> & { freeAddress(request: AttachRequest, location: Location): string };
  loadBalancers: Store<SimulatedLoadBalancer> & {
    targeting(server: SimulatedServer): SimulatedLoadBalancer[];
    forgetServer(server: SimulatedServer): void;
  };
  firewalls: Store<SimulatedFirewall> & {
    on(server: SimulatedServer): SimulatedFirewall[];
    forgetServer(server: SimulatedServer): void;
  };
  volumes: Store<SimulatedVolume> & {
    on(server: SimulatedServer): SimulatedVolume[];
    forgetServer(server: SimulatedServer): void;
  };
  primaryIPs: Store<SimulatedPrimaryIP> & {
    add(request: { name: string; location: string; auto_delete: boolean }, ip: string): SimulatedPrimaryIP;
    freeFor(id: number, location: Location): SimulatedPrimaryIP;
    forgetServer(server: SimulatedServer): void;
  };
  placementGroups: Store<SimulatedPlacementGroup> & { membersOf(group: SimulatedPlacementGroup): number[] };
}
