import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { runToEnd } from '../sandbox/command.ts';

// The scripts that the cluster templates put on a node. They can write to that node's folder alone.

const nodes = mkdtempSync(join(tmpdir(), 'capi-hetzner-nodes-'));
afterAll(() => rmSync(nodes, { recursive: true }));

/** `programs` are stand-ins, by name. */
async function runOnNode(script, argument, programs, files) {
  const root = mkdtempSync(join(nodes, 'node-'));
  const standIns = Object.entries<string>(programs).map(([name, text]) => [
    `run/bin/${name}`,
    `#!/bin/bash\n${text}\n`,
  ]);
  const own = { 'tmp/script': readFileSync(resolve('tools/templates', script)) };
  for (const [path, text] of [...standIns, ...Object.entries({ ...files, ...own })]) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode: 0o755 });
  }
  const writable = ['etc', 'run', 'tmp'].filter((folder) => existsSync(join(root, folder)));
  const command = [
    ['bwrap', '--ro-bind', '/', '/', '--dev', '/dev', '--unshare-net', '--cap-drop', 'ALL'],
    ...writable.map((folder) => ['--bind', join(root, folder), `/${folder}`]),
    ['--chdir', '/', '--setenv', 'PATH', '/run/bin:/usr/bin:/bin', 'bash', '/tmp/script', argument],
  ];
  return { ...(await runToEnd(command.flat())), read: (path) => readFileSync(join(root, path), 'utf8') };
}

test.each([
  ['public', '203.0.113.10'],
  ['private', '10.0.0.3'],
])("set-node-address puts a cloud server's %s address into kubeadm's configuration", async (which, address) => {
  const ip = `echo '2: eth0    inet 203.0.113.10/32 metric 100 scope global dynamic eth0'
    echo '3: enp7s0    inet 10.0.0.3/32 brd 10.0.0.3 scope global dynamic enp7s0'`;
  const path = 'run/kubeadm/kubeadm-join-config.yaml';
  const { exitCode, read } = await runOnNode('set-node-address.sh', which, { ip }, { [path]: 'ip: NODE_ADDRESS\n' });
  expect([exitCode, read(path)]).toEqual([0, `ip: ${address}\n`]);
});

/** Every download is this. As kubeadm, it lists the images. */
const PROGRAM = '#!/bin/sh\necho example.com/etcd:3.6\necho example.com/pause:3.10\n';

function installKubernetes(version, digest = createHash('sha256').update(PROGRAM).digest('hex')) {
  const record = 'echo "$(basename "$0") $*" >>/run/calls';
  const programs = {
    ...Object.fromEntries(['apt-get', 'modprobe', 'swapoff', 'sysctl', 'systemctl'].map((name) => [name, record])),
    dpkg: 'echo arm64',
    install: 'cp "$1" /run/bin/ && chmod +x "/run/bin/$(basename "$1")"',
    curl: `${record}\nif [[ $* == *.sha256 ]]; then echo ${digest}; else cp /run/program "\${@: -2:1}"; fi`,
  };
  return runOnNode('install-kubernetes.sh', version, programs, {
    'run/program': PROGRAM,
    'etc/fstab': 'UUID=1 / ext4 defaults 0 0\nUUID=2 none swap sw 0 0\n',
    'etc/modules-load.d/modules.conf': '',
    'etc/sysctl.d/99-sysctl.conf': '',
    'etc/systemd/system/ssh.service': '',
  });
}

test.each(['v1.34.3', '1.34.3'])('install-kubernetes %s makes a node ready for kubeadm', async (version) => {
  const { exitCode, stderr, read } = await installKubernetes(version);
  expect([exitCode, stderr]).toEqual([0, '']);
  expect(read('run/calls')).toContain('/v1.34.3/bin/linux/arm64/kubelet\n');
  expect(read('run/calls')).toContain('systemctl enable containerd kubelet');
  expect(read('run/bin/kubelet')).toBe(PROGRAM);
  expect(read('etc/fstab')).toBe('UUID=1 / ext4 defaults 0 0\n#UUID=2 none swap sw 0 0\n');
  expect(read('etc/containerd/config.toml')).toContain('sandbox_image = "example.com/pause:3.10"');
  expect(read('etc/systemd/system/kubelet.service')).toContain('$KUBELET_KUBEADM_ARGS');
});

test('install-kubernetes installs no download whose digest is wrong', async () => {
  const { exitCode, read } = await installKubernetes('v1.34.3', '0'.repeat(64));
  expect(exitCode).toBe(1);
  expect(() => read('run/bin/kubeadm')).toThrow('ENOENT');
});
