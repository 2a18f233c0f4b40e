import { hasCode } from './client.ts';
import { Stalled } from './outcomes.ts';
import { backoffMs, WorkQueue } from './queue.ts';
import type { Reconciled, Runtime, Scope } from './scope.ts';

export type Result = 'done' | 'waiting' | 'stalled' | 'conflict' | 'error';
type AnyScope = Pick<Scope<Reconciled>, 'subscriptions' | 'requeueAfter' | 'requeueAfterMs' | 'explain' | 'log'>;

const DEFAULT_CONCURRENCY = 20;
/** A lagging cache does not explain more conflicts in a row than this, so further ones are reported. */
const QUIET_CONFLICTS = 7;
const FIRST_RETRY_MS = 500;
const LAST_RETRY_MS = 5 * 60_000;

/** What every controller has: a queue of keys, and for each key its watches and its backoff. */
export class ReconcileLoop {
  readonly queue: WorkQueue;
  readonly #runtime: Runtime;
  readonly #name: string;
  readonly #states = new Map<string, { subscriptions: (() => void)[]; failures: number; conflicts: number }>();

  constructor(
    runtime: Runtime,
    { name, concurrency = DEFAULT_CONCURRENCY }: { name: string; concurrency?: number },
    process: (key: string) => Promise<void>,
  ) {
    this.#runtime = runtime;
    this.#name = name;
    this.queue = new WorkQueue(process, concurrency);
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
    let { failures = 0, conflicts = 0 } = this.#states.get(key) ?? {};
    if (result === 'error') scope.requeueAfter(backoffMs(failures++, FIRST_RETRY_MS, LAST_RETRY_MS));
    else if (result === 'conflict') scope.requeueAfter(backoffMs(conflicts++, 50, 5000));
    else failures = conflicts = 0;
    // The new subscriptions are already in place, so what both reconciles use stays open.
    this.forget(key);
    this.#states.set(key, { subscriptions: scope.subscriptions, failures, conflicts });
    if (Number.isFinite(scope.requeueAfterMs)) this.queue.addAfter(key, scope.requeueAfterMs);
  }

  classify(key: string, scope: AnyScope, error: unknown): Result {
    const known = scope.explain(error);
    if (known) return known instanceof Stalled ? 'stalled' : 'waiting';
    // The cache was behind, or we are shutting down: neither belongs in the object's status.
    const conflicts = this.#states.get(key)?.conflicts ?? 0;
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
    for (const [key, state] of this.#states) {
      if (state.failures > 0) this.queue.add(key);
      state.failures = 0;
    }
  }

  forget(key: string): void {
    for (const unsubscribe of this.#states.get(key)?.subscriptions ?? []) unsubscribe();
    this.#states.delete(key);
  }

  async stop(): Promise<void> {
    await this.queue.stop();
    for (const key of this.#states.keys()) this.forget(key);
    this.#runtime.metrics.queues.delete(this.queue);
  }
}
