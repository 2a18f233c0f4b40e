import type { Cache } from './cache.ts';
import { hasCode } from './client.ts';
import { applyVerdicts, conditionOf } from './conditions.ts';
import type { Controller, Reconciled } from './controller.ts';
import { mergePatch } from './merge-patch.ts';
import type { RuntimeMetrics } from './metrics.ts';
import { type KubeObject, keyOf, removeFinalizers, setEntry, versionOf } from './objects.ts';
import { Stalled } from './outcomes.ts';
import { BLOCK_MOVE_ANNOTATION, Pass, type Runtime } from './pass.ts';
import { backoffMs, WorkQueue } from './queue.ts';

type Result = 'done' | 'waiting' | 'stalled' | 'conflict' | 'error';

/** What is remembered of an object between passes. */
interface Memory {
  subscriptions: (() => void)[];
  failures: number;
  conflicts: number;
  /** The version that the last pass ended on, so that its own writes do not wake it. */
  version?: bigint;
  isRunning: boolean;
}

/** What the controllers of one kind share. */
export interface Peers {
  conditionTypes: Set<string>;
  /** Those that are running. */
  passes: Set<{ object: KubeObject; isBlockingMove: boolean }>;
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
  readonly #memories = new Map<string, Memory>();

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
    for (const memory of this.#memories.values()) resubscribe(memory, []);
  }

  get #summary(): string {
    return this.#controller.summary ?? 'Ready';
  }

  #wakeIfChanged(key: string): void {
    const [memory, object] = [this.#memories.get(key), this.#cache.get(key)];
    if (memory?.isRunning) return;
    if (!object || versionOf(object) !== memory?.version) this.#queue.add(key);
  }

  /** What failed while the API server was away must not sit out the backoff that it built up then. */
  #retryAfterOutage(): void {
    if (this.#cache.failure) return;
    for (const [key, memory] of this.#memories) {
      if (memory.failures > 0) this.#queue.add(key);
      memory.failures = 0;
    }
  }

  async #process(key: string): Promise<void> {
    const memory = this.#memories.get(key) ?? { subscriptions: [], failures: 0, conflicts: 0, isRunning: false };
    const object = this.#cache.get(key);
    if (!object) {
      resubscribe(memory, []);
      this.#memories.delete(key);
      return;
    }
    this.#memories.set(key, memory);
    memory.isRunning = true;
    const pass = new Pass(this.#runtime, this.#controller, object, () => this.#queue.add(key));
    const finish = this.#metrics.startPass(this.#controller.name);
    this.#peers.passes.add(pass);
    const result = await this.#run(pass).catch((error: unknown) => this.#classify(pass, error));
    this.#peers.passes.delete(pass);
    finish(result);

    resubscribe(memory, pass.subscriptions);
    if (result === 'error') pass.retryAfter(backoffMs(memory.failures++, FIRST_RETRY_MS, LAST_RETRY_MS));
    else if (result === 'conflict') pass.retryAfter(backoffMs(memory.conflicts++, 50, 5000));
    else memory.failures = memory.conflicts = 0;
    if (Number.isFinite(pass.retryAfterMs)) this.#queue.addAfter(key, pass.retryAfterMs);
    memory.version = versionOf(pass.object);
    memory.isRunning = false;
    this.#wakeIfChanged(key);
  }

  async #run(pass: Pass<T>): Promise<Result> {
    const statusBefore = pass.object.status ?? {};
    const gate = pass.checkGate();
    if (gate === 'ignored') return 'done';
    if (this.#summary === 'Ready') {
      pass.setCondition('Paused', { isTrue: gate === 'paused', reason: gate === 'paused' ? 'Paused' : 'NotPaused' });
    }
    const result = gate === 'paused' ? 'waiting' : await this.#attempt(pass);

    const isFinalized = result === 'done' && pass.object.metadata.deletionTimestamp !== undefined;
    if (result === 'conflict') return result;
    pass.isBlockingMove = false;
    await pass.update((draft) => {
      for (const change of pass.deferred) change(draft);
      // Also left by a process that was killed in mid-write.
      if (!this.#isMoveBlocked(draft)) setEntry(draft, 'annotations', BLOCK_MOVE_ANNOTATION);
      if (isFinalized) removeFinalizers(draft, this.#controller.finalizers ?? []);
    });
    if (result === 'waiting' && gate === 'open' && this.#keepsQuiet(pass)) return result;
    if (!isFinalized && this.#controller.hasStatus !== false) await this.#writeStatus(pass, statusBefore);
    return result;
  }

  /** If so, the pass is run again when the quiet start ends. */
  #keepsQuiet(pass: Pass<T>): boolean {
    const { metadata, status } = pass.object;
    const { quietStartMs } = this.#controller;
    const leftMs = quietStartMs ? Date.parse(metadata.creationTimestamp) + quietStartMs - Date.now() : 0;
    if (leftMs <= 0 || status?.conditions) return false;
    pass.retryAfter(leftMs);
    return true;
  }

  #isMoveBlocked({ metadata: { uid } }: T): boolean {
    return [...this.#peers.passes].some((pass) => pass.isBlockingMove && pass.object.metadata.uid === uid);
  }

  async #attempt(pass: Pass<T>): Promise<Result> {
    const { deletionTimestamp, finalizers } = pass.object.metadata;
    try {
      if (!deletionTimestamp) await this.#controller.reconcile(pass);
      else if (this.#controller.finalizers?.some((name) => finalizers?.includes(name))) {
        await this.#controller.finalize?.(pass);
      }
      if (!pass.verdicts.has(this.#summary)) pass.setCondition(this.#summary, { isTrue: true, reason: 'Ready' });
      return 'done';
    } catch (error) {
      const result = this.#classify(pass, error);
      const verdict = pass.verdictOn(error);
      pass.setCondition(this.#summary, verdict);
      const reported = conditionOf(pass.object, this.#summary);
      if (result === 'stalled' && reported?.reason !== verdict.reason) pass.warn(verdict.reason, verdict.message ?? '');
      return result;
    }
  }

  #classify(pass: Pass<T>, error: unknown): Result {
    const known = pass.explain(error);
    if (known) return known instanceof Stalled ? 'stalled' : 'waiting';
    // The cache was behind, or we are shutting down: neither is news for the object's status.
    const conflicts = this.#memories.get(keyOf(pass.object.metadata))?.conflicts ?? 0;
    const isBehind = (hasCode(error, 409) || hasCode(error, 404)) && conflicts < QUIET_CONFLICTS;
    if (isBehind || this.#runtime.signal.aborted) {
      pass.log.debug({ error: (error as Error).message }, 'Pass was out of date');
      return 'conflict';
    }
    pass.log.error({ error: (error as Error).message }, 'Pass failed; retrying');
    return 'error';
  }

  /** Applies this pass's changes to the newest status, which the kind's other controllers write too. */
  async #writeStatus(pass: Pass<T>, statusBefore: object): Promise<void> {
    const { resource } = this.#controller;
    const { store } = this.#runtime;
    const changedFields = Object.keys(mergePatch(statusBefore, pass.status) ?? {});
    const change = (draft: T): void => {
      const status: Record<string, unknown> = { ...draft.status };
      for (const field of changedFields) status[field] = (pass.status as Record<string, unknown>)[field];
      // Cluster API prefers this older list, so a stale one would hide our conditions.
      delete status.v1beta2;
      const known = draft.status?.conditions?.filter(({ type }) => this.#peers.conditionTypes.has(type)) ?? [];
      const { generation } = pass.object.metadata;
      const verdicts = new Map(pass.verdicts);
      // A spec that this pass has not seen may not be ready. The pass that it wakes will say.
      if (draft.metadata.generation !== generation && verdicts.get(this.#summary)?.isTrue)
        verdicts.delete(this.#summary);
      draft.status = { ...status, conditions: applyVerdicts(known, verdicts, generation) };
    };
    // Running the pass again would not do: the status may record something that it has just done at Hetzner.
    let latest: T | undefined = pass.latest;
    for (let attempt = 1; latest?.metadata.uid === pass.object.metadata.uid; attempt++) {
      try {
        const written = await store.update(resource, latest, change, 'status');
        // A change that this pass has not seen must still wake the object.
        if (latest === pass.object) pass.object = written;
        return;
      } catch (error) {
        if (!hasCode(error, 409) || attempt === STATUS_ATTEMPTS) throw error;
        latest = await store.client.get(resource, pass.object.metadata);
      }
    }
  }
}

/** The new subscriptions are already in place, so what both passes use stays open. */
function resubscribe(memory: Memory, subscriptions: (() => void)[]): void {
  for (const unsubscribe of memory.subscriptions) unsubscribe();
  memory.subscriptions = subscriptions;
}
