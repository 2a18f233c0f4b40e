import type { Logger } from 'pino';
import type { Clock } from '../time/clock.ts';
import type { Cache } from './cache.ts';
import { hasCode } from './client.ts';
import type { Condition, ConditionState } from './conditions.ts';
import type { EventRecorder } from './events.ts';
import { ALL_NAMESPACES, type Lookup } from './indexes.ts';
import { copyOf } from './merge-patch.ts';
import type { RuntimeMetrics } from './metrics.ts';
import {
  addFinalizer,
  type KubeObject,
  keyOf,
  type ObjectName,
  type Resource,
  type Secret,
  setEntry,
} from './objects.ts';
import { NotReady, Undecided, Waiting } from './outcomes.ts';
import type { Secrets } from './secrets.ts';
import { type Source, wakeIf } from './source.ts';
import type { Store } from './store.ts';

export interface Reconciled extends KubeObject {
  status?: { conditions?: Condition[]; observedGeneration?: number };
}

/** Whether an object is ours to work on now. An ignored object is not even given a status. */
export type Predicate = (scope: BaseScope, object: KubeObject) => 'active' | 'paused' | 'ignored';

/** The part of a controller that its scopes need. */
export interface ControllerIdentity<T extends Reconciled> {
  /** Names it in logs and metrics. */
  name: string;
  resource: Resource<T>;
  /** The first is the one that `scope.addFinalizer` adds; older spellings follow, and are removed with it. */
  finalizers?: [string, ...string[]];
  /** Replaces the operator's predicate. */
  predicate?: Predicate;
}

export const BLOCK_MOVE_ANNOTATION = 'clusterctl.cluster.x-k8s.io/block-move';

/** What all reconciles share. */
export interface Runtime {
  clock: Clock;
  store: Store;
  secrets: Secrets;
  events: EventRecorder;
  log: Logger;
  metrics: RuntimeMetrics;
  predicate: Predicate;
  /** Whether objects in the namespace `other` are trusted to affect those in `own`. It may throw `Undecided`. */
  isNeighbour: (own: string, other: string, watch: (source: Source) => void) => boolean;
  /** Turns an outside system's typed error into a reason; undefined leaves it to be retried with backoff. */
  explain: (error: unknown) => NotReady | undefined;
  /** Aborted at shutdown. */
  signal: AbortSignal;
}

type Filter<T> = (object: T) => boolean;

/** Reads the management cluster's objects. A scope is one, and so is a command's snapshot. */
export type Reader = Pick<Scope<Reconciled>, 'get' | 'list' | 'listAll' | 'listUntrusted' | 'watch'>;

/** A reader that can use a `Memo`, as the computation of another can. */
export type MemoReader = Reader & Pick<Scope<Reconciled>, 'readerFor'>;

/** The methods of a scope that do not write its object, for code that serves several kinds. */
export type BaseScope<T extends KubeObject = KubeObject> = Reader &
  Pick<
    Scope<Reconciled>,
    | 'select'
    | 'secret'
    | 'requeueAfter'
    | 'event'
    | 'warn'
    | 'log'
    | 'clock'
    | 'runtime'
    | 'explain'
    | 'conditionFor'
    | 'isActive'
    | 'readerFor'
  > & {
    readonly object: T;
  };

/**
 * One reconcile of one object. Whatever it reads through `get`, `list`, `secret` or `watch`
 * wakes the object again when it changes, so controllers declare no watches.
 */
export class Scope<T extends Reconciled> {
  /** The object, with this reconcile's writes. Change it through `update` alone. */
  object: T;
  /** A draft of `.status`, written at the end if it changed: even after a throw, but not after a conflict. */
  readonly status: NonNullable<T['status']>;
  readonly runtime: Runtime;
  /** Set it before waiting for an object that has stalled: this one then shows as Stalled too, with no second Warning. */
  isStalledByAnother = false;
  /** If a conflict or an error ends the reconcile, this change is still made, to the object's newest version. */
  keptOnFailure?: (draft: T) => void;

  // For the runner.
  readonly conditions = new Map<string, ConditionState | undefined>();
  readonly subscriptions: (() => void)[] = [];
  readonly deferred: ((draft: T) => void)[] = [];
  requeueAfterMs = Number.POSITIVE_INFINITY;
  isBlockingMove = false;

  readonly #controller: ControllerIdentity<T>;
  readonly #wake: () => void;
  #isFork = false;
  #log?: Logger;

  constructor(runtime: Runtime, controller: ControllerIdentity<T>, object: T, wake: () => void) {
    this.runtime = runtime;
    this.#controller = controller;
    this.#wake = wake;
    this.object = object;
    this.status = copyOf(object.status ?? {});
  }

  get clock(): Clock {
    return this.runtime.clock;
  }

  /** Made on first use, since most reconciles log nothing. */
  get log(): Logger {
    this.#log ??= this.runtime.log.child({ controller: this.#controller.name, object: keyOf(this.object.metadata) });
    return this.#log;
  }

  /** From the cache; in this object's namespace unless another is given. */
  get<U extends KubeObject>(resource: Resource<U>, name: string, namespace?: string): U | undefined {
    const key = keyOf({ name, namespace: resource.clusterScoped ? '' : (namespace ?? this.object.metadata.namespace) });
    const cache = this.#cacheOf(resource);
    const isOwn =
      !this.#isFork && resource === (this.#controller.resource as Resource) && key === keyOf(this.object.metadata);
    if (!isOwn) this.watch(cache.changesTo(key));
    return cache.get(key);
  }

  /** Part of an object in this namespace. Only a change of that part wakes us. */
  select<U extends KubeObject, R>(resource: Resource<U>, name: string, part: (object: U | undefined) => R): R {
    const key = keyOf({ name, namespace: this.object.metadata.namespace });
    const cache = this.#cacheOf(resource);
    this.watch(cache.changesTo(key, part));
    return part(cache.get(key));
  }

  /** From the cache; in this object's namespace. Only the objects that are looked up and match wake us. */
  list<U extends KubeObject>(resource: Resource<U>, lookup: Lookup<NoInfer<U>>, matches?: Filter<U>): U[] {
    return this.#list(this.object.metadata.namespace, resource, lookup, matches);
  }

  /** Like `list`, in this namespace and its neighbours. Other namespaces are left out: any tenant may write there. */
  listAll<U extends KubeObject>(resource: Resource<U>, lookup: Lookup<NoInfer<U>>, matches?: Filter<U>): U[] {
    const own = this.object.metadata.namespace;
    return this.listUntrusted(resource, lookup, matches).filter(
      ({ metadata: { namespace } }) => namespace === own || this.runtime.isNeighbour(own, namespace, this.watch),
    );
  }

  /** Like `list`, in every namespace. The caller must verify another tenant's object before it gives way to it. */
  listUntrusted<U extends KubeObject>(resource: Resource<U>, lookup: Lookup<NoInfer<U>>, matches?: Filter<U>): U[] {
    return this.#list(ALL_NAMESPACES, resource, lookup, matches);
  }

  /** A Secret in this object's namespace, with its data. */
  secret(name: string): Promise<Secret | undefined> {
    const at: ObjectName = { namespace: this.object.metadata.namespace, name };
    return this.runtime.secrets.read(at, this.watch);
  }

  /** Wakes the object when `source` changes, until its next reconcile ends. */
  readonly watch = (source: Source): void => {
    this.subscriptions.push(source(this.#wake));
  };

  /** Runs again within `ms`, even if nothing changes. */
  requeueAfter(ms: number): void {
    this.requeueAfterMs = Math.min(this.requeueAfterMs, ms);
  }

  /** Writes a change to metadata or spec now. It throws, and the reconcile is run again, if the object has changed. */
  async update(change: (draft: T) => void): Promise<void> {
    this.object = await this.runtime.store.update(this.#controller.resource, this.object, change);
  }

  /** Like `update`, but a concurrent change does not fail it. For facts that a later reconcile could not find out. */
  async amend(change: (draft: T) => void): Promise<void> {
    const amended = await this.runtime.store.amend(this.#controller.resource, this.object, change);
    if (!amended) return;
    if (amended.basis !== this.object) this.#wake();
    this.object = amended.written;
  }

  /** Like `update`, but shares the write that ends the reconcile. */
  updateAtEnd(change: (draft: T) => void): void {
    this.deferred.push(change);
  }

  async addFinalizer(): Promise<void> {
    const isThere = this.object.metadata.finalizers?.includes(this.#controller.finalizers?.[0] ?? '');
    if (!isThere) await this.update((draft) => this.#addFinalizer(draft));
  }

  /**
   * Call before a write to the outside world. One update stores the finalizer and `intent`, proves that the object
   * is current, and keeps `clusterctl move` waiting until the reconcile has ended.
   */
  async beforeOutsideWrite(intent?: (draft: T) => void): Promise<void> {
    this.#stopIfPaused();
    this.isBlockingMove = true;
    this.object = await this.runtime.store.confirm(this.#controller.resource, this.object, (draft) => {
      this.#addFinalizer(draft);
      setEntry(draft, 'annotations', BLOCK_MOVE_ANNOTATION, 'true');
      intent?.(draft);
    });
  }

  /** Sets a condition; with no state, removes it. */
  setCondition(type: string, state?: ConditionState): void {
    this.conditions.set(type, state);
  }

  /** Runs `work` and reports how it ended in the condition `type`. Failures go on to end the reconcile. */
  async step<R>(type: string, work: () => R | Promise<R>): Promise<R> {
    try {
      const result = await work();
      this.setCondition(type, { isTrue: true, reason: 'Ready' });
      return result;
    } catch (error) {
      if (!hasCode(error, 409)) this.setCondition(type, this.conditionFor(error));
      throw error;
    }
  }

  /** Runs steps that do not depend on each other, all of them, and then throws the first failure. */
  async steps(steps: Record<string, () => unknown>): Promise<void> {
    const failures: unknown[] = [];
    for (const [type, work] of Object.entries(steps)) {
      await this.step(type, work).catch((error: unknown) => failures.push(error));
    }
    // An error that wants a retry with backoff must not hide behind one that only waits.
    if (failures.length > 0) throw failures.find((error) => !this.explain(error)) ?? failures[0];
  }

  event(reason: string, message: string): void {
    this.log.info({ reason }, message);
    this.runtime.events.send(this.object, { type: 'Normal', reason, message });
  }

  warn(reason: string, message: string): void {
    this.log.warn({ reason }, message);
    this.runtime.events.send(this.object, { type: 'Warning', reason, message });
  }

  explain(error: unknown): NotReady | undefined {
    return error instanceof NotReady ? error : this.runtime.explain(error);
  }

  /** The condition for a failure. Schedules the retry that the failure asks for. */
  conditionFor(error: unknown): ConditionState {
    const known = this.explain(error);
    if (known?.retryAfterMs !== undefined) this.requeueAfter(known.retryAfterMs);
    const { message } = known ?? (error as Error);
    return { isTrue: false, reason: known?.reason ?? 'Retrying', message, isProvisional: known instanceof Undecided };
  }

  /** The object with the changes that others have made since this reconcile last saw it. */
  get latest(): T {
    return this.runtime.store.latest(this.#controller.resource, this.object);
  }

  /** A new scope for the same object, whose reads wake something else. */
  fork(wake: () => void): Scope<T> {
    const fork = new Scope(this.runtime, this.#controller, this.latest, wake);
    fork.#isFork = true;
    return fork;
  }

  /** Reads on behalf of something that outlives this reconcile, and that has to end the subscriptions itself. */
  readerFor(wake: () => void): MemoReader & { subscriptions: (() => void)[] } {
    return this.fork(wake);
  }

  /** Whether the predicate lets the object be worked on now. It watches nothing. */
  get isActive(): boolean {
    const probe = this.fork(() => {});
    const isActive = probe.checkPredicate() === 'active';
    for (const unsubscribe of probe.subscriptions) unsubscribe();
    return isActive;
  }

  checkPredicate(): ReturnType<Predicate> {
    return (this.#controller.predicate ?? this.runtime.predicate)(this, this.latest);
  }

  #stopIfPaused(): void {
    this.runtime.signal.throwIfAborted();
    if (this.checkPredicate() !== 'active') throw new Waiting('Paused', 'Paused', 0);
  }

  #addFinalizer(draft: T): void {
    const finalizer = this.#controller.finalizers?.[0];
    // The API server refuses a new finalizer on an object that is being deleted.
    if (finalizer && !draft.metadata.deletionTimestamp) addFinalizer(draft, finalizer);
  }

  #list<U extends KubeObject>(namespace: string, resource: Resource<U>, lookup: Lookup<U>, matches?: Filter<U>): U[] {
    const index = this.#cacheOf(resource).index(lookup);
    const { uid } = this.object.metadata;
    const isNews = (object?: U): boolean =>
      Boolean(object && object.metadata.uid !== uid && (matches?.(object) ?? true));
    this.watch((wake) =>
      index.onChange(namespace, lookup.key, (before, after) => wakeIf(() => isNews(before) || isNews(after), wake)),
    );
    return index.list(namespace, lookup.key).filter(matches ?? Boolean);
  }

  #cacheOf<U extends KubeObject>(resource: Resource<U>): Cache<U> {
    const cache = this.runtime.store.cache(resource);
    // An unfilled cache would make everything look deleted.
    if (!cache.isSynced) throw new Error(`${this.#controller.name} must list ${resource.kind} under "reads"`);
    return cache;
  }
}
