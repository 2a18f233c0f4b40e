import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { postInstallScript } from '../../../tools/templates/parts.ts';
import { runToEnd } from '../../harness/command.ts';

// The scripts that the cluster templates put on a node. They can write to that node's folder alone.

const nodes = mkdtempSync(join(tmpdir(), 'capi-hetzner-nodes-'));
afterAll(() => rmSync(nodes, { recursive: true }));

/** `script` is a file's name or a text. `programs` are stand-ins, by name. */
async function runOnNode(script, args, programs, files) {
  const root = mkdtempSync(join(nodes, 'node-'));
  const standIns = Object.entries<string>(programs).map(([name, text]) => [
    `run/bin/${name}`,
    `#!/bin/bash\n${text}\n`,
  ]);
  const own = { 'tmp/script': script.endsWith('.sh') ? readFileSync(resolve('tools/templates', script)) : script };
  for (const [path, text] of [...standIns, ...Object.entries({ ...files, ...own })]) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode: 0o755 });
  }
  const writable = ['etc', 'run', 'tmp'].filter((folder) => existsSync(join(root, folder)));
  const command = [
    ['bwrap', '--ro-bind', '/', '/', '--dev', '/dev', '--unshare-net', '--cap-drop', 'ALL'],
    ...writable.map((folder) => ['--bind', join(root, folder), `/${folder}`]),
    ['--chdir', '/', '--setenv', 'PATH', '/run/bin:/usr/bin:/bin', 'bash', '/tmp/script', ...args],
  ];
  return { ...(await runToEnd(command.flat())), read: (path) => readFileSync(join(root, path), 'utf8') };
}

const JOIN_CONFIG = 'run/kubeadm/kubeadm-join-config.yaml';
const NETWORK_FILE = 'etc/systemd/network/90-private.network';

/** The private interface appears after `appearsAt` pauses, and has its address while the test `hasLease` holds. */
function setNodeAddress(hasLease, appearsAt = 0) {
  const programs = {
    // The link to it may lead through /etc.
    awk: `exec ${realpathSync('/usr/bin/awk')} "$@"`,
    sleep: 'echo >>/run/pauses',
    networkctl: '[[ $1 == reload ]] && echo >>/run/reloads',
    ip: `pauses=$(wc -l </run/pauses)
      if [[ $* == *link* ]]; then
        echo '1: lo: <LOOPBACK,UP,LOWER_UP> mtu 65536 state UNKNOWN\\    link/loopback 00:00:00:00:00:00 brd 00:00:00:00:00:00'
        echo '2: eth0: <BROADCAST,UP> mtu 1500 state UP\\    link/ether 96:00:01:1d:47:f0 brd ff:ff:ff:ff:ff:ff\\    altname enp1s0'
        ((pauses < ${appearsAt})) || echo '3: enp7s0: <BROADCAST> mtu 1500 state DOWN\\    link/ether 86:00:00:05:94:f2 brd ff:ff:ff:ff:ff:ff'
        exit
      fi
      echo '2: eth0    inet 203.0.113.10/32 metric 100 scope global dynamic eth0'
      ((pauses >= ${appearsAt})) || exit 0
      echo '3: enp7s0    inet 169.254.7.7/16 brd 169.254.255.255 scope global noprefixroute enp7s0'
      if ${hasLease}; then echo '3: enp7s0    inet 10.0.0.3/32 brd 10.0.0.3 scope global dynamic enp7s0'; fi`,
  };
  return runOnNode('set-node-address.sh', [], programs, {
    [JOIN_CONFIG]: 'ip: NODE_ADDRESS\n',
    'run/pauses': '',
    'etc/systemd/network/.keep': '',
  });
}

test.concurrent.each(['true', '((pauses > 3))'])(
  "set-node-address puts a cloud server's private address into kubeadm's configuration (lease: %s)",
  async (hasLease) => {
    const { exitCode, read } = await setNodeAddress(hasLease);
    expect([exitCode, read(JOIN_CONFIG)]).toEqual([0, 'ip: 10.0.0.3\n']);
    expect(() => read(NETWORK_FILE)).toThrow('ENOENT');
  },
);

test.concurrent.each([0, 30])(
  'a private interface that comes after %d pauses, and that the image leaves alone, gets DHCP',
  async (appearsAt) => {
    const { exitCode, read } = await setNodeAddress('[[ -e /run/reloads ]]', appearsAt);
    expect([exitCode, read(JOIN_CONFIG), read('run/reloads')]).toEqual([0, 'ip: 10.0.0.3\n', '\n']);
    expect(read(NETWORK_FILE)).toMatch(/^MACAddress=86:00:00:05:94:f2\n.*^DHCP=ipv4$/ms);
  },
);

test.concurrent('set-node-address gives up on an interface that gets no lease', async () => {
  const { exitCode, stderr, read } = await setNodeAddress('false');
  expect([exitCode, stderr, read('run/reloads')]).toEqual([1, 'This server has no private IPv4 address\n', '\n']);
});

const nameServers = (...addresses) => addresses.map((address) => `nameserver ${address}\n`).join('');
const [SIX_1, SIX_2, FOUR_1, FOUR_2] = ['2001:db8::add:1', '2001:db8::add:2', '192.0.2.1', '192.0.2.2'];

test.concurrent.each([
  [
    "systemd-resolved's four, as on Hetzner's Ubuntu",
    {
      'etc/resolv.conf': nameServers('127.0.0.53'),
      'run/systemd/resolve/resolv.conf': `${nameServers(SIX_2, SIX_1, FOUR_1)}# Too many\n${nameServers(FOUR_2)}search .\n`,
    },
    `${nameServers(FOUR_1, FOUR_2)}search .\n`,
  ],
  [
    'five, with no systemd-resolved',
    { 'etc/resolv.conf': `options ndots:2\n${nameServers(FOUR_1, SIX_1, FOUR_2, '192.0.2.3', '192.0.2.4')}` },
    `${nameServers(FOUR_1, FOUR_2, '192.0.2.3')}options ndots:2\n`,
  ],
  ['IPv6 alone', { 'etc/resolv.conf': nameServers(SIX_1, SIX_2) }, nameServers(SIX_1, SIX_2)],
])('choose-name-servers gives pods at most three of %s', async (_title, files, expected) => {
  const { exitCode, read } = await runOnNode('choose-name-servers.sh', ['/etc/pods.conf'], {}, files);
  expect([exitCode, read('etc/pods.conf')]).toEqual([0, expected]);
});

/** The real apt says what it would fetch. */
async function sourcesAfterPostInstall(ubuntu) {
  const programs = { 'apt-get': '[[ $1 != update ]] || /usr/bin/apt-get update --print-uris -o Dir::State=/tmp' };
  const { exitCode, stdout } = await runOnNode(postInstallScript(ubuntu), [], programs, {
    'etc/os-release': 'ID=ubuntu\nVERSION_CODENAME=noble\n',
    'etc/apt/sources.list': 'deb http://stock.example/packages noble main\n',
    'etc/apt/sources.list.d/ubuntu.sources':
      'Types: deb\nURIs: http://stock.example/security\nSuites: noble-security\nComponents: main\n',
  });
  expect(exitCode).toBe(0);
  return stdout.match(/(?<=^').+(?=\/InRelease')/gm);
}

const testWithApt = existsSync('/usr/bin/apt-get') ? test : test.skip;

testWithApt("with a mirror of Ubuntu, apt asks nobody else; with none, it keeps the image's sources", async () => {
  expect(await sourcesAfterPostInstall('http://mirror.example/a&b/')).toEqual(
    ['noble', 'noble-updates', 'noble-security'].map((suite) => `http://mirror.example/a&b/dists/${suite}`),
  );
  expect(await sourcesAfterPostInstall('none')).toEqual([
    'http://stock.example/packages/dists/noble',
    'http://stock.example/security/dists/noble-security',
  ]);
});

/** Every download is this. As kubeadm, it lists the images in the repository that it is given last. */
const PROGRAM = '#!/bin/bash\nprintf "${*: -1}/%s\\n" etcd:3.6 pause:3.10\n';

function installKubernetes(version, digest = createHash('sha256').update(PROGRAM).digest('hex')) {
  const record = 'echo "$(basename "$0") $*" >>/run/calls';
  const programs = {
    ...Object.fromEntries(['apt-get', 'modprobe', 'swapoff', 'sysctl', 'systemctl'].map((name) => [name, record])),
    dpkg: 'echo arm64',
    install: 'cp "$1" /run/bin/ && chmod +x "/run/bin/$(basename "$1")"',
    curl: `${record}\nif [[ $* == *.sha256 ]]; then echo ${digest}; else cp /run/program "\${@: -2:1}"; fi`,
  };
  return runOnNode(
    'install-kubernetes.sh',
    [version, 'https://mirror.example/a&b/', 'mirror.example/images'],
    programs,
    {
      'run/program': PROGRAM,
      'etc/fstab': 'UUID=1 / ext4 defaults 0 0\nUUID=2 none swap sw 0 0\n',
      'etc/modules-load.d/modules.conf': '',
      'etc/sysctl.d/99-sysctl.conf': '',
      'etc/systemd/system/ssh.service': '',
    },
  );
}

test.each(['v1.34.3', '1.34.3'])('install-kubernetes %s makes a node ready for kubeadm', async (version) => {
  const { exitCode, stderr, read } = await installKubernetes(version);
  expect([exitCode, stderr]).toEqual([0, '']);
  expect(read('run/calls')).toContain(' https://mirror.example/a&b/v1.34.3/bin/linux/arm64/kubelet\n');
  expect(read('run/calls')).toContain('systemctl enable containerd kubelet');
  expect(read('run/bin/kubelet')).toBe(PROGRAM);
  expect(read('etc/fstab')).toBe('UUID=1 / ext4 defaults 0 0\n#UUID=2 none swap sw 0 0\n');
  expect(read('etc/containerd/config.toml')).toContain('sandbox_image = "mirror.example/images/pause:3.10"');
  expect(read('etc/systemd/system/kubelet.service')).toContain('$KUBELET_KUBEADM_ARGS');
});

test('install-kubernetes installs no download whose digest is wrong', async () => {
  const { exitCode, read } = await installKubernetes('v1.34.3', '0'.repeat(64));
  expect(exitCode).toBe(1);
  expect(() => read('run/bin/kubeadm')).toThrow('ENOENT');
});

test.each([
  [true, 'etc/systemd/resolved.conf.d/name-servers.conf', '[Resolve]\nDNS=192.0.2.53 192.0.2.54\n'],
  [false, 'etc/resolv.conf', 'nameserver 192.0.2.53\nnameserver 192.0.2.54\n'],
])("a private node routes through its network's router (systemd-resolved: %s)", async (isResolved, path, text) => {
  const programs = {
    awk: `exec ${realpathSync('/usr/bin/awk')} "$@"`,
    systemctl: `[[ $1 != is-active ]] || ${isResolved}`,
    ip: `[[ $* == *show ]] || exec echo "$*" >/run/route
      echo '169.254.169.254 via 172.31.1.1 dev eth0'
      echo '10.1.0.0/16 via 10.1.0.1 dev enp7s0 proto dhcp src 10.1.0.3 metric 1003 mtu 1450'
      echo '10.1.0.1 dev enp7s0 proto dhcp scope link'`,
  };
  const files = { 'etc/systemd/system/.keep': '' };
  const { read } = await runOnNode('use-nat-gateway.sh', ['192.0.2.53, 192.0.2.54'], programs, files);
  expect(read('run/route')).toBe('route replace default via 10.1.0.1\n');
  expect(read('etc/systemd/system/default-route.service')).toContain('default via 10.1.0.1;');
  expect(read(path).replaceAll(/ +/g, ' ')).toBe(text);
});
