import { chmodSync, cpSync, existsSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { SimulatedServer } from '../../../harness/cloud/model.ts';
import { ROOT_LINKS, writeTree } from '../../../harness/dedicated/files.ts';
import type { DedicatedServer } from '../../../harness/dedicated/server.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { nextDedicatedAddress } from '../addresses.ts';
import type { Container, Containers } from './containers.ts';
import type { VolumeFolders } from './volumes.ts';

/** Of the stand-in installer's result, these only stand for the image's own. */
const PLACEHOLDERS = [
  ...Object.keys(ROOT_LINKS),
  'dev',
  'sandbox',
  'etc/os-release',
  'etc/apt',
  'etc/ssh/sshd_config',
  'etc/cloud/cloud.cfg',
];
/** A rescue system looks at these to learn whom a disk serves. */
const SEEN_FROM_RESCUE = ['etc/capi-hetzner', 'etc/kubernetes/kubelet.conf', 'var/lib/cloud/seed'];
/** Goes when the disk is wiped, and so tells a reboot from a new install. */
const HAS_BOOTED = '.has-booted';

export interface Surroundings {
  containers: Containers;
  volumes: VolumeFolders;
  /** Resolves when the network has followed the servers. */
  converge(): Promise<void>;
  onError(what: string, error: Error): void;
}

/** The containers behind one tenant's servers. */
export class Servers {
  readonly tenant: Tenant;
  /** Those that run. */
  readonly cloud = new Map<SimulatedServer, Container>();
  /** Those that run their installed system. */
  readonly dedicated = new Map<DedicatedServer, Container>();
  readonly #lab: Surroundings;
  readonly #disks = new Map<SimulatedServer, string>();
  readonly #broken = new Set<SimulatedServer>();
  readonly #steps = new Map<SimulatedServer, Promise<void>>();

  constructor(tenant: Tenant, lab: Surroundings) {
    this.tenant = tenant;
    this.#lab = lab;
    tenant.cloud.servers.onBoot = (server) => void this.#inTurn(server, () => this.#bootCloudServer(server));
    tenant.cloud.servers.onPowerOff = (server) => void this.#inTurn(server, () => this.#haltCloudServer(server));
    tenant.cloud.volumes.onAttach = (volume, server) => {
      const disk = this.#disks.get(server);
      if (disk) lab.volumes.attach(volume, disk);
      else lab.onError(volume.name, new Error(`It was attached to ${server.name}, which has never booted`));
    };
    tenant.cloud.volumes.onDetach = (volume) => lab.volumes.detach(volume);
  }

  /** The container that has this public address, or this private one if it has no other. */
  at(address?: string): Container | undefined {
    const cloud = [...this.cloud].find(([{ ipv4, private_net }]) => (ipv4 ?? private_net[0]?.ip) === address);
    return (cloud ?? [...this.dedicated].find(([{ listing }]) => listing.ipv4 === address))?.[1];
  }

  /** It stops, and never boots again. The Cloud API goes on saying that it runs. */
  breakDown(server: SimulatedServer): Promise<void> {
    this.#broken.add(server);
    return this.#inTurn(server, () => this.#haltCloudServer(server));
  }

  /** Its rescue system and installer are the sandbox's stand-ins. What they install boots as a container. */
  addDedicated(): DedicatedServer {
    const server = this.tenant.addServer({ ipv4: nextDedicatedAddress() });
    let disk = '';
    server.bootInstalled = async (installed) => {
      if (!existsSync(join(installed, HAS_BOOTED))) {
        if (disk) await this.#lab.containers.discard(disk);
        disk = await this.#lab.containers.newDisk(`host-${server.listing.number}`, (root) => unpack(installed, root));
        writeTree(installed, { [HAS_BOOTED]: '' });
      }
      const container = await this.#boot(this.dedicated, server, disk);
      void container.ended.then(() => this.dedicated.get(server) === container && server.powerCycle());
      return async () => {
        await this.#halt(this.dedicated, server);
        showToRescue(join(container.disk, 'files'), installed);
      };
    };
    return server;
  }

  #inTurn(server: SimulatedServer, step: () => Promise<void>): Promise<void> {
    const last = this.#steps.get(server) ?? Promise.resolve();
    const next = last.then(step).catch((error: Error) => this.#lab.onError(server.name, error));
    this.#steps.set(server, next);
    return next;
  }

  async #bootCloudServer(server: SimulatedServer): Promise<void> {
    await this.#halt(this.cloud, server);
    if (this.#broken.has(server)) return;
    const seed = {
      'user-data': server.userData ?? '',
      'meta-data': JSON.stringify({
        'instance-id': `${server.id}`,
        'local-hostname': server.name,
        hostname: server.name,
      }),
    };
    const fill = (root: string): void => {
      writeTree(join(root, 'var/lib/cloud/seed/nocloud'), seed);
      // Name servers come with the public interface.
      if (!server.ipv4) writeTree(root, { 'etc/resolv.conf': '', 'etc/hosts': '127.0.0.1 localhost\n' });
    };
    const disk = this.#disks.get(server) ?? (await this.#lab.containers.newDisk(server.name, fill));
    this.#disks.set(server, disk);
    const container = await this.#boot(this.cloud, server, disk);
    void container.ended.then(async () => {
      if (this.cloud.get(server) === container) await this.#inTurn(server, () => this.#bootCloudServer(server));
    });
  }

  async #haltCloudServer(server: SimulatedServer): Promise<void> {
    await this.#halt(this.cloud, server);
    const disk = this.#disks.get(server);
    if (disk && !this.tenant.cloud.servers.all.has(server.id)) await this.#lab.containers.discard(disk);
  }

  async #boot<T>(running: Map<T, Container>, server: T, disk: string): Promise<Container> {
    const container = await this.#lab.containers.make(disk);
    running.set(server, container);
    await this.#lab.converge();
    container.start();
    return container;
  }

  /** The links go first. Otherwise the kernel would close each connection, as no server does that loses power. */
  async #halt<T>(running: Map<T, Container>, server: T): Promise<void> {
    const container = running.get(server);
    if (!container) return;
    running.delete(server);
    await this.#lab.converge();
    await container.kill();
  }
}

function unpack(installed: string, root: string): void {
  const filter = (path: string): boolean => !PLACEHOLDERS.includes(relative(installed, path));
  cpSync(installed, root, { recursive: true, verbatimSymlinks: true, filter });
  chmodSync(join(root, 'etc/ssh/ssh_host_ed25519_key'), 0o600);
}

function showToRescue(root: string, installed: string): void {
  for (const path of SEEN_FROM_RESCUE) {
    rmSync(join(installed, path), { recursive: true, force: true });
    if (existsSync(join(root, path))) cpSync(join(root, path), join(installed, path), { recursive: true });
  }
}
