import { Ajv } from 'ajv';
import { type TProperties, type TSchema, Type } from 'typebox';
import type { Reply, Request } from '../simulator.ts';
import { failure } from './replies.ts';

// The JSON type of each field of a request. A name has one type throughout the API, with few exceptions.

const [text, integer, flag] = [Type.String(), Type.Integer(), Type.Boolean()];
const idOrName = Type.Union([integer, text]);
const texts = Type.Array(text);

/** Any field may be left out, or be null as Hetzner's own client sends it. */
function fields(properties: TProperties): TSchema {
  const entries = Object.entries(properties).map(([name, type]) => [name, Type.Union([type, Type.Null()])]);
  return Type.Partial(Type.Object(Object.fromEntries(entries)));
}

const probe = fields({ domain: text, path: text, response: text, status_codes: texts, tls: flag });
const service = {
  protocol: text,
  listen_port: integer,
  destination_port: integer,
  proxyprotocol: flag,
  health_check: fields({
    protocol: text,
    port: integer,
    interval: integer,
    timeout: integer,
    retries: integer,
    http: probe,
  }),
  http: fields({
    cookie_name: text,
    cookie_lifetime: integer,
    timeout_idle: integer,
    certificates: Type.Array(integer),
    redirect_http: flag,
    sticky_sessions: flag,
  }),
};
const subject = { type: text, server: fields({ id: integer }), label_selector: fields({ selector: text }) };
const target = { ...subject, ip: fields({ ip: text }), use_private_ip: flag };
const subnet = { type: text, ip_range: text, network_zone: text, vswitch_id: integer };
const route = { destination: text, gateway: text };
const rule = fields({
  direction: text,
  protocol: text,
  port: text,
  description: text,
  source_ips: texts,
  destination_ips: texts,
});

const ANY_BODY = fields({
  ...service,
  ...subnet,
  ...route,
  ...target,
  name: text,
  domain_names: texts,
  labels: Type.Record(text, text),
  server_type: idOrName,
  load_balancer_type: idOrName,
  image: idOrName,
  location: idOrName,
  ssh_keys: Type.Array(idOrName),
  user_data: text,
  start_after_create: flag,
  public_net: fields({ enable_ipv4: flag, enable_ipv6: flag, ipv4: integer }),
  auto_delete: flag,
  placement_group: integer,
  network: integer,
  networks: Type.Array(integer),
  firewalls: Type.Array(fields({ firewall: integer })),
  subnets: Type.Array(fields(subnet)),
  routes: Type.Array(fields(route)),
  algorithm: fields({ type: text }),
  public_interface: flag,
  services: Type.Array(fields(service)),
  targets: Type.Array(fields(target)),
  rules: Type.Array(rule),
  apply_to: Type.Array(fields(subject)),
  remove_from: Type.Array(fields(subject)),
});
const OF_VERB: Record<string, TSchema> = {
  attach_to_network: fields({ network: integer, ip: text, ip_range: text, alias_ips: texts }),
  volumes: fields({
    name: text,
    labels: Type.Record(text, text),
    size: integer,
    location: idOrName,
    server: integer,
    format: text,
    automount: flag,
  }),
  attach: fields({ server: integer, automount: flag }),
  resize: fields({ size: Type.Number() }),
  change_protection: fields({ delete: flag }),
  change_dns_ptr: fields({ ip: text, dns_ptr: text }),
  enable_rescue: fields({ type: text, ssh_keys: Type.Array(integer) }),
};

const ajv = new Ajv({ strict: false });

/** The refusal of a body that is no JSON, or has a field of the wrong type. */
export function illTyped({ path, body }: Request): Reply | undefined {
  const validate = ajv.compile(OF_VERB[path.split('/').at(-1) ?? ''] ?? ANY_BODY);
  try {
    if (validate(JSON.parse(body || '{}'))) return undefined;
  } catch {
    return failure(400, 'json_error');
  }
  const [error] = validate.errors ?? [];
  const [name, message] = [error?.instancePath.split('/')[1], error?.message];
  return failure(422, 'invalid_input', `invalid input in field '${name}'`, { fields: [{ name, messages: [message] }] });
}
