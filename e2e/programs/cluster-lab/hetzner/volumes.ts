import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { SimulatedVolume } from '../../../harness/cloud/model.ts';

/** Each volume is a folder. It is in a server's /dev/disk/by-id while it is attached there, and out of reach otherwise. */
export class VolumeFolders {
  readonly #detached: string;
  readonly #owner: number;
  readonly #paths = new Map<SimulatedVolume, string>();

  /** `owner` is the user that the containers' root is outside. */
  constructor(detached: string, owner: number) {
    this.#detached = detached;
    this.#owner = owner;
    mkdirSync(detached);
  }

  /** guest/boot.sh mounts the disk's folder `by-id`. */
  attach(volume: SimulatedVolume, disk: string): void {
    this.#move(volume, join(disk, 'by-id', basename(volume.linux_device)));
  }

  detach(volume: SimulatedVolume): void {
    this.#move(volume, join(this.#detached, `${volume.id}-${volume.name}`));
  }

  /** A mount would follow a folder that is renamed. With a copy, one that is left on the last server breaks. */
  #move(volume: SimulatedVolume, to: string): void {
    const from = this.#paths.get(volume);
    if (from) {
      execFileSync('cp', ['--archive', from, to]);
      rmSync(from, { recursive: true });
    } else {
      execFileSync('install', ['--directory', `--owner=${this.#owner}`, `--group=${this.#owner}`, to]);
    }
    this.#paths.set(volume, to);
  }
}
