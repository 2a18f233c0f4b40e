import type { Resource } from './objects.ts';
import type { ControllerIdentity, Reconciled, Scope } from './scope.ts';

export interface Controller<T extends Reconciled> extends ControllerIdentity<T> {
  /** The other kinds that it reads with `scope.get` and `scope.list`. Their caches are filled before it starts. */
  reads?: Resource[];
  /** The condition types that it sets, besides the runner's own. Types that no controller names are removed. */
  conditions?: string[];
  /** The condition that reports how a reconcile ended. Default: Ready. Each controller of a kind needs its own. */
  summary?: string;
  concurrency?: number;
  /**
   * For this long, and longer in a burst of new objects, a new object gets no status while it only waits. Each
   * reconcile must be able to rebuild all of it.
   */
  quietStartMs?: number;
  /** False for a kind that has no `.status`: no condition is written. */
  hasStatus?: boolean;
  /** Returning means that all is as it should be. Throw `Waiting` or `Stalled` to say why not. */
  reconcile(scope: Scope<T>): Promise<void>;
  /** For a controller with no finalizer: while this holds, an object that is being deleted is still reconciled. */
  isStillInUse?(scope: Scope<T>, object: T): boolean;
  /** Runs in place of `reconcile` while the object is being deleted. Returning removes the finalizers. */
  finalize?(scope: Scope<T>): Promise<void>;
}

/** A controller of whichever kind. A reconcile both reads and writes its kind, so no narrower type holds them all. */
// oxlint-disable-next-line typescript/no-explicit-any
export type AnyController = Controller<any>;
