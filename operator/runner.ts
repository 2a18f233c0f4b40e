import type { Cache } from './cache.ts';
import { hasCode } from './client.ts';
import { conditionOf, mergeConditions } from './conditions.ts';
import type { Controller, Reconciled } from './controller.ts';
import { mergePatch } from './merge-patch.ts';
import type { RuntimeMetrics } from './metrics.ts';
import { type KubeObject, keyOf, removeFinalizers, setEntry, versionOf } from './objects.ts';
import { Stalled } from './outcomes.ts';
import { backoffMs, WorkQueue } from './queue.ts';
import { BLOCK_MOVE_ANNOTATION, type Runtime, Scope } from './scope.ts';

type Result = 'done' | 'waiting' | 'stalled' | 'conflict' | 'error';

/** What is remembered of an object between reconciles. */
interface ObjectState {
  subscriptions: (() => void)[];
  failures: number;
  conflicts: number;
  /** The version that the last reconcile ended on, so that its own writes do not wake it. */
  version?: bigint;
  isRunning: boolean;
}

/** What the controllers of one kind share. */
export interface Peers {
  conditionTypes: Set<string>;
  /** Those that are running. */
  scopes: Set<{ object: KubeObject; isBlockingMove: boolean }>;
}

const DEFAULT_CONCURRENCY = 20;
/** A lagging cache does not explain more conflicts in a row than this, so further ones are reported. */
const QUIET_CONFLICTS = 7;
const STATUS_ATTEMPTS = 3;
const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 5 * 60_000;

/** Drives one controller: queues its objects, and owns pausing, finalizers, status and retries. */
export class Runner<T extends Reconciled> {
  readonly #runtime: Runtime;
  readonly #controller: Controller<T>;
  readonly #metrics: RuntimeMetrics;
  readonly #peers: Peers;
  readonly #cache: Cache<T>;
  readonly #queue: WorkQueue;
  readonly #states = new Map<string, ObjectState>();

  constructor(runtime: Runtime, controller: Controller<T>, peers: Peers, metrics: RuntimeMetrics) {
    this.#runtime = runtime;
    this.#controller = controller;
    this.#metrics = metrics;
    this.#peers = peers;
    this.#cache = runtime.store.cache(controller.resource);
    this.#queue = new WorkQueue((key) => this.#process(key), controller.concurrency ?? DEFAULT_CONCURRENCY);
    metrics.trackQueue(controller.name, this.#queue);
    this.#cache.onChange((key) => this.#wakeIfChanged(key));
    this.#cache.health(() => this.#retryAfterOutage());
    for (const object of this.#cache.list()) this.#queue.add(keyOf(object.metadata));
  }

  async stop(): Promise<void> {
    await this.#queue.stop();
    for (const state of this.#states.values()) resubscribe(state, []);
  }

  get #summary(): string {
    return this.#controller.summary ?? 'Ready';
  }

  #wakeIfChanged(key: string): void {
    const [state, object] = [this.#states.get(key), this.#cache.get(key)];
    if (state?.isRunning) return;
    if (!object || versionOf(object) !== state?.version) this.#queue.add(key);
  }

  /** What failed while the API server was away must not sit out the backoff that it built up then. */
  #retryAfterOutage(): void {
    if (this.#cache.failure) return;
    for (const [key, state] of this.#states) {
      if (state.failures > 0) this.#queue.add(key);
      state.failures = 0;
    }
  }

  async #process(key: string): Promise<void> {
    const state = this.#states.get(key) ?? { subscriptions: [], failures: 0, conflicts: 0, isRunning: false };
    const object = this.#cache.get(key);
    if (!object) {
      resubscribe(state, []);
      this.#states.delete(key);
      return;
    }
    this.#states.set(key, state);
    state.isRunning = true;
    const scope = new Scope(this.#runtime, this.#controller, object, () => this.#queue.add(key));
    const finish = this.#metrics.startReconcile(this.#controller.name);
    this.#peers.scopes.add(scope);
    const result = await this.#run(scope).catch((error: unknown) => this.#classify(scope, error));
    this.#peers.scopes.delete(scope);
    finish(result);

    resubscribe(state, scope.subscriptions);
    if (result === 'error') scope.requeueAfter(backoffMs(state.failures++, FIRST_RETRY_MS, LAST_RETRY_MS));
    else if (result === 'conflict') scope.requeueAfter(backoffMs(state.conflicts++, 50, 5000));
    else state.failures = state.conflicts = 0;
    if (Number.isFinite(scope.requeueAfterMs)) this.#queue.addAfter(key, scope.requeueAfterMs);
    state.version = versionOf(scope.object);
    state.isRunning = false;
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
    const result = predicate === 'paused' ? 'waiting' : await this.#attempt(scope);

    const isFinalized = result === 'done' && scope.object.metadata.deletionTimestamp !== undefined;
    if (result === 'conflict') return result;
    scope.isBlockingMove = false;
    await scope.update((draft) => {
      for (const change of scope.deferred) change(draft);
      // Also left by a process that was killed in mid-write.
      if (!this.#isMoveBlocked(draft)) setEntry(draft, 'annotations', BLOCK_MOVE_ANNOTATION);
      if (isFinalized) removeFinalizers(draft, this.#controller.finalizers ?? []);
    });
    if (result === 'waiting' && predicate === 'active' && this.#keepsQuiet(scope)) return result;
    if (!isFinalized && this.#controller.hasStatus !== false) await this.#writeStatus(scope, statusBefore);
    return result;
  }

  /** If so, the reconcile is run again when the quiet start ends. */
  #keepsQuiet(scope: Scope<T>): boolean {
    const { metadata, status } = scope.object;
    const { quietStartMs } = this.#controller;
    const leftMs = quietStartMs ? Date.parse(metadata.creationTimestamp) + quietStartMs - Date.now() : 0;
    if (leftMs <= 0 || status?.conditions) return false;
    scope.requeueAfter(leftMs);
    return true;
  }

  #isMoveBlocked({ metadata: { uid } }: T): boolean {
    return [...this.#peers.scopes].some((scope) => scope.isBlockingMove && scope.object.metadata.uid === uid);
  }

  async #attempt(scope: Scope<T>): Promise<Result> {
    const { deletionTimestamp, finalizers } = scope.object.metadata;
    try {
      if (!deletionTimestamp) await this.#controller.reconcile(scope);
      else if (this.#controller.finalizers?.some((name) => finalizers?.includes(name))) {
        await this.#controller.finalize?.(scope);
      }
      if (!scope.conditions.has(this.#summary)) scope.setCondition(this.#summary, { isTrue: true, reason: 'Ready' });
      return 'done';
    } catch (error) {
      const result = this.#classify(scope, error);
      const condition = scope.conditionFor(error);
      scope.setCondition(this.#summary, condition);
      const reported = conditionOf(scope.object, this.#summary);
      if (result === 'stalled' && reported?.reason !== condition.reason)
        scope.warn(condition.reason, condition.message ?? '');
      return result;
    }
  }

  #classify(scope: Scope<T>, error: unknown): Result {
    const known = scope.explain(error);
    if (known) return known instanceof Stalled ? 'stalled' : 'waiting';
    // The cache was behind, or we are shutting down: neither is news for the object's status.
    const conflicts = this.#states.get(keyOf(scope.object.metadata))?.conflicts ?? 0;
    const isBehind = (hasCode(error, 409) || hasCode(error, 404)) && conflicts < QUIET_CONFLICTS;
    if (isBehind || this.#runtime.signal.aborted) {
      scope.log.debug({ error: (error as Error).message }, 'Reconcile was out of date');
      return 'conflict';
    }
    scope.log.error({ error: (error as Error).message }, 'Reconcile failed; retrying');
    return 'error';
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
      // A spec that this reconcile has not seen may not be ready. The reconcile that it wakes will say.
      if (draft.metadata.generation !== generation && conditions.get(this.#summary)?.isTrue)
        conditions.delete(this.#summary);
      draft.status = { ...status, conditions: mergeConditions(known, conditions, generation) };
    };
    // Running the reconcile again would not do: the status may record something that it has just done at Hetzner.
    let latest: T | undefined = scope.latest;
    for (let attempt = 1; latest?.metadata.uid === scope.object.metadata.uid; attempt++) {
      try {
        const written = await store.update(resource, latest, change, 'status');
        // A change that this reconcile has not seen must still wake the object.
        if (latest === scope.object) scope.object = written;
        return;
      } catch (error) {
        if (!hasCode(error, 409) || attempt === STATUS_ATTEMPTS) throw error;
        latest = await store.client.get(resource, scope.object.metadata);
      }
    }
  }
}

/** The new subscriptions are already in place, so what both reconciles use stays open. */
function resubscribe(state: ObjectState, subscriptions: (() => void)[]): void {
  for (const unsubscribe of state.subscriptions) unsubscribe();
  state.subscriptions = subscriptions;
}
