import { spawnSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import { failoverSetup } from '../failover-unit.ts';
import { ignitionSeed, parseIgnition } from './ignition.ts';
import { cloudNetwork, dedicatedNetwork } from './network.ts';
import { cloudInitSeed, talosSeed } from './nocloud.ts';

const uplink = { name: 'eth1', mac: '10:20:30:40:50:59' };
const RESCUE = {
  nics: [
    { name: 'eth0', mac: '10:20:30:40:50:58' },
    { ...uplink, ip: '2001:db8::2/64' },
    { ...uplink, ip: '203.0.113.10/26' },
  ],
  route: { gateway: '203.0.113.1', name: 'eth1' },
};
const routes = [{ to: '10.0.17.0/24' }, { to: '10.0.0.0/16', via: '10.0.17.1' }];
const FIRST_BOOT = {
  hostName: 'bm-a',
  bootstrapData: '',
  network: dedicatedNetwork(RESCUE, { vlanID: 4000, address: '10.0.16.2/24', mtu: 1400, routes }),
  authorizedKeys: ['ssh-ed25519 AAAA'],
  metaData: { 'local-hostname': 'bm-a' },
  setup: failoverSetup({ address: '203.0.113.200', port: 6443, isFirst: true }),
};
const networkIn = (seed) => JSON.parse(seed['network-config']);

test('only the uplink is set up, as a /32 with an on-link gateway', () => {
  expect(networkIn(cloudInitSeed(FIRST_BOOT)).ethernets).toEqual({
    eth1: {
      match: { macaddress: uplink.mac },
      dhcp4: false,
      addresses: ['203.0.113.10/32', '2001:db8::2/64'],
      routes: [
        { to: '0.0.0.0/0', via: '203.0.113.1', 'on-link': true },
        { to: '::/0', via: 'fe80::1' },
      ],
      nameservers: { addresses: expect.arrayContaining(['185.12.64.1']) },
    },
  });
  expect(() => dedicatedNetwork({ nics: RESCUE.nics })).toThrow('no IPv4 default route');
});

test("a cloud server's every card asks for a lease", () => {
  expect(cloudNetwork(RESCUE).ethernets).toMatchObject([
    { name: 'eth0', usesDhcp: true, addresses: [] },
    { name: 'eth1', usesDhcp: true, addresses: ['2001:db8::2/64'] },
  ]);
});

test('a route with no gateway is written as each system takes it, and neither gets a top-level network key', () => {
  const [forCloudInit, forTalos] = [cloudInitSeed, talosSeed].map((seed) => networkIn(seed(FIRST_BOOT)));
  expect(forCloudInit.vlans.vlan4000.routes[0]).toEqual({ to: '10.0.17.0/24', scope: 'link' });
  expect(forTalos.vlans.vlan4000).toMatchObject({ link: 'eth1', routes: [{ via: '0.0.0.0' }, { via: '10.0.17.1' }] });
  expect(Object.keys(forTalos)).toEqual(['version', 'ethernets', 'vlans']);
});

test("cloud-init gets a failover address's unit as a vendor script", () => {
  const script = cloudInitSeed(FIRST_BOOT)['vendor-data'];
  const stubs = 'install() { echo "$2 $4"; }; printf() { :; }; systemctl() { echo "$*"; };';
  const { stdout } = spawnSync('bash', { input: stubs + script.replace(/>"\$\{FILE_PATHS\S+/, ''), encoding: 'utf8' });
  expect(stdout.trim().split('\n')).toEqual([
    ...FIRST_BOOT.setup.files.map(([path, mode]) => `--mode=${mode} ${path}`),
    `enable --now ${FIRST_BOOT.setup.units[0]}`,
  ]);
  expect(cloudInitSeed({ ...FIRST_BOOT, setup: undefined })).not.toHaveProperty('vendor-data');
});

function ignitionFor(version) {
  const config = {
    ignition: { version },
    passwd: { users: [{ name: 'core', sshAuthorizedKeys: ['ssh-ed25519 BBBB', 'ssh-ed25519 AAAA'] }] },
    systemd: { units: [{ name: 'kubeadm.service', enabled: true }] },
  };
  return ignitionSeed({ ...FIRST_BOOT, bootstrapData: JSON.stringify(config) })['config.ign'];
}

test("Ignition keeps the bootstrap data's own entries, and gets ours in its version's form", () => {
  const { storage, systemd, passwd } = JSON.parse(ignitionFor('2.3.0'));
  expect(storage.files[0]).toEqual({
    filesystem: 'root',
    path: '/etc/hostname',
    mode: 0o644,
    contents: { source: `data:;base64,${btoa('bm-a\n')}` },
  });
  expect(systemd.units.map(({ name }) => name)).toEqual(['kubeadm.service', ...FIRST_BOOT.setup.units]);
  expect(passwd.users).toEqual([{ name: 'core', sshAuthorizedKeys: ['ssh-ed25519 BBBB', 'ssh-ed25519 AAAA'] }]);
});

const validate = (input) => spawnSync('ignition-validate', ['-'], { input, encoding: 'utf8' });
(validate('').error ? test.skip : test).each(['3.0.0', '3.3.0'])(
  "Ignition's own validator takes version %s",
  (version) => {
    const { status, stdout } = validate(ignitionFor(version));
    expect([status, stdout.match(/^error.*|.*unused key.*/gim)]).toEqual([0, null]);
  },
);

test.each([
  [{ ignition: { version: '1.0.0' } }, 'is not of version 2 or 3'],
  [
    { ignition: { version: '3.4.0', config: { replace: { source: 'https://example.com' } } } },
    'sets ignition.config.replace',
  ],
  [{ ignition: { version: '3.4.0' }, storage: { links: [{ path: '/etc/hostname' }] } }, 'writes /etc/hostname'],
])('%j is refused', (config, problem) => {
  expect(() => parseIgnition(JSON.stringify(config))).toThrow(problem);
});
