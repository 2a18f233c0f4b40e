import { Backoff } from '../time/backoff.ts';
import { hasCode } from './client.ts';
import { Stalled } from './outcomes.ts';
import { WorkQueue } from './queue.ts';
import type { Reconciled, Runtime, Scope } from './scope.ts';

export type Result = 'done' | 'waiting' | 'stalled' | 'conflict' | 'error';
type AnyScope = Pick<Scope<Reconciled>, 'subscriptions' | 'requeueAfter' | 'requeueAfterMs' | 'explain' | 'log'>;

const DEFAULT_CONCURRENCY = 20;
/** A lagging cache does not explain more conflicts in a row than this, so further ones are reported. */
const QUIET_CONFLICTS = 7;
const AFTER_ERROR = { firstMs: 500, longestMs: 5 * 60_000 };
const AFTER_CONFLICT = { firstMs: 50, longestMs: 5000 };

/** What every controller has: a queue of keys, and for each key its watches and its backoff. */
export class ReconcileLoop {
  readonly queue: WorkQueue;
  readonly #runtime: Runtime;
  readonly #name: string;
  readonly #subscriptions = new Map<string, (() => void)[]>();
  readonly #errors: Backoff;
  readonly #conflicts: Backoff;

  constructor(
    runtime: Runtime,
    { name, concurrency = DEFAULT_CONCURRENCY }: { name: string; concurrency?: number },
    process: (key: string) => Promise<void>,
  ) {
    this.#runtime = runtime;
    this.#name = name;
    this.#errors = new Backoff(runtime.clock);
    this.#conflicts = new Backoff(runtime.clock);
    this.queue = new WorkQueue(runtime.clock, process, concurrency);
    runtime.metrics.queues.set(this.queue, name);
  }

  /** Subscriptions outlive their reconcile. A closure that was made inside it would keep all its objects in memory. */
  wakerOf(key: string): () => void {
    return () => this.queue.add(key);
  }

  /** Runs one reconcile, keeps what it watched in place of what the last one did, and schedules its retry. */
  async run(key: string, scope: AnyScope, reconcile: () => Promise<Result>): Promise<void> {
    const finish = this.#runtime.metrics.startReconcile(this.#name);
    const result = await reconcile().catch((error: unknown) => this.classify(key, scope, error));
    finish(result);
    if (result === 'error') scope.requeueAfter(this.#errors.fail(key, AFTER_ERROR).pauseMs);
    else if (result === 'conflict') scope.requeueAfter(this.#conflicts.fail(key, AFTER_CONFLICT).pauseMs);
    else for (const backoff of [this.#errors, this.#conflicts]) backoff.clear(key);
    // The new subscriptions are already in place, so what both reconciles use stays open.
    this.#unsubscribe(key);
    this.#subscriptions.set(key, scope.subscriptions);
    if (Number.isFinite(scope.requeueAfterMs)) this.queue.addAfter(key, scope.requeueAfterMs);
  }

  classify(key: string, scope: AnyScope, error: unknown): Result {
    const known = scope.explain(error);
    if (known) return known instanceof Stalled ? 'stalled' : 'waiting';
    // The cache was behind, or we are shutting down: neither belongs in the object's status.
    const conflicts = this.#conflicts.last(key)?.failures ?? 0;
    const isBehind = (hasCode(error, 409) || hasCode(error, 404)) && conflicts < QUIET_CONFLICTS;
    if (isBehind || this.#runtime.signal.aborted) {
      scope.log.debug({ error: (error as Error).message }, 'Reconcile was out of date');
      return 'conflict';
    }
    scope.log.error({ error: (error as Error).message }, 'Reconcile failed; retrying');
    return 'error';
  }

  /** Called when the API server is back, so that keys which failed in the outage do not wait out their backoff. */
  retryFailed(): void {
    for (const key of this.#errors.clearAll()) this.queue.add(key);
  }

  forget(key: string): void {
    this.#unsubscribe(key);
    for (const backoff of [this.#errors, this.#conflicts]) backoff.clear(key);
  }

  async stop(): Promise<void> {
    await this.queue.stop();
    for (const key of this.#subscriptions.keys()) this.forget(key);
    this.#runtime.metrics.queues.delete(this.queue);
  }

  #unsubscribe(key: string): void {
    for (const unsubscribe of this.#subscriptions.get(key) ?? []) unsubscribe();
    this.#subscriptions.delete(key);
  }
}
