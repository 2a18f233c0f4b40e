import { type Static, type TArray, type TNull, type TOptional, type TSchema, type TUnion, Type } from 'typebox';
import { nullable } from '../validation.ts';

// Robot's replies. Only what we cannot do without is required, and the entries of a list are checked one by one.

const maybe = <T extends TSchema>(schema: T): TOptional<TUnion<[T, TNull]>> => Type.Optional(nullable(schema));
const maybeList = <T extends TSchema>(entry: T): TOptional<TUnion<[TArray<T>, TNull]>> => maybe(Type.Array(entry));
const text = Type.String();
/** Text under /server, and a number under /vswitch. */
const mask = Type.Union([Type.String({ pattern: '^\\d+$' }), Type.Integer()]);

export const anything = Type.Unknown();
export const list = Type.Array(anything);

export const failure = Type.Object({
  error: Type.Object({ code: text, message: maybe(text), missing: maybeList(anything), invalid: maybeList(anything) }),
});

export const serverReply = Type.Object({
  server: Type.Object({
    server_number: Type.Integer(),
    server_name: maybe(text),
    server_ip: nullable(text),
    server_ipv6_net: maybe(text),
    ip: maybeList(anything),
    subnet: maybeList(anything),
    product: maybe(text),
    dc: maybe(text),
    status: maybe(text),
    cancelled: maybe(Type.Boolean()),
    paid_until: maybe(text),
  }),
});
export const numberedServer = Type.Object({ server: Type.Object({ server_number: Type.Integer() }) });
/** A list that has entries must have at least one server, or else it is not the reply that we expect. */
export const serverList = Type.Union([
  Type.Array(anything, { maxItems: 0 }),
  Type.Array(anything, { contains: numberedServer }),
]);
export const subnet = Type.Object({ ip: text, mask });

export interface RobotServer {
  server_number: number;
  server_name: string;
  server_ip: string | null;
  server_ipv6_net?: string | null;
  ip: string[];
  subnet: Static<typeof subnet>[];
  product: string;
  dc: string;
  status: string;
  cancelled: boolean;
  paid_until?: string;
}

export const resetReply = Type.Object({
  reset: Type.Object({ type: Type.Union([Type.Array(text), text]), operating_status: maybe(text) }),
});

export const activationReply = Type.Object({ rescue: Type.Object({ active: Type.Boolean() }) });
export const lastRescueReply = Type.Object({
  rescue: Type.Object({ host_key: maybeList(anything), boot_time: maybe(text) }),
});

export const keyEntry = Type.Object({ key: Type.Object({ name: maybe(text), fingerprint: text }) });
export interface RobotKey {
  name: string;
  fingerprint: string;
}

export const failoverReply = Type.Object({
  failover: Type.Object({
    ip: text,
    netmask: maybe(text),
    server_ip: maybe(text),
    server_number: maybe(Type.Integer()),
    // Required, since a reply without it would make the address look free to take.
    active_server_ip: nullable(text),
  }),
});
export interface FailoverIP {
  ip: string;
  isSubnet: boolean;
  /** The server that it was ordered for. */
  owner: { number?: number; ip?: string };
  /** A server's main address. Undefined while it is unrouted. */
  routedTo?: string;
}

const rule = Type.Object({
  action: text,
  ip_version: maybe(text),
  protocol: maybe(text),
  src_ip: maybe(text),
  dst_ip: maybe(text),
  src_port: maybe(Type.Union([text, Type.Integer()])),
  dst_port: maybe(Type.Union([text, Type.Integer()])),
  tcp_flags: maybe(text),
});
export type FirewallRule = Static<typeof rule>;
export const firewallReply = Type.Object({
  firewall: Type.Object({
    status: text,
    whitelist_hos: maybe(Type.Boolean()),
    rules: maybe(Type.Object({ input: maybeList(rule), output: maybeList(rule) })),
  }),
});
export type Firewall = Static<typeof firewallReply>['firewall'];

export const named = Type.Object({ name: text });
export const identified = Type.Object({ id: Type.Integer() });
export const vSwitchSummary = Type.Object({
  id: Type.Integer(),
  name: maybe(text),
  vlan: Type.Integer(),
  cancelled: Type.Boolean(),
});
export type VSwitchSummary = Static<typeof vSwitchSummary>;

export const member = Type.Object({ server_number: Type.Integer(), status: Type.Optional(anything) });
export const vSwitchReply = Type.Object({
  ...vSwitchSummary.properties,
  // With no list at all, every member would look gone.
  server: nullable(list),
  subnet: maybeList(Type.Object({ gateway: maybe(text) })),
  cloud_network: maybeList(Type.Object({ ip: text, mask, gateway: maybe(text) })),
});

export interface VSwitch extends VSwitchSummary {
  /** A member whose entry cannot be read has no number. */
  server: { server_number?: number; status: string }[];
  subnet: { gateway?: string | null }[];
  cloud_network: { ip: string; mask: string | number; gateway?: string | null }[];
}
