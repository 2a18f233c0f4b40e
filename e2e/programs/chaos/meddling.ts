import type { KubeObject } from '../../../operator/objects.ts';
import { type Action, BACKED_UP_KINDS, type ClusterFixture } from './actions.ts';

export interface MeddlingPlan {
  actions: Action[];
  /** A number in [0, 1) for each name. */
  draw: (name: string) => number;
}

/** Of the steps that find no action under way. */
const SHARE_OF_STEPS = 0.2;

/** Does a scenario's actions, one at a time, and keeps the backups that they need. */
export class Meddling {
  count = 0;
  readonly #plan: MeddlingPlan;
  readonly #fixture: ClusterFixture;
  readonly #log: string[];
  readonly #backups = new Map<string, Map<string, KubeObject>>();
  #draws = 0;
  #underWay?: Promise<unknown>;
  #failure?: unknown;

  constructor(plan: MeddlingPlan, fixture: Omit<ClusterFixture, 'backupsOf' | 'pick'>, log: string[]) {
    this.#plan = plan;
    this.#log = log;
    this.#fixture = {
      ...fixture,
      backupsOf: (object) => [...this.#versionsOf(object).values()],
      pick: (choices) => choices[Math.floor(this.#draw() * choices.length)],
    };
  }

  /** Runs `work` unless a action is under way, and lets none begin meanwhile. Says whether it has run. */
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

  /** Resolves once the action has begun. It may go on in the background. */
  async begin(where: string, isDeleting = false): Promise<void> {
    const action = this.#fixture.pick(this.#plan.actions.filter((one) => !(isDeleting && one.isNotDuringDeletion)));
    if (!action || this.#underWay) return;
    // The invariants must know of every running node before its objects are lost.
    const begun = this.#fixture.invariants.checkKubernetes().then(() => action.begin(this.#fixture));
    this.#underWay = begun
      .then((done) => {
        if (!done) return undefined;
        this.count++;
        this.#log.push(`${action.name}: ${done.what}, at ${where}`);
        return done.end?.();
      })
      .catch((error: unknown) => (this.#failure ??= error))
      .finally(() => (this.#underWay = undefined));
    await begun.catch(() => {});
  }

  async #backUp(): Promise<void> {
    if (!this.#plan.actions.some(({ name }) => name === 'restore')) return;
    const { kube } = this.#fixture.hybrid.tenant;
    for (const object of (await Promise.all(BACKED_UP_KINDS.map((kind) => kube.list(kind)))).flat()) {
      const { generation, deletionTimestamp } = object.metadata;
      // One that is taken during a action would bring that action back with no end.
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
