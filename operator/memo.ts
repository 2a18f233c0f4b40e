import { RefCounted } from './ref-counted.ts';
import type { MemoReader } from './scope.ts';
import { Notifier } from './source.ts';

interface Computation<T> {
  result: Promise<T>;
  subscriptions: (() => void)[];
}

interface Entry<T> {
  changes: Notifier;
  last?: Computation<T>;
  isCurrent: boolean;
}

/** It may still be running, and add to its subscriptions. */
function release(computation?: Computation<unknown>): void {
  const unsubscribeAll = (): void => {
    for (const unsubscribe of computation?.subscriptions ?? []) unsubscribe();
  };
  computation?.result.then(unsubscribeAll, unsubscribeAll);
}

/** A result that many reconciles need. It is worked out once, and a change to what it has read wakes them all. */
export class Memo<T> {
  readonly #entries = new RefCounted<Entry<T>>(({ last }) => release(last));

  /** `key` must cover all that `compute` takes from elsewhere than its reader. */
  use(scope: MemoReader, key: string, compute: (reader: MemoReader) => Promise<T>): Promise<T> {
    const entry = this.#entries.use(key, () => ({ changes: new Notifier(), isCurrent: false }), scope.watch);
    scope.watch(entry.changes.source);
    if (entry.last && entry.isCurrent) return entry.last.result;
    release(entry.last);
    const reader = scope.readerFor(() => {
      entry.isCurrent = false;
      entry.changes.notify();
    });
    entry.isCurrent = true;
    const result = compute(reader).catch((error: unknown) => {
      entry.isCurrent = false;
      throw error;
    });
    entry.last = { result, subscriptions: reader.subscriptions };
    return result;
  }
}
