import type { Cache } from './cache.ts';
import { ALL_NAMESPACES, type Index } from './indexes.ts';
import type { KubeObject } from './objects.ts';
import type { Reason } from './outcomes.ts';
import { ReconcileLoop, type Result } from './reconcile-loop.ts';
import type { BaseScope, Reconciled, Scope } from './scope.ts';
import { Notifier } from './source.ts';
import type { CachedResource } from './store.ts';

/** Which objects a runner reconciles, and how it queues them. */
export interface RunnerOptions<T extends KubeObject> {
  /** Names it in logs and metrics. */
  name: string;
  resource: CachedResource<T>;
  /** Objects with the same key are reconciled together, and so share one turn. Those with none are passed over. */
  keyOf: (object: T) => string | undefined;
  /** In each cluster. One more may run for an object that has itself changed. */
  concurrency?: number;
}

type Reconcile<Owner extends Reconciled, T> = (scope: BaseScope<Owner>, objects: [T, ...T[]]) => Promise<void>;

export interface Failure {
  error: unknown;
  reason: Reason;
  message: string;
}

/** The more objects share a key, the rarer its reconciles, so a flood gets little CPU. */
const PAUSE_MS_PER_OBJECT = 0.1;
const PAUSED_RETRY_MS = 1000;
const NOTICE_DELAY_MS = 2000;

/** Drives one controller in one workload cluster. It has its own queue, so no cluster waits for another. */
export class WorkloadRunner<Owner extends Reconciled, T extends KubeObject> {
  /** How the last reconcile of a key failed. The owner reports them, since the objects have no conditions of ours. */
  readonly failures = new Map<string, Failure>();
  readonly changesToFailures = new Notifier();
  readonly #owner: Scope<Owner>;
  readonly #reconcile: Reconcile<Owner, T>;
  readonly #index: Index<T>;
  readonly #loop: ReconcileLoop;
  readonly #unsubscribe: () => void;
  #cancelNotice?: () => void;

  constructor(owner: Scope<Owner>, cache: Cache<T>, controller: RunnerOptions<T>, reconcile: Reconcile<Owner, T>) {
    this.#owner = owner;
    this.#reconcile = reconcile;
    this.#index = cache.index({ indexer: controller.keyOf, key: undefined });
    this.#loop = new ReconcileLoop(owner.runtime, controller, (key) => this.#process(key));
    const keysOf = (objects: (T | undefined)[]): string[] =>
      objects.flatMap((object) => (object && controller.keyOf(object)) || []);
    // A new or changed Service must not wait while a new Node is added to the load balancers of all the others.
    this.#unsubscribe = cache.onNews((_name, before, after) => {
      for (const key of keysOf([before, after])) this.#loop.queue.addUrgent(key);
    });
    for (const key of keysOf(cache.list())) this.#loop.queue.add(key);
  }

  stop(): Promise<void> {
    this.#unsubscribe();
    this.#cancelNotice?.();
    return this.#loop.stop();
  }

  async #process(key: string): Promise<void> {
    const [first, ...others] = this.#index.list(ALL_NAMESPACES, key);
    if (!first) {
      this.#setFailure(key, undefined);
      return this.#loop.forget(key);
    }
    // A pause stops this runner too, but only at the owner's next reconcile.
    if (!this.#owner.isActive) return this.#loop.queue.addAfter(key, PAUSED_RETRY_MS);
    const scope = this.#owner.fork(this.#loop.wakerOf(key));
    await this.#loop.run(key, scope, () => this.#attempt(key, scope, [first, ...others]));
    if (others.length * PAUSE_MS_PER_OBJECT >= 1) await scope.clock.sleep(others.length * PAUSE_MS_PER_OBJECT);
  }

  async #attempt(key: string, scope: Scope<Owner>, objects: [T, ...T[]]): Promise<Result> {
    try {
      await this.#reconcile(scope, objects);
      this.#setFailure(key, undefined);
      return 'done';
    } catch (error) {
      const result = this.#loop.classify(key, scope, error);
      const { reason, message = '' } = scope.conditionFor(error);
      if (result !== 'conflict') this.#setFailure(key, { error, reason, message });
      return result;
    }
  }

  #setFailure(key: string, failure: Failure | undefined): void {
    const last = this.failures.get(key);
    if (last?.reason === failure?.reason && last?.message === failure?.message) return;
    if (failure) this.failures.set(key, failure);
    else this.failures.delete(key);
    // Whoever can fail a workload object in a loop must not have the owner's status written at that rate.
    this.#cancelNotice ??= this.#owner.clock.after(NOTICE_DELAY_MS, () => {
      this.#cancelNotice = undefined;
      this.changesToFailures.notify();
    });
  }
}
