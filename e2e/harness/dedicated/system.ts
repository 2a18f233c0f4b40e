import { randomUUID } from 'node:crypto';
import { type FSWatcher, mkdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import { borrowedBy, Confinement, STAND_INS } from './confinement.ts';
import { deviceFileOf, namesIn, readText, type Tree, writeTree } from './files.ts';
import { type DaemonOptions, SshDaemon } from './ssh-daemon.ts';

export interface SystemOptions {
  kind: 'rescue' | 'installed';
  root: string;
  hostName: string;
  /** Holds this boot's state, and starts with `hardware` in it. */
  bootFolder: string;
  hardware: Tree;
  /** Further folders to show under /sandbox, by their name there. Disks are `disks/<device name>`. */
  folders: Record<string, string>;
  onReboot: () => void;
}

export interface Link {
  parent: string;
  vlan: number;
  mtu: number;
  address: string;
  routes: string[];
}

/** One boot of a server, until it goes down. */
export class System {
  readonly kind: SystemOptions['kind'];
  readonly root: string;
  readonly hostName: string;
  readonly bootFolder: string;
  readonly confinement: Confinement;
  daemon?: SshDaemon;
  readonly #watcher: FSWatcher;

  constructor({ kind, root, hostName, bootFolder, hardware, folders, onReboot }: SystemOptions) {
    [this.kind, this.root, this.hostName, this.bootFolder] = [kind, root, hostName, bootFolder];
    const newKey = generateKeyPair();
    writeTree(bootFolder, {
      ...hardware,
      boot_id: randomUUID(),
      'new-host-key': newKey.private,
      'new-host-key.pub': newKey.public,
    });
    mkdirSync(join(bootFolder, 'links'));
    // installimage enters a disk by chroot, so each must already have what it borrows.
    const disks = Object.keys(folders).filter((name) => name.startsWith('disks/'));
    const rescueMounts = [
      ['--ro-bind', join(STAND_INS, 'installimage'), '/root/.oldroot/nfs/install/installimage'],
      ...disks.flatMap((name) => borrowedBy(`/sandbox/${name}/root`)),
      ...disks.map((name) => ['--bind', deviceFileOf(folders[name] ?? ''), name.replace('disks/', '/dev/')]),
    ];
    this.confinement = new Confinement(root, hostName, [
      ...Object.entries({ ...folders, boot: bootFolder }).map(([name, path]) => ['--bind', path, `/sandbox/${name}`]),
      ['--bind', join(bootFolder, 'sys'), '/sys'],
      ['--ro-bind', join(bootFolder, 'meminfo'), '/proc/meminfo'],
      ['--ro-bind', join(bootFolder, 'boot_id'), '/proc/sys/kernel/random/boot_id'],
      ...(kind === 'rescue' ? rescueMounts : []),
    ]);
    this.#watcher = watch(bootFolder, (_event, name) => name === 'reboot' && onReboot());
  }

  /** The interfaces that scripts have added, by name. */
  get links(): Record<string, Link> {
    const linkOf = (name: string): Link => {
      const field = (file: string): string => readText(this.bootFolder, 'links', name, file)?.trim() ?? '';
      const routes = field('routes').split('\n').filter(Boolean);
      return {
        parent: field('parent'),
        vlan: Number(field('vlan')),
        mtu: Number(field('mtu')),
        address: field('address'),
        routes,
      };
    };
    return Object.fromEntries(namesIn(this.bootFolder, 'links').map((name) => [name, linkOf(name)]));
  }

  get isKubeletRunning(): boolean {
    return readText(this.bootFolder, 'units/kubelet.service') !== undefined;
  }

  async listen(options: DaemonOptions): Promise<void> {
    this.daemon = await SshDaemon.listen(options);
  }

  async halt(): Promise<void> {
    this.#watcher.close();
    this.daemon?.close();
    await this.confinement.killAll();
  }
}
