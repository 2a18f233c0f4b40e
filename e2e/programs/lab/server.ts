import { createHash } from 'node:crypto';
import { readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { Child } from '../../harness/child.ts';
import { robotTime } from '../../harness/robot/replies.ts';
import type { ListedServer } from '../../harness/robot/servers.ts';
import { DATA_DISKS, diskFile, type Hardware, hardwareOptions, SYSTEM_DISKS } from './hardware.ts';
import { note } from './progress.ts';
import { prepareRescue, type Shares } from './rescue.ts';

/** A dedicated server under QEMU, behind its listing in Robot. Each boot is a process, so that Robot can choose it. */
export class EmulatedServer {
  readonly listing: ListedServer;
  readonly hardware: Hardware;
  readonly #shares: Shares;
  readonly #monitor: string;
  #qemu?: Child;

  constructor(listing: ListedServer, hardware: Hardware, shares: Shares) {
    this.listing = listing;
    this.hardware = hardware;
    this.#shares = shares;
    this.#monitor = join(hardware.folder, 'monitor');
    for (const wwn of [...SYSTEM_DISKS, ...DATA_DISKS]) {
      writeFileSync(diskFile(hardware, wwn), '');
      truncateSync(diskFile(hardware, wwn), SYSTEM_DISKS.includes(wwn) ? 8 * 2 ** 30 : 128 * 2 ** 20);
    }
    listing.onReset = (type) => {
      note(`Robot resets the server (${type})`);
      if (type === 'sw' && this.#qemu) this.#pressCtrlAltDelete();
      else void this.powerOff().then(() => this.powerOn());
    };
  }

  async powerOn(): Promise<void> {
    const { hardware, listing } = this;
    const keys = listing.armedWith;
    listing.armedWith = undefined;
    note(`The server boots ${keys ? 'the rescue system' : 'from its disks'}`);
    const authorizedKeys = keys?.map(({ data }) => data) ?? [];
    const rescue = keys && (await prepareRescue(hardware, this.#shares, listing, authorizedKeys));
    if (rescue) listing.lastRescue = { keys, hostKeys: rescue.hostKeys, bootTime: robotTime() };

    const controls = ['-no-reboot', '-serial', 'stdio', '-monitor', `unix:${this.#monitor},server,nowait`];
    const command = ['qemu-system-x86_64', ...hardwareOptions(hardware), ...controls, ...(rescue?.qemuOptions ?? [])];
    const qemu = new Child(command, join(hardware.folder, 'console.log')).start();
    this.#qemu = qemu;
    void qemu.exited().then(() => this.#afterExit(qemu));
  }

  async powerOff(): Promise<void> {
    const qemu = this.#qemu;
    this.#qemu = undefined;
    await qemu?.stop();
  }

  digestOf(wwn: string): string {
    return createHash('sha256')
      .update(readFileSync(diskFile(this.hardware, wwn)))
      .digest('hex');
  }

  /** QEMU ends when the system reboots. */
  async #afterExit(qemu: Child): Promise<void> {
    if (qemu !== this.#qemu) return;
    if (qemu.exitCode !== 0) throw new Error(`QEMU failed: ${qemu.output.slice(-1000)}`);
    await this.powerOn();
  }

  #pressCtrlAltDelete(): void {
    // The connection stays open, since the monitor drops what it has not read when its client goes.
    connect(this.#monitor).resume().write('sendkey ctrl-alt-delete\n');
  }
}
