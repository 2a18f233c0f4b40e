import { createHash } from 'node:crypto';
import { appendFileSync, mkdirSync, rmSync, statSync, truncateSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import type { BootedNode } from '../kubernetes/kubelet.ts';
import { IMAGE_PATH } from '../manifests.ts';
import { robotTime } from '../robot/replies.ts';
import type { ListedServer, StoredKey } from '../robot/servers.ts';
import type { Command } from './confinement.ts';
import { type DiskImageBoot, readDiskImage } from './disk-image-boot.ts';
import { deviceFileOf, ROOT_LINKS, readText, readTree, type Tree, writeTree } from './files.ts';
import { makeTemporaryFiles, runCloudInit, startUnits } from './first-boot.ts';
import { defaultHardware, deviceName, hardwareTree, type SimulatedHardware } from './hardware.ts';
import { stockImage } from './images.ts';
import { System } from './system.ts';

/** A disk's bytes are a sparse file, and ext4 has none of 16 TiB. */
const LARGEST_FILE_BYTES = 8 * 2 ** 40;
const NOT_BY_ROBOT: StoredKey[] = [];

/** A dedicated server: hardware, disks and a boot cycle behind its listing in Robot. */
export class DedicatedServer {
  readonly listing: ListedServer;
  hardware: SimulatedHardware;
  /** Undefined while it is off, booting, or has nothing to boot. */
  system?: System;
  /** What has happened to it: `reset sw`, `reboot`, `boot rescue`, `run installed` and so on. */
  readonly history: string[] = [];
  sshConnections = 0;

  // Ways to misbehave.
  bootMs = 200;
  /** While set, a boot does not finish before this does. */
  bootGate?: Promise<unknown>;
  ignoresSoftResets = false;
  canBootFromDisk = true;
  /** What Robot learns of the rescue system's host key. */
  reportedHostKey: 'true' | 'wrong' | 'none' = 'true';
  rescueFiles: Tree = { [IMAGE_PATH]: stockImage() };
  /** Makes the user data's commands print this and fail. */
  cloudInitFailure?: string;
  /** Makes further commands of the user data print this after the join, and succeed. */
  outputAfterJoin?: string;
  installedSshPort: number;
  /** Stands between SSH and each command. Giving undefined cuts the connection. */
  interceptCommand: (start: () => Command) => Promise<Command | undefined> = async (start) => start();
  onNodeBooted?: (node: BootedNode) => Promise<void>;
  /** Boots the installed files in place of the stand-ins for systemd and cloud-init. The result switches them off. */
  bootInstalled?: (root: string) => Promise<() => Promise<void>>;

  readonly #folder: string;
  readonly #rescuePort: number;
  #cycle: Promise<void> = Promise.resolve();
  #boot = new AbortController();
  #bootCount = 0;
  #haltInstalled?: () => Promise<void>;
  #lastRescueAt = 0;
  #isCloudInitHeld = false;

  constructor(listing: ListedServer, folder: string, sshPort: number) {
    this.listing = listing;
    this.hardware = defaultHardware(listing);
    this.#folder = folder;
    this.#rescuePort = this.installedSshPort = sshPort;
    for (const name of ['web', 'controls']) mkdirSync(join(folder, name), { recursive: true });
    listing.onReset = (type) => {
      this.history.push(`reset ${type}`);
      if (type === 'hw') void this.losePower();
      if ('isOff' in listing && listing.isOff) void this.powerOff();
      else if (type !== 'sw' || !this.ignoresSoftResets) this.powerCycle();
    };
  }

  /** A disk's folder, with `signature` and `root/` in it as `stand-ins/disk-model` describes. */
  disk(wwn: string): string {
    return join(this.#folder, 'disks', wwn);
  }

  /** The file that is the disk's device in rescue. */
  device(wwn: string): string {
    return deviceFileOf(this.disk(wwn));
  }

  /** All that a disk holds, to compare with what it held before. */
  contentsOf(wwn: string): Record<string, string> {
    return { signature: readText(this.disk(wwn), 'signature') ?? '', ...readTree(join(this.disk(wwn), 'root')) };
  }

  /** Whether anything has written to the disk's device, as for a whole-disk image. */
  hasBytesOn(wwn: string): boolean {
    return (statSync(this.device(wwn), { throwIfNoEntry: false })?.blocks ?? 0) > 0;
  }

  /** `wiped`, `installed` and every other write, in the order in which they happened to this disk. */
  writesTo(wwn: string): string[] {
    return readText(this.disk(wwn), 'history')?.trim().split('\n') ?? [];
  }

  /** Offers files to the server's curl, by `<host>/<path>`. */
  publish(files: Tree): void {
    writeTree(join(this.#folder, 'web'), files);
  }

  /** Stops installimage after it has wiped the disks, or after a later step, until the returned function is called. */
  holdInstaller(after?: 'formatted' | 'extracted'): () => void {
    return this.#setControl(`hold-${after ?? 'installer'}`);
  }

  /** Has the copy to an array's new member stand still or fail, until the returned function is called. */
  disturbRecovery(how: 'hold' | 'fail'): () => void {
    return this.#setControl(`${how}-recovery`);
  }

  #setControl(name: string): () => void {
    writeTree(this.#folder, { [`controls/${name}`]: '' });
    return () => rmSync(join(this.#folder, 'controls', name));
  }

  /** Has cloud-init report that it is still running, until the returned function is called. */
  holdCloudInit(): () => void {
    this.#isCloudInitHeld = true;
    return () => {
      this.#isCloudInitHeld = false;
      if (this.system) writeTree(this.system.bootFolder, { 'cloud-init-status': 'status: done\n' });
    };
  }

  /** Boots a node that somebody else has installed on the first disk, under a host key that nobody has recorded. */
  bootForeignSystem(authorizedKey: string): void {
    const disk = this.disk(this.hardware.disks[0]?.wwn ?? '');
    writeTree(disk, { signature: 'ext4' });
    writeTree(join(disk, 'root'), {
      ...ROOT_LINKS,
      'installimage.conf': 'PART /boot/efi esp 512M\nPART / ext4 all\n',
      'etc/hostname': 'bm-worker',
      'etc/os-release': 'ID=ubuntu\n',
      'etc/kubernetes/kubelet.conf': 'kubelet credential',
      'root/.ssh/authorized_keys': authorizedKey,
    });
    this.powerCycle();
  }

  get isInstallerHeld(): boolean {
    return this.system !== undefined && readText(this.system.bootFolder, 'installer-held') !== undefined;
  }

  /** Boots a system that answers under a new host key, lets nobody in, and that Robot knows nothing of. */
  bootUnknownSystem(): void {
    this.listing.armedWith = NOT_BY_ROBOT;
    this.powerCycle();
  }

  powerCycle(): void {
    void this.powerOff();
    const { signal } = this.#boot;
    this.#cycle = this.#cycle
      .then(() => this.#start(signal))
      .catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
  }

  /** Like the reset button, and unlike `powerOff`, it closes no SSH connection first. */
  losePower(): Promise<void> {
    const { system } = this;
    system?.daemon?.losePower(() => this.system !== undefined && this.system !== system);
    return this.powerOff();
  }

  powerOff(): Promise<void> {
    this.#boot.abort();
    this.#boot = new AbortController();
    this.system?.daemon?.close();
    this.#cycle = this.#cycle.then(async () => {
      const [system, haltInstalled] = [this.system, this.#haltInstalled];
      this.system = this.#haltInstalled = undefined;
      await Promise.all([system?.halt(), haltInstalled?.()]);
    });
    return this.#cycle;
  }

  async #start(signal: AbortSignal): Promise<void> {
    await sleep(this.bootMs / 2, undefined, { signal });
    // The boot consumes the activation well before SSH answers.
    const rescueKeys = this.listing.armedWith;
    this.listing.armedWith = undefined;
    await Promise.race([this.bootGate, new Promise((resolve) => signal.addEventListener('abort', resolve))]);
    await sleep(this.bootMs / 2, undefined, { signal });
    for (const { wwn, isFailing, sizeGB, sectorBytes = 512 } of this.hardware.disks) {
      mkdirSync(join(this.disk(wwn), 'root'), { recursive: true });
      writeTree(this.disk(wwn), { health: isFailing ? 'FAILED!' : 'PASSED', 'sector-size': String(sectorBytes) });
      appendFileSync(this.device(wwn), '');
      truncateSync(this.device(wwn), Math.min(Math.ceil((sizeGB * 1e9) / 512) * 512, LARGEST_FILE_BYTES));
    }
    await (rescueKeys ? this.#bootRescue(rescueKeys) : this.#bootFromDisk());
  }

  async #bootRescue(keys: StoredKey[]): Promise<void> {
    const root = join(this.#folder, 'rescue');
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    const authorizedKeys = keys.map(({ data }) => data);
    writeTree(root, { ...ROOT_LINKS, ...this.rescueFiles, 'root/.ssh/authorized_keys': authorizedKeys.join('\n') });
    const disks = this.hardware.disks.map(({ wwn }, index) => [`disks/${deviceName(index)}`, this.disk(wwn)]);
    const folders = {
      ...Object.fromEntries(disks),
      web: join(this.#folder, 'web'),
      controls: join(this.#folder, 'controls'),
    };
    const system = this.#switchOn('rescue', root, 'rescue', folders);

    const hostKey = generateKeyPair();
    const reported = { true: [hostKey], wrong: [generateKeyPair()], none: [] }[this.reportedHostKey];
    // No real server boots twice in one second.
    this.#lastRescueAt = Math.max(Date.now(), this.#lastRescueAt + 1000);
    const hostKeys = reported.map((pair) => fingerprintOf(pair.public));
    if (keys !== NOT_BY_ROBOT) this.listing.lastRescue = { keys, hostKeys, bootTime: robotTime(this.#lastRescueAt) };
    await this.#listen(system, this.#rescuePort, hostKey.private, authorizedKeys);
  }

  async #bootFromDisk(): Promise<void> {
    const [image] = this.hardware.disks.flatMap(({ wwn }) => readDiskImage(this.disk(wwn)) ?? []);
    if (image && this.canBootFromDisk) return this.#bootDiskImage(image);
    const roots = this.hardware.disks.map(({ wwn }) => join(this.disk(wwn), 'root'));
    const root = roots.find((candidate) => readText(candidate, 'etc/hostname'));
    if (!root || !this.canBootFromDisk) return;
    writeTree(dirname(root), { 'last-mount': '/' });
    if (this.bootInstalled) {
      this.#haltInstalled = await this.bootInstalled(root);
      return;
    }
    const system = this.#switchOn('installed', root, readText(root, 'etc/hostname')?.trim() ?? '', {});
    writeTree(system.bootFolder, { 'root-disk': deviceName(roots.indexOf(root)) });
    makeTemporaryFiles(root);
    await startUnits(root, system.bootFolder, system.confinement);
    runCloudInit(root, system.bootFolder, this.cloudInitFailure, this.outputAfterJoin);
    if (this.#isCloudInitHeld) writeTree(system.bootFolder, { 'cloud-init-status': 'status: running\n' });
    const hostKey = readText(root, 'etc/ssh/ssh_host_ed25519_key') ?? generateKeyPair().private;
    await this.#listen(
      system,
      this.installedSshPort,
      hostKey,
      readText(root, 'root/.ssh/authorized_keys')?.split('\n') ?? [],
    );
    if (!system.isKubeletRunning) return;
    const vlanAddresses = Object.values(system.links).map(({ address }) => address.replace(/\/.*/, ''));
    await this.onNodeBooted?.({ name: system.hostName, addresses: [this.listing.ipv4 ?? '', ...vlanAddresses] });
  }

  /** It runs no SSH daemon, and joins only if it has been told its own card and address. */
  async #bootDiskImage({ hostName, macs, addresses }: DiskImageBoot): Promise<void> {
    this.#switchOn('installed', this.#folder, hostName, {});
    if (this.cloudInitFailure || !macs.includes(this.hardware.nics[0]?.mac ?? '')) return;
    await this.onNodeBooted?.({
      name: hostName,
      addresses: addresses.length > 0 ? addresses : [this.listing.ipv4 ?? ''],
    });
  }

  #switchOn(kind: System['kind'], root: string, hostName: string, folders: Record<string, string>): System {
    this.history.push(`boot ${kind}`);
    const bootFolder = join(this.#folder, `boot-${++this.#bootCount}`);
    const hardware = hardwareTree(this.hardware, this.listing, kind === 'rescue');
    const { signal } = this.#boot;
    const onReboot = (): void => {
      if (signal.aborted || this.ignoresSoftResets) return;
      this.history.push('reboot');
      this.powerCycle();
    };
    this.system = new System({ kind, root, hostName, bootFolder, hardware, folders, onReboot });
    return this.system;
  }

  #listen(system: System, port: number, hostKey: string, authorizedKeys: string[]): Promise<void> {
    const start = (command: string): Promise<Command | undefined> =>
      this.interceptCommand(() => {
        this.history.push(`run ${system.kind}`);
        return system.confinement.start(command);
      });
    const onConnection = (): number => this.sshConnections++;
    return system.listen({
      host: this.listing.ipv4 ?? '127.0.0.1',
      port,
      hostKey,
      authorizedKeys,
      start,
      onConnection,
    });
  }
}

function fingerprintOf(publicKey: string): string {
  const blob = Buffer.from(publicKey.split(' ')[1] ?? '', 'base64');
  return createHash('sha256').update(blob).digest('base64').replace(/=+$/, '');
}
