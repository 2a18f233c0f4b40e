import type { Cache } from './cache.ts';
import { conditionOf, mergeConditions } from './conditions.ts';
import type { Controller } from './controller.ts';
import { mergePatch } from './merge-patch.ts';
import { type KubeObject, keyOf, removeFinalizers, setEntry, versionOf } from './objects.ts';
import { ReconcileLoop, type Result } from './reconcile-loop.ts';
import type { Reconciled } from './scope.ts';
import { BLOCK_MOVE_ANNOTATION, type Runtime, Scope } from './scope.ts';

/** What the controllers of one kind share. */
export interface Peers {
  conditionTypes: Set<string>;
  /** Those that are running. */
  scopes: Set<{ object: KubeObject; isBlockingMove: boolean }>;
}

type Task = 'reconcile' | 'finalize' | 'nothing';

/** In a burst each write delays the other objects, so every 50 quiet objects add one `quietStartMs` to the quiet start. */
const QUIET_BURST = { objects: 50, mostPeriods: 6 };

/** For kstatus, and so Flux: Reconciling and Stalled are there only while they are true. */
function reportProgress<T extends Reconciled>(scope: Scope<T>, result: Result): void {
  const ready = scope.conditions.get('Ready');
  const cause = result === 'done' || !ready ? undefined : { ...ready, isTrue: true };
  const isStalled = result === 'stalled' || scope.isStalledByAnother;
  scope.setCondition('Stalled', isStalled ? cause : undefined);
  scope.setCondition('Reconciling', isStalled ? undefined : cause);
  scope.status.observedGeneration = scope.object.metadata.generation;
}

/** Drives one controller: queues its objects, and owns pausing, finalizers and status. */
export class Runner<T extends Reconciled> {
  readonly #runtime: Runtime;
  readonly #controller: Controller<T>;
  readonly #peers: Peers;
  readonly #cache: Cache<T>;
  readonly #loop: ReconcileLoop;
  /** The version that each object's last reconcile ended on, so that its own writes do not wake it. */
  readonly #versions = new Map<string, bigint | 'running'>();
  /** The objects that are in their quiet start. */
  readonly #quiet = new Set<string>();

  constructor(runtime: Runtime, controller: Controller<T>, peers: Peers) {
    this.#runtime = runtime;
    this.#controller = controller;
    this.#peers = peers;
    this.#cache = runtime.store.cache(controller.resource);
    this.#loop = new ReconcileLoop(runtime, controller, (key) => this.#process(key));
    this.#cache.onChange((key) => this.#wakeIfChanged(key));
    this.#cache.health(() => this.#cache.failure || this.#loop.retryFailed());
    for (const object of this.#cache.list()) this.#loop.queue.add(keyOf(object.metadata));
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  get #summary(): string {
    return this.#controller.summary ?? 'Ready';
  }

  #wakeIfChanged(key: string): void {
    const [version, object] = [this.#versions.get(key), this.#cache.get(key)];
    if (version !== 'running' && (!object || versionOf(object) !== version)) this.#loop.queue.add(key);
  }

  async #process(key: string): Promise<void> {
    const object = this.#cache.get(key);
    this.#quiet.delete(key);
    if (!object) {
      this.#versions.delete(key);
      return this.#loop.forget(key);
    }
    this.#versions.set(key, 'running');
    const scope = new Scope(this.#runtime, this.#controller, object, this.#loop.wakerOf(key));
    this.#peers.scopes.add(scope);
    await this.#loop.run(key, scope, async () => {
      const result = await this.#run(scope).catch((error: unknown) => this.#loop.classify(key, scope, error));
      if (scope.keptOnFailure && (result === 'conflict' || result === 'error'))
        await this.#runtime.store.amend(this.#controller.resource, scope.object, scope.keptOnFailure);
      return result;
    });
    this.#peers.scopes.delete(scope);
    this.#versions.set(key, versionOf(scope.object));
    this.#wakeIfChanged(key);
  }

  async #run(scope: Scope<T>): Promise<Result> {
    const statusBefore = scope.object.status ?? {};
    const predicate = scope.checkPredicate();
    if (predicate === 'ignored') return 'done';
    if (this.#summary === 'Ready') {
      scope.setCondition('Paused', {
        isTrue: predicate === 'paused',
        reason: predicate === 'paused' ? 'Paused' : 'NotPaused',
      });
    }
    const task = predicate === 'paused' ? undefined : this.#taskFor(scope);
    const result = task ? await this.#attempt(scope, task) : 'waiting';

    const isFinalized = result === 'done' && task === 'finalize';
    if (result === 'conflict') return result;
    scope.isBlockingMove = false;
    await this.#writeLastChanges(scope, isFinalized);
    if (result === 'waiting' && predicate === 'active' && this.#keepsQuiet(scope)) return result;
    if (predicate === 'active' && this.#summary === 'Ready') reportProgress(scope, result);
    const isOver = isFinalized || task === 'nothing';
    // A kind's secondary controller that has stopped must not leave its condition True while the deletion goes on.
    if (isOver) scope.setCondition(this.#summary);
    const isSilent = this.#controller.hasStatus === false || (isOver && this.#summary === 'Ready');
    if (!isSilent) await this.#writeStatus(scope, statusBefore);
    return result;
  }

  #taskFor(scope: Scope<T>): Task {
    const { deletionTimestamp, finalizers } = scope.object.metadata;
    if (!deletionTimestamp || this.#controller.isStillInUse?.(scope, scope.object)) return 'reconcile';
    return this.#controller.finalizers?.some((name) => finalizers?.includes(name)) ? 'finalize' : 'nothing';
  }

  async #writeLastChanges(scope: Scope<T>, isFinalized: boolean): Promise<void> {
    // The annotation may also have been left by a process that was killed in mid-write.
    const hasMoveBlock = scope.object.metadata.annotations?.[BLOCK_MOVE_ANNOTATION] !== undefined;
    if (scope.deferred.length === 0 && !hasMoveBlock && !isFinalized) return;
    await scope.update((draft) => {
      for (const change of scope.deferred) change(draft);
      if (!this.#isMoveBlocked(draft)) setEntry(draft, 'annotations', BLOCK_MOVE_ANNOTATION);
      if (isFinalized) removeFinalizers(draft, this.#controller.finalizers ?? []);
    });
  }

  /** Whether to write no status yet (see `quietStartMs`). If so, the object is requeued for the end of that time. */
  #keepsQuiet(scope: Scope<T>): boolean {
    const { metadata, status } = scope.object;
    const { quietStartMs } = this.#controller;
    if (!quietStartMs || status?.conditions) return false;
    const periods = Math.min(1 + Math.floor(this.#quiet.size / QUIET_BURST.objects), QUIET_BURST.mostPeriods);
    const leftMs = periods * quietStartMs - scope.clock.since(metadata.creationTimestamp);
    if (leftMs <= 0) return false;
    this.#quiet.add(keyOf(metadata));
    scope.requeueAfter(leftMs);
    return true;
  }

  #isMoveBlocked({ metadata: { uid } }: T): boolean {
    return [...this.#peers.scopes].some((scope) => scope.isBlockingMove && scope.object.metadata.uid === uid);
  }

  async #attempt(scope: Scope<T>, task: Task): Promise<Result> {
    try {
      if (task !== 'nothing') await this.#controller[task]?.(scope);
      if (!scope.conditions.has(this.#summary)) scope.setCondition(this.#summary, { isTrue: true, reason: 'Ready' });
      return 'done';
    } catch (error) {
      const result = this.#loop.classify(keyOf(scope.object.metadata), scope, error);
      const condition = scope.conditionFor(error);
      scope.setCondition(this.#summary, condition);
      const reported = conditionOf(scope.object, this.#summary);
      if (result === 'stalled' && reported?.reason !== condition.reason)
        scope.warn(condition.reason, condition.message ?? '');
      return result;
    }
  }

  /** Applies this reconcile's changes to the newest status, which the kind's other controllers write too. */
  async #writeStatus(scope: Scope<T>, statusBefore: object): Promise<void> {
    const { resource } = this.#controller;
    const { store } = this.#runtime;
    const changedFields = Object.keys(mergePatch(statusBefore, scope.status) ?? {});
    const change = (draft: T): void => {
      const status: Record<string, unknown> = { ...draft.status };
      for (const field of changedFields) status[field] = (scope.status as Record<string, unknown>)[field];
      // Cluster API prefers this older list, so a stale one would hide our conditions.
      delete status.v1beta2;
      const known = draft.status?.conditions?.filter(({ type }) => this.#peers.conditionTypes.has(type)) ?? [];
      const { generation } = scope.object.metadata;
      const conditions = new Map(scope.conditions);
      // The spec has changed meanwhile, so do not report success: the next reconcile judges the new spec.
      if (draft.metadata.generation !== generation && conditions.get(this.#summary)?.isTrue)
        conditions.delete(this.#summary);
      const merged = mergeConditions(scope.clock, known, conditions, generation);
      const hasNothingToSay = !draft.status && merged.length + changedFields.length === 0;
      if (!hasNothingToSay) draft.status = { ...status, conditions: merged };
    };
    // Running the reconcile again would not do: the status may record something that it has just done at Hetzner.
    const amended = await store.amend(resource, scope.object, change, 'status');
    // A change that this reconcile has not seen must still wake the object.
    if (amended?.basis === scope.object) scope.object = amended.written;
  }
}
