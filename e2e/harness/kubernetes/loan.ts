import type { ChildProcess } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { Child } from '../child.ts';
import { type Blueprint, blueprintFor, ControlPlane, type ControlPlaneOptions } from './control-plane.ts';
import { type Entry, restoreSnapshot, snapshotOf } from './etcd.ts';

/** It outlives the modules of the test file that made it, so it holds no instance of their classes. */
interface Spare {
  blueprint: Blueprint;
  /** What etcd held before the first test. */
  snapshot?: Entry[];
  /** By the path of their logs. */
  processes: Map<string, ChildProcess | undefined>;
}

/** The control planes that a Jest worker passes from one test file to the next, since starting one takes seconds. */
export interface Spares {
  folder: string;
  byRole: Map<string, Spare>;
}

/** A control plane for one test file. Its objects are as when it was new; its metrics and logs carry over. */
export class Loan {
  readonly plane: ControlPlane;
  readonly #spare: Spare;
  readonly #giveBack: () => void;
  readonly #children: Child[] = [];

  /** `install` runs only for a control plane that is really new. */
  static async take(
    spares: Spares,
    { role, address }: Omit<ControlPlaneOptions, 'folder'>,
    install?: (plane: ControlPlane) => Promise<void>,
  ): Promise<Loan> {
    const found = spares.byRole.get(role);
    spares.byRole.delete(role);
    const spare: Spare = found ?? {
      blueprint: await blueprintFor({ role, address, folder: mkdtempSync(join(spares.folder, `${role}-`)) }),
      processes: new Map(),
    };
    const loan = new Loan(spare, () => spares.byRole.set(role, spare));
    const { plane } = loan;
    loan.run(plane.etcd);
    loan.run(plane.apiServer);
    try {
      await plane.untilReady();
      if (spare.snapshot) await restoreSnapshot(plane.etcdUrl, spare.snapshot);
      else await install?.(plane);
      spare.snapshot ??= await snapshotOf(plane.etcdUrl);
    } catch (error) {
      await plane.stop();
      throw error;
    }
    return loan;
  }

  private constructor(spare: Spare, giveBack: () => void) {
    this.plane = new ControlPlane(spare.blueprint);
    this.#spare = spare;
    this.#giveBack = giveBack;
  }

  /** For a program that is passed on with the control plane. */
  run(child: Child): void {
    this.#children.push(child.takeOver(this.#spare.processes.get(child.logPath)));
  }

  async end(): Promise<void> {
    for (const child of this.#children) this.#spare.processes.set(child.logPath, child.handOver());
    await this.plane.stop();
    this.#giveBack();
  }
}
