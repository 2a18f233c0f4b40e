import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readlinkSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { Child } from '../../../harness/child.ts';
import { type Tree, writeTree } from '../../../harness/dedicated/files.ts';
import { until } from '../../../harness/until.ts';
import { GATEWAY, MIRROR_NAME } from '../addresses.ts';
import { run } from '../programs.ts';

export const GUEST = resolve('e2e/programs/cluster-lab/guest');

/** They need hardware or the outside world, or take time and do nothing here. */
const MASKED_UNITS = [
  ...['udevd', 'udev-trigger', 'networkd', 'networkd-wait-online', 'modules-load', 'logind', 'timesyncd'].map(
    (name) => `systemd-${name}.service`,
  ),
  ...['udevd-control', 'udevd-kernel', 'networkd', 'journald-audit'].map((name) => `systemd-${name}.socket`),
  ...['debug', 'tracing', 'config'].map((name) => `sys-kernel-${name}.mount`),
  'getty.target',
  'console-getty.service',
  'timers.target',
  'e2scrub_reap.service',
  'ldconfig.service',
];

/** One boot of a server. */
export class Container {
  readonly namespace: string;
  readonly disk: string;
  /** Resolves when it has ended, which it does by itself at a reboot. */
  readonly ended: Promise<unknown>;
  /** The lab drops all its packets. */
  isCutOff = false;
  readonly #process: ChildProcess;
  readonly #cgroup: string;
  #pid = '';

  constructor(namespace: string, disk: string, cgroup: string, command: string[]) {
    this.namespace = namespace;
    this.disk = disk;
    this.#cgroup = cgroup;
    this.#process = spawn('unshare', ['--mount', ...command], { env: { PATH: process.env.PATH } });
    this.ended = once(this.#process, 'exit');
  }

  /** Until it has its namespaces, and waits to be started. */
  async untilMade(): Promise<void> {
    const { stdout, stderr } = this.#process;
    if (!stdout || !stderr) throw new Error('The container has no output');
    const failure = text(stderr).then((message) => new Error(`A container did not start: ${message}`));
    const first = await Promise.race([once(stdout, 'data'), failure]);
    if (first instanceof Error) throw first;
    this.#pid = String(first[0]).trim();
    await run(['ip', 'netns', 'attach', this.namespace, this.#pid]);
  }

  start(): void {
    this.#process.stdin?.end('\n');
  }

  /** Runs a script as its root, and gives what that prints. */
  run(script: string, ...words: string[]): Promise<string> {
    const environment = ['env', '--ignore-environment', 'PATH=/usr/local/sbin:/usr/sbin:/usr/bin'];
    return run(['nsenter', `--target=${this.#pid}`, '--all', ...environment, 'bash', '-es', '--', ...words], script);
  }

  /** Pulls the plug. */
  async kill(): Promise<void> {
    writeFileSync(join(this.#cgroup, 'cgroup.kill'), '1');
    await this.ended;
    await run(['ip', 'netns', 'delete', this.namespace]);
    await until('an empty cgroup', async () => {
      await run(['find', this.#cgroup, '-depth', '-type', 'd', '-exec', 'rmdir', '{}', '+']);
      return true;
    });
  }
}

/** Makes containers from one image. Their root is an ordinary user outside, so none can change the build machine. */
export class Containers {
  /** The user that their root is outside. */
  readonly owner: number;
  readonly #image: string;
  readonly #cgroup: string;
  readonly #folder: string;
  #userNamespace = '';
  #authority = '';
  #count = 0;

  constructor(image: string, cgroup: string, folder: string) {
    this.#image = image;
    this.#cgroup = cgroup;
    this.#folder = folder;
    this.owner = statSync(image).uid;
    if (this.owner === 0) throw new Error(`${image} must not belong to root`);
  }

  /** `authority` is the certificate that servers trust. */
  async prepare(authority: string): Promise<void> {
    this.#authority = authority;
    const holder = new Child(['unshare', '--user', 'sleep', 'infinity'], '/dev/null').start();
    const folder = `/proc/${holder.pid}`;
    holder.handOver();
    this.#userNamespace = `${folder}/ns/user`;
    await until('a user namespace', () => readlinkSync(this.#userNamespace) !== readlinkSync('/proc/self/ns/user'));
    for (const map of ['uid_map', 'gid_map']) writeFileSync(join(folder, map), `0 ${this.owner} 65536`);
  }

  /** A new disk: the image, all that a container needs unlike a server, and then what `fill` writes to its root. */
  async newDisk(name: string, fill: (root: string) => unknown): Promise<string> {
    const disk = join(this.#folder, `${name}-${++this.#count}`);
    const root = join(disk, 'files');
    cpSync(join(GUEST, 'server'), root, { recursive: true });
    writeTree(root, this.#settings());
    await fill(root);
    await run(['chown', '--recursive', '--no-dereference', `${this.owner}:${this.owner}`, root]);
    return disk;
  }

  /** Its logs stay. */
  async discard(disk: string): Promise<void> {
    await run(['rm', '-rf', ...['files', 'work', 'containerd', 'kubelet'].map((name) => join(disk, name))]);
  }

  async make(disk: string): Promise<Container> {
    const name = `server${++this.#count}`;
    const cgroup = join(this.#cgroup, name);
    const command = [join(GUEST, 'boot.sh'), this.#image, disk, cgroup, this.#userNamespace];
    const container = new Container(name, disk, cgroup, command);
    await container.untilMade();
    return container;
  }

  #settings(): Tree {
    return {
      ...Object.fromEntries(MASKED_UNITS.map((unit) => [`etc/systemd/system/${unit}`, { linkTo: '/dev/null' }])),
      // With no sources, apt-get succeeds for the packages that the image has, and for no other.
      'etc/apt/sources.list': '',
      'etc/machine-id': '',
      'etc/hostname': 'localhost\n',
      'etc/hosts': `127.0.0.1 localhost\n${GATEWAY} ${MIRROR_NAME}\n`,
      'etc/resolv.conf': `nameserver ${GATEWAY}\n`,
      'etc/ssl/certs/ca-certificates.crt': this.#authority,
      'opt/cni/bin': { linkTo: '/usr/lib/cni' },
      // A container cannot load modules, so the build machine's kernel must have them.
      'etc/modprobe.d/lab.conf': 'install overlay /bin/true\ninstall br_netfilter /bin/true\n',
    };
  }
}
