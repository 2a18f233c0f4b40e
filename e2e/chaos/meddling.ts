import type { KubeObject } from '../../operator/objects.ts';
import { BACKED_UP_KINDS, type Deed, type Scene } from './deeds.ts';

export interface MeddlingPlan {
  deeds: Deed[];
  /** A number in [0, 1) for each name. */
  draw: (name: string) => number;
}

/** Of the steps that find no deed under way. */
const SHARE_OF_STEPS = 0.2;

/** Does a life's deeds, one at a time, and keeps the backups that they need. */
export class Meddling {
  count = 0;
  readonly #plan: MeddlingPlan;
  readonly #scene: Scene;
  readonly #log: string[];
  readonly #backups = new Map<string, Map<string, KubeObject>>();
  #draws = 0;
  #underWay?: Promise<unknown>;
  #failure?: unknown;

  constructor(plan: MeddlingPlan, scene: Omit<Scene, 'backupsOf' | 'pick'>, log: string[]) {
    this.#plan = plan;
    this.#log = log;
    this.#scene = {
      ...scene,
      backupsOf: (object) => [...this.#versionsOf(object).values()],
      pick: (choices) => choices[Math.floor(this.#draw() * choices.length)],
    };
  }

  /** Runs `work` unless a deed is under way, and lets none begin meanwhile. Says whether it has run. */
  async whenIdle(work: () => Promise<void>): Promise<boolean> {
    if (this.#failure) throw this.#failure;
    if (this.#underWay) return false;
    this.#underWay = work();
    await this.#underWay.finally(() => (this.#underWay = undefined));
    return true;
  }

  async atStep(where: string, isDeleting: boolean): Promise<void> {
    await this.#backUp();
    if (this.#draw() < SHARE_OF_STEPS) await this.begin(where, isDeleting);
  }

  /** Resolves once the deed has begun. It may go on in the background. */
  async begin(where: string, isDeleting = false): Promise<void> {
    const deed = this.#scene.pick(this.#plan.deeds.filter((one) => !(isDeleting && one.isNotDuringDeletion)));
    if (!deed || this.#underWay) return;
    // The invariants must know of every running node before its objects are lost.
    const begun = this.#scene.invariants.checkKubernetes().then(() => deed.begin(this.#scene));
    this.#underWay = begun
      .then((done) => {
        if (!done) return undefined;
        this.count++;
        this.#log.push(`${deed.name}: ${done.what}, at ${where}`);
        return done.end?.();
      })
      .catch((error: unknown) => (this.#failure ??= error))
      .finally(() => (this.#underWay = undefined));
    await begun.catch(() => {});
  }

  async #backUp(): Promise<void> {
    if (!this.#plan.deeds.some(({ name }) => name === 'restore')) return;
    const { kube } = this.#scene.hybrid.tenant;
    for (const object of (await Promise.all(BACKED_UP_KINDS.map((kind) => kube.list(kind)))).flat()) {
      const { generation, deletionTimestamp } = object.metadata;
      // One that is taken during a deed would bring that deed back with no end.
      if (!deletionTimestamp && !this.#underWay)
        this.#versionsOf(object).set(`${object.metadata.uid} ${generation}`, object);
    }
  }

  #versionsOf({ kind, metadata }: KubeObject): Map<string, KubeObject> {
    const key = `${kind} ${metadata.name}`;
    const versions = this.#backups.get(key) ?? new Map<string, KubeObject>();
    this.#backups.set(key, versions);
    return versions;
  }

  #draw(): number {
    return this.#plan.draw(String(this.#draws++));
  }
}
