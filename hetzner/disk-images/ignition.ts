import { type Static, Type } from 'typebox';
import type { File } from '../failover-unit.ts';
import { checked } from '../validation.ts';
import type { Ethernet, Network, VlanLink } from './network.ts';
import type { FirstBoot, Seed } from './seed.ts';

// Flatcar reads only one Ignition config from its OEM partition, so our settings are merged into the bootstrap data, in
// the Ignition version that it uses.

const some = <T extends Type.TSchema>(item: T): Type.TOptional<Type.TArray<T>> => Type.Optional(Type.Array(item));
const node = Type.Object({ path: Type.String() });
const ignitionConfig = Type.Object({
  ignition: Type.Object({
    version: Type.String({ pattern: '^[23][.]' }),
    config: Type.Optional(
      Type.Object({ replace: Type.Optional(Type.Object({ source: Type.Optional(Type.Unknown()) })) }),
    ),
  }),
  storage: Type.Optional(Type.Object({ files: some(node), links: some(node) })),
  systemd: Type.Optional(Type.Object({ units: some(Type.Object({ name: Type.String() })) })),
  passwd: Type.Optional(
    Type.Object({ users: some(Type.Object({ name: Type.String(), sshAuthorizedKeys: some(Type.String()) })) }),
  ),
});
type IgnitionConfig = Static<typeof ignitionConfig>;

/** Its message says what is wrong and what to do, and quotes nothing of the config but a path. */
export class IgnitionUnusable extends Error {}

const HOST_NAME_PATH = '/etc/hostname';
/** In place of cloud-init's meta-data, for the bootstrap data's commands to read. */
const ADDRESSES_PATH = '/etc/capi-hetzner/addresses.env';
const NETWORK_PREFIX = '/etc/systemd/network/10-capi-hetzner-';
const DEFAULT_USER = 'core';

export function parseIgnition(text: string): IgnitionConfig {
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch {
    throw new IgnitionUnusable('is not JSON: if it is Butane, have it transpiled first');
  }
  const config = checked(
    ignitionConfig,
    data,
    (problem) => new IgnitionUnusable(`is not of version 2 or 3: ${problem}`),
  );
  if (config.ignition.config?.replace?.source) {
    throw new IgnitionUnusable(
      'sets ignition.config.replace, which would drop the network settings: use ignition.config.merge or append',
    );
  }
  const { files = [], links = [] } = config.storage ?? {};
  const taken = [...files, ...links].find(({ path }) => path === HOST_NAME_PATH || path.includes('capi-hetzner'));
  if (taken) throw new IgnitionUnusable(`writes ${taken.path}, which is for the operator to write: take it out`);
  return config;
}

export function ignitionSeed({ hostName, bootstrapData, network, authorizedKeys, metaData, setup }: FirstBoot): Seed {
  const config = parseIgnition(bootstrapData);
  const { storage, systemd, passwd } = config;
  const addresses = { PUBLIC_IPV4: metaData.public_ipv4, PRIVATE_IPV4: metaData.vswitch_ip ?? metaData.private_ipv4 };
  const files: File[] = [
    [HOST_NAME_PATH, '644', `${hostName}\n`],
    [ADDRESSES_PATH, '644', lines(Object.entries(addresses).map(([name, value = '']) => `${name}=${value}`))],
    ...networkdFiles(network),
    ...(setup?.files ?? []),
  ];
  const placement = config.ignition.version.startsWith('2.') ? { filesystem: 'root' } : { overwrite: true };
  const entries = files.map(([path, mode, text]) => ({
    ...placement,
    path,
    mode: Number.parseInt(mode, 8),
    contents: { source: `data:;base64,${Buffer.from(text).toString('base64')}` },
  }));
  const units = setup?.units.map((name) => ({ name, enabled: true })) ?? [];
  const whole = {
    ...config,
    storage: { ...storage, files: [...(storage?.files ?? []), ...entries] },
    systemd: { ...systemd, units: [...(systemd?.units ?? []), ...units] },
    passwd: { ...passwd, users: usersWith(config, authorizedKeys) },
  };
  return { 'config.ign': JSON.stringify(whole) };
}

/** Ignition refuses a user or a key that is listed twice. */
function usersWith({ passwd }: IgnitionConfig, keys: string[]): object[] {
  const users = passwd?.users ?? [];
  const user = users.find(({ name }) => name === DEFAULT_USER) ?? { name: DEFAULT_USER };
  const sshAuthorizedKeys = [...new Set([...(user.sshAuthorizedKeys ?? []), ...keys])];
  return [...users.filter((other) => other !== user), { ...user, sshAuthorizedKeys }];
}

function lines(list: string[]): string {
  return `${list.join('\n')}\n`;
}

function networkdFiles({ ethernets, vlans }: Network): File[] {
  const file = (name: string, content: string[]): File => [NETWORK_PREFIX + name, '644', lines(content)];
  const vlansOn = ({ name }: Ethernet): string[] =>
    vlans.flatMap((vlan) => (vlan.parent === name ? `VLAN=${vlan.name}` : []));
  return [
    // A VLAN has its parent's address too, but not as a permanent one.
    ...ethernets.map((link) =>
      file(`${link.name}.network`, ['[Match]', `PermanentMACAddress=${link.mac}`, ...addressing(link, vlansOn(link))]),
    ),
    ...vlans.flatMap((link) => [
      file(`${link.name}.netdev`, [
        '[NetDev]',
        `Name=${link.name}`,
        'Kind=vlan',
        `MTUBytes=${link.mtu}`,
        '[VLAN]',
        `Id=${link.id}`,
      ]),
      file(`${link.name}.network`, ['[Match]', `Name=${link.name}`, ...addressing(link)]),
    ]),
  ];
}

function addressing({ usesDhcp, addresses, routes, nameServers }: Ethernet | VlanLink, more: string[] = []): string[] {
  return [
    '[Network]',
    ...more,
    ...addresses.map((address) => `Address=${address}`),
    ...nameServers.map((address) => `DNS=${address}`),
    ...(usesDhcp ? ['DHCP=ipv4', '[DHCPv4]', 'UseMTU=yes'] : []),
    ...routes.flatMap(({ to, via }) => [
      '[Route]',
      `Destination=${to}`,
      ...(via ? [`Gateway=${via}`, 'GatewayOnLink=yes'] : ['Scope=link']),
    ]),
  ];
}
