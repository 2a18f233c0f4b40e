import type { Collection } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { Deferred } from '../../hetzner/errors.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { WriteBackoff } from '../failures/write-backoff.ts';
import { ALL_OURS, type Entry, type Ledger, type Topic } from './ledger.ts';
import type { Change, Plan } from './plan.ts';

// Carries out what the decision functions ask for.

/** On whose behalf changes are made: a HetznerCluster, an HCloudMachine, or a Service of a workload cluster. */
export interface CloudWriter {
  scope: Pick<BaseScope, 'requeueAfter' | 'event'>;
  project: CloudProject;
  backoff: WriteBackoff;
  syncPeriodMs: number;
  /** Limits on top of the project's budget, for a writer that is not trusted. */
  allowance?: {
    /** Throws `Waiting` or `Deferred` if a change of this priority must wait. */
    assertRoom(priority: Change<unknown>['priority']): void;
    count<T>(change: Promise<T>): Promise<T>;
  };
  /** The write fence: it runs before each write, stores `entries` in the ledger, and throws if the writer is stale. */
  beforeWrite(entries: string[]): Promise<void>;
  /** Says which parts of a resource are ours. Without one, all of them are. */
  ledger?: { read(): Ledger; replace(topics: Topic[], entries: Entry[]): Promise<void> };
}

/** Limited, so that a hundred route changes do not delay adding a new control plane to the load balancer. */
const CHANGES_PER_RECONCILE = 20;

/** Why the budget has no room for this change now, if it has none. The reconcile then runs again when it has. */
function lackOfRoom({ scope, project, allowance }: CloudWriter, change: Change<unknown>): Error | undefined {
  const { effect, priority } = change;
  try {
    allowance?.assertRoom(priority);
    project.budget.assertRoom(effect === 'removes' ? 'delete' : priority === 'restore' ? 'restore' : 'change');
    return undefined;
  } catch (error) {
    if (!(error instanceof Deferred || error instanceof Waiting)) throw error;
    if (error.retryAfterMs !== undefined) scope.requeueAfter(error.retryAfterMs);
    return error;
  }
}

/** Adds `entries` to the resource ledger, makes the change and reports it. */
export function perform<T>(writer: CloudWriter, change: Change<T>, entries: string[] = []): Promise<T> {
  const { scope, project, backoff, allowance } = writer;
  return backoff.attempt(scope, change, async () => {
    const lack = lackOfRoom(writer, change);
    if (lack) throw lack;
    const write = writer.beforeWrite(entries).then(() => change.apply(project));
    const result = await (allowance?.count(write) ?? write);
    if (change.reason) scope.event(change.reason, `Had Hetzner ${change.what}`);
    return result;
  });
}

/**
 * Makes the changes that `decide` asks for. One that fails does not stop the others: it is thrown at the end.
 * `observe` is told of the resource as it was last seen, in either case.
 */
export async function converge<T extends { id: number }>(
  writer: CloudWriter,
  collection: Pick<Collection<T>, 'reread'>,
  listed: T,
  decide: (resource: T, ledger: Ledger) => Plan<T>,
  observe?: (resource: T) => void,
): Promise<void> {
  const { scope, backoff, ledger } = writer;
  const tried = new Set<string>();
  const accepted = new Set<string>();
  let resource = listed;
  const planNow = (): Plan<T> => decide(resource, ledger?.read() ?? ALL_OURS);
  const nextOf = (changes: Change<T>[]): Change<T> | undefined => {
    const due = changes.filter((change) => !tried.has(change.what) && !backoff.heldBack(scope, change));
    return due.find((change, index) => (index === 0 || change.priority) && !lackOfRoom(writer, change));
  };
  try {
    // The list may be minutes old.
    if (nextOf(planNow().changes)) resource = await current(collection, listed);
    while (tried.size < CHANGES_PER_RECONCILE) {
      const { changes, ledger: lines } = planNow();
      const change = nextOf(changes);
      if (!change) break;
      tried.add(change.what);
      try {
        resource = await perform(writer, change, lines?.entries);
        accepted.add(change.what);
      } catch (error) {
        if (!backoff.isOutcomeOf(change, error)) throw error;
      }
    }
  } finally {
    observe?.(resource);
  }

  const { changes, ledger: lines, problems = [] } = planNow();
  if (lines) await ledger?.replace(lines.topics, lines.entries);
  let ahead: Error | undefined;
  const left = changes.map((change) => {
    const failed = backoff.heldBack(scope, change);
    if (failed) return failed;
    const lack = lackOfRoom(writer, change) ?? (change.priority ? undefined : ahead);
    ahead ??= lack;
    return lack ?? stillToDo(writer, change.what, accepted.has(change.what));
  });
  const [failure] = [...left, ...problems];
  if (failure) throw failure;
}

/** A change that Hetzner accepted and that is needed still must not be repeated in a loop. */
function stillToDo({ scope, backoff, syncPeriodMs }: CloudWriter, what: string, wasAccepted: boolean): Waiting {
  const outcome = new Waiting('WaitingForHetzner', `Waiting to ${what}`);
  if (wasAccepted) backoff.postpone(what, outcome);
  scope.requeueAfter(wasAccepted ? syncPeriodMs : 0);
  return outcome;
}

async function current<T extends { id: number }>(collection: Pick<Collection<T>, 'reread'>, { id }: T): Promise<T> {
  const resource = await collection.reread(id);
  if (!resource) throw hasChanged('resource', id);
  return resource;
}

/** Ends a reconcile whose cached list a direct read has shown to be out of date. The next one starts at once. */
export function hasChanged(noun: string, id: number): Waiting {
  return new Waiting('WaitingForHetzner', `The last list is out of date on ${noun} ${id}; looking again`, 0);
}
