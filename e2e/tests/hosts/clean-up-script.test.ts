import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import { afterAll, expect, test } from '@jest/globals';
import { cleanUpNode } from '../../../hetzner/installed-system.ts';
import { renderScript } from '../../../hetzner/ssh.ts';
import { Confinement } from '../../harness/dedicated/confinement.ts';
import { ROOT_LINKS, readText, writeTree } from '../../harness/dedicated/files.ts';

// The clean-up over SSH by itself. A confined system can mount nothing, so its tools read a table of mounts.

const TOOLS = `findmnt() {
  if [[ $* != *--target* ]]; then cut -d' ' -f1 /mounts; return; fi
  local path found target rest
  path=$(realpath -e "\${*: -1}") || return 1
  while read -r target rest; do if [[ $path/ == "\${target%/}"/* ]]; then found=$rest; fi; done </mounts
  echo "$found"
}
lsblk() {
  local disks disk
  case \${*: -1} in /dev/md*) disks='sda sdb' ;; /dev/sd*) disks=$(grep -o 'sd.' <<<"\${*: -1}") ;; *) return 32 ;; esac
  for disk in $disks; do if [[ $* == *WWN* ]]; then echo "wwn-$disk serial"; else echo "disk $disk"; fi; done
}
umount() { [[ $* != *busy* ]] && sed -i "\\\\|^\${*: -1} |d" /mounts; }
containerd() { echo "root = '/srv/containerd'"; }
cloud-init() { :; }
sync() { :; }
systemctl() { [[ $1 != is-active ]] && touch /stopped; }
timeout() { cp /mounts /mounts-at-reset; }`;

const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-clean-up-'));
afterAll(() => rmSync(folder, { recursive: true, maxRetries: 5 }));

/** The root file system is on a mirror of sda and sdb. */
async function cleanUp(mounts, files = {}, protectedDisks = []) {
  const root = mkdtempSync(join(folder, 'root-'));
  const mounted = mounts.map((mount) => [`${mount.split(' ')[0].slice(1)}/kept`, '']);
  const table = ['/ ext4 /dev/md2', ...mounts, ''].join('\n');
  const node = { 'etc/cloud/cloud.cfg': '', 'etc/kubernetes/kubelet.conf': '' };
  writeTree(root, { ...ROOT_LINKS, ...node, ...Object.fromEntries(mounted), ...files, tools: TOOLS, mounts: table });
  const shell = async (script) => {
    const { stdin, stdout, stderr, exitCode } = new Confinement(root, 'node', []).start('BASH_ENV=/tools bash -s');
    stdin.end(renderScript(script));
    const [output, errors, code] = await Promise.all([readAll(stdout), readAll(stderr), exitCode]);
    return { stdout: output, stderr: errors, exitCode: code };
  };
  const failure = await cleanUpNode(shell, protectedDisks).catch(({ message }) => message);
  return { failure, read: (path) => readText(root, path) };
}

test.concurrent.each([
  ['/var/lib/etcd'],
  ['/var/lib/etcd/member/wal'],
  ['/var'],
  ['/var/lib/kubelet'],
  ['/var/lib/containerd'],
  ['/srv/containerd'],
  ['/root/.kube/cache'],
  ['/data', { 'var/lib/etcd': { linkTo: '/data' } }],
  ['/data', { 'etc/kubernetes/pki': { linkTo: '/data' } }],
  ['/data/wal', { 'var/lib/etcd': { linkTo: '/data' } }],
])('nothing is stopped or removed with a data disk at %s, case %#', async (path, files = {}) => {
  const { failure, read } = await cleanUp([`${path} xfs /dev/sdc1`], { 'var/log/syslog': '', ...files });
  expect(failure).toContain('lies on /dev/sdc1');
  expect(['stopped', 'mounts-at-reset', `${path}/kept`].map(read)).toEqual([undefined, undefined, '']);
});

test.concurrent("the system's other volumes are cleaned, and pods' volumes are unmounted before kubeadm runs", async () => {
  const mounts = ['/var/lib/etcd ext4 /dev/md3', '/data xfs /dev/sdc1', '/var/lib/kubelet/pods/1/volume xfs /dev/sdc1'];
  const { failure, read } = await cleanUp(mounts, {}, ['wwn-sdc']);
  expect([failure, read('var/lib/etcd/kept'), read('data/kept')]).toEqual([undefined, undefined, '']);
  expect(read('mounts-at-reset')).not.toContain('kubelet');
});

test.concurrent('kubeadm does not run over a volume that stays mounted, wherever the kubelet has its folder', async () => {
  const link = { 'var/lib/kubelet': { linkTo: '/srv/kubelet' } };
  const { failure, read } = await cleanUp(['/srv/kubelet/plugins/busy xfs /dev/sdc1'], link);
  expect([failure, read('mounts-at-reset')]).toEqual([expect.stringContaining('still mounted'), undefined]);
});

test.concurrent('a root file system that has grown onto a protected disk is left alone', async () => {
  expect((await cleanUp([], {}, ['wwn-sdb'])).failure).toContain('lies on the protected disk wwn-sdb');
});
