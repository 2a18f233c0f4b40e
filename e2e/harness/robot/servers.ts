import { createHash } from 'node:crypto';
import type { Routes } from '../simulator.ts';
import { listIn, ok, refuse, refuseInput, required, robotTime } from './replies.ts';

export interface StoredKey {
  name: string;
  fingerprint: string;
  data: string;
}

/** A server as Robot knows it. */
export interface ListedServer {
  number: number;
  name: string;
  /** Null for a server that was ordered without IPv4. */
  ipv4: string | null;
  additionalIPs: string[];
  /** The network address of its /64. */
  ipv6Net: string;
  additionalSubnets: { ip: string; mask: string }[];
  isCancelled: boolean;
  product?: string;
  datacenter?: string;
  resetTypes: string[];
  /** Only the power button starts it. */
  isOff?: boolean;
  /** Robot confirms each reset, and nothing happens. */
  ignoresResets?: boolean;
  /** The active firewall on its switch port. It is reported, and filters nothing here. */
  firewall?: { input?: object[]; output?: object[]; admitsHetznerServices?: boolean };
  /** Rescue is armed for the next boot, with these keys. */
  armedWith?: StoredKey[];
  lastRescue?: { keys: StoredKey[]; bootTime: string; hostKeys: string[] };
  /** The machine behind the listing, if the test needs one. */
  onReset?: (type: string) => void;
}

export function addressesOf({ ipv4, ipv6Net, number }: ListedServer): object {
  return { server_ip: ipv4, server_ipv6_net: ipv6Net, server_number: number };
}

function describe(server: ListedServer): object {
  return {
    ...addressesOf(server),
    server_name: server.name,
    product: server.product ?? 'AX42',
    dc: server.datacenter ?? 'FSN1-DC7',
    traffic: 'unlimited',
    status: 'ready',
    cancelled: server.isCancelled,
    paid_until: '2030-01-31',
    ip: server.ipv4 ? [server.ipv4, ...server.additionalIPs] : null,
    subnet: [{ ip: server.ipv6Net, mask: '64' }, ...server.additionalSubnets],
  };
}

function describeKey({ name, fingerprint, data }: StoredKey): { key: object } {
  return { key: { name, fingerprint, type: 'ED25519', size: 256, data, created_at: robotTime() } };
}

function describeRescue(server: ListedServer, fields: object): { rescue: object } {
  const inactive = { os: ['linux', 'vkvm'], arch: [64], active: false, password: null, boot_time: null };
  return { rescue: { ...addressesOf(server), ...inactive, authorized_key: [], host_key: [], ...fields } };
}

export const RESCUE_PASSWORD = 'sandbox-rescue-password';

function describeActivation(server: ListedServer): object {
  const authorized_key = server.armedWith?.map(describeKey);
  const armed = { os: 'linux', arch: 64, active: true, password: RESCUE_PASSWORD, authorized_key };
  return describeRescue(server, authorized_key ? armed : {});
}

function describeReset(server: ListedServer, type: string | string[]): object {
  if (server.resetTypes.length === 0) refuse(404, 'RESET_NOT_AVAILABLE');
  const power = server.isOff ? 'shut off' : 'running';
  const operating_status = server.resetTypes.includes('power') ? power : 'not supported';
  return { reset: { ...addressesOf(server), type, operating_status } };
}

function reset(server: ListedServer, type: string): void {
  if (type === 'power') server.isOff = !server.isOff;
  else if (server.isOff) return;
  server.onReset?.(type);
}

function describeFirewall({ ipv4, number, firewall }: ListedServer): object {
  const blank = { ip_version: null, src_ip: null, dst_ip: null, src_port: null, dst_port: null, protocol: null };
  const filled = (rules?: object[]): object[] | undefined =>
    rules?.map((rule) => ({ name: null, ...blank, tcp_flags: null, action: 'accept', ...rule }));
  return {
    firewall: {
      server_ip: ipv4,
      server_number: number,
      status: firewall ? 'active' : 'disabled',
      filter_ipv6: false,
      whitelist_hos: firewall?.admitsHetznerServices ?? true,
      port: 'main',
      rules: { input: filled(firewall?.input), output: filled(firewall?.output) },
    },
  };
}

export function serverRoutes(servers: Map<number, ListedServer>, keys: Map<string, StoredKey>): Routes {
  const find = (number: string): ListedServer => servers.get(Number(number)) ?? refuse(404, 'SERVER_NOT_FOUND');
  const details = (server: ListedServer): object => ({ server: { ...describe(server), reset: true, rescue: true } });
  return {
    'GET /server': () => {
      if (servers.size === 0) refuse(404, 'SERVER_NOT_FOUND');
      return ok([...servers.values()].map((server) => ({ server: describe(server) })));
    },
    'GET /server/{}': (_request, number) => ok(details(find(number))),
    'POST /server/{}': (request, number) => {
      find(number).name = required(request, 'server_name');
      return ok(details(find(number)));
    },
    'GET /reset/{}': (_request, number) => ok(describeReset(find(number), find(number).resetTypes)),
    'POST /reset/{}': (request, number) => {
      const [server, type] = [find(number), required(request, 'type')];
      if (!server.resetTypes.includes(type)) refuseInput('type');
      if (!server.ignoresResets) reset(server, type);
      return ok(describeReset(server, type));
    },
    'GET /firewall/{}': (_request, number) => ok(describeFirewall(find(number))),
    'GET /boot/{}/rescue': (_request, number) => ok(describeActivation(find(number))),
    'POST /boot/{}/rescue': (request, number) => {
      const server = find(number);
      if (server.armedWith) refuse(409, 'BOOT_ALREADY_ENABLED');
      if (required(request, 'os') !== 'linux') refuseInput('os');
      const fingerprints = listIn(request, 'authorized_key');
      server.armedWith = fingerprints.map((fingerprint) => keys.get(fingerprint) ?? refuseInput('authorized_key'));
      return ok(describeActivation(server));
    },
    'DELETE /boot/{}/rescue': (_request, number) => {
      find(number).armedWith = undefined;
      return ok(describeActivation(find(number)));
    },
    'GET /boot/{}/rescue/last': (_request, number) => {
      const last = find(number).lastRescue ?? refuse(404, 'NOT_FOUND');
      const host_key = last.hostKeys.map((fingerprint) => ({ key: { fingerprint, type: 'ED25519', size: 256 } }));
      const authorized_key = last.keys.map(describeKey);
      return ok(
        describeRescue(find(number), { os: 'linux', arch: 64, authorized_key, host_key, boot_time: last.bootTime }),
      );
    },
    'GET /key': () => (keys.size > 0 ? ok([...keys.values()].map(describeKey)) : refuse(404, 'NOT_FOUND')),
    'POST /key': (request) => {
      const key = storedKey(required(request, 'name'), required(request, 'data'));
      if (keys.has(key.fingerprint)) refuse(409, 'KEY_ALREADY_EXISTS');
      keys.set(key.fingerprint, key);
      return { status: 201, body: describeKey(key) };
    },
  };
}

export function storedKey(name: string, data: string): StoredKey {
  const blob = /^(?:ssh|ecdsa)-\S+ (\S+)/.exec(data)?.[1] ?? refuseInput('data');
  const digest = createHash('md5').update(Buffer.from(blob, 'base64')).digest('hex');
  return { name, data, fingerprint: digest.match(/../g)?.join(':') ?? '' };
}
