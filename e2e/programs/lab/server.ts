import { createHash } from 'node:crypto';
import {
  closeSync,
  createReadStream,
  fstatSync,
  openSync,
  readFileSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { Child } from '../../harness/child.ts';
import { robotTime } from '../../harness/robot/replies.ts';
import type { ListedServer } from '../../harness/robot/servers.ts';
import { DATA_DISKS, diskFile, type Hardware, hardwareOptions, nvmeWwn, SYSTEM_DISKS } from './hardware.ts';
import { note } from './progress.ts';
import { prepareRescue, type Shares } from './rescue.ts';

/** A dedicated server under QEMU, behind its listing in Robot. Each boot is a process, so that Robot can choose it. */
export class EmulatedServer {
  readonly listing: ListedServer;
  readonly hardware: Hardware;
  readonly #shares: Shares;
  readonly #monitor: string;
  #qemu?: Child;
  #monitorClient?: Socket;

  constructor(listing: ListedServer, hardware: Hardware, shares: Shares) {
    this.listing = listing;
    this.hardware = hardware;
    this.#shares = shares;
    this.#monitor = join(hardware.folder, 'monitor');
    for (const wwn of [...SYSTEM_DISKS, ...DATA_DISKS]) this.#makeBlankDisk(wwn);
    listing.onReset = (type) => {
      note(`Robot resets the server (${type})`);
      if (type === 'sw' && this.#qemu) this.#tellMonitor('sendkey ctrl-alt-delete');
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

  /** Every read and write of this NVMe disk fails until the server is switched off. */
  breakDisk(wwn: string): void {
    this.#tellMonitor(`drive_del ${this.hardware.serials.find((serial) => nvmeWwn(serial) === wwn)}`);
  }

  /** Takes an NVMe disk out. With a serial number, a blank one takes its place. The next boot shows it. */
  swapDisk(wwn: string, newSerial?: string): void {
    const { hardware } = this;
    hardware.serials = hardware.serials.flatMap((serial) => (nvmeWwn(serial) === wwn ? (newSerial ?? []) : serial));
    if (newSerial) this.#makeBlankDisk(nvmeWwn(newSerial));
  }

  speedUpDisk(): void {
    this.#tellMonitor(`block_set_io_throttle ${this.hardware.slowSerial} 0 0 0 0 0 0`);
    this.hardware.slowSerial = undefined;
  }

  writeNearEnd(wwn: string, text: string): void {
    const file = openSync(diskFile(this.hardware, wwn), 'r+');
    writeSync(file, text, fstatSync(file).size - 3 * 2 ** 20);
    closeSync(file);
  }

  async isDiskZeroed(wwn: string): Promise<boolean> {
    const zeros = Buffer.alloc(2 ** 24);
    for await (const chunk of createReadStream(diskFile(this.hardware, wwn), { highWaterMark: zeros.length })) {
      if (!zeros.subarray(0, chunk.length).equals(chunk)) return false;
    }
    return true;
  }

  /** installimage takes no disk under 7 GB. */
  #makeBlankDisk(wwn: string): void {
    writeFileSync(diskFile(this.hardware, wwn), '');
    truncateSync(diskFile(this.hardware, wwn), DATA_DISKS.includes(wwn) ? 128 * 2 ** 20 : 8 * 2 ** 30);
  }

  /** QEMU ends when the system reboots. */
  async #afterExit(qemu: Child): Promise<void> {
    if (qemu !== this.#qemu) return;
    if (qemu.exitCode !== 0) throw new Error(`QEMU failed: ${qemu.output.slice(-1000)}`);
    await this.powerOn();
  }

  #tellMonitor(command: string): void {
    // The monitor serves one client at a time, and drops what it has not read when that goes. So ours stays until the next.
    this.#monitorClient?.end();
    this.#monitorClient = connect(this.#monitor).resume();
    this.#monitorClient.write(`${command}\n`);
  }
}
