import type { Collection } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { WriteBackoff } from '../failures/write-backoff.ts';
import type { Change, Plan } from './plan.ts';
import type { CloudRecord, Entry, Topic } from './record.ts';

// Carries out what the decision functions ask for.

/** On whose behalf changes are made: a HetznerCluster, or a Service of its workload cluster. */
export interface CloudWriter {
  scope: Pick<BaseScope, 'requeueAfter' | 'event'>;
  project: CloudProject;
  backoff: WriteBackoff;
  syncPeriodMs: number;
  /** Says which parts of a resource are ours. */
  ledger: {
    read(): CloudRecord;
    /** Stores `entries`, and proves that the change may still be made. */
    beforeWrite(entries: Entry[]): Promise<void>;
    replace(topics: Topic[], entries: Entry[]): Promise<void>;
  };
}

/** So that a hundred routes do not keep a new control plane out of the balancer. */
const CHANGES_PER_RECONCILE = 20;

/** Records `entries`, makes the change and reports it. */
export function perform<T>(
  { scope, project, backoff, ledger }: CloudWriter,
  change: Change<T>,
  entries: Entry[] = [],
): Promise<T> {
  return backoff.attempt(scope, change, async () => {
    project.budget.assertRoom(change.effect === 'removes' ? 'delete' : 'change');
    await ledger.beforeWrite(entries);
    const result = await change.apply(project);
    scope.event(change.reason, `Had Hetzner ${change.what}`);
    return result;
  });
}

/**
 * Makes the changes that `decide` asks for. One that fails does not stop the others: it is thrown at the end.
 * `observe` is told of the resource as it was last seen, in either case.
 */
export async function converge<T extends { id: number }>(
  writer: CloudWriter,
  collection: Collection<T>,
  listed: T,
  decide: (resource: T, record: CloudRecord) => Plan<T>,
  observe?: (resource: T) => void,
): Promise<void> {
  const { scope, backoff, ledger } = writer;
  const tried = new Set<string>();
  let resource = listed;
  const planNow = (): Plan<T> => decide(resource, ledger.read());
  const isDue = (change: Change<T>): boolean => !tried.has(change.what) && !backoff.heldBack(scope, change);
  try {
    // The list may be minutes old.
    if (planNow().changes.some(isDue)) resource = await current(collection, listed);
    while (tried.size < CHANGES_PER_RECONCILE) {
      const { changes, record } = planNow();
      const change = changes.find(isDue);
      if (!change) break;
      tried.add(change.what);
      try {
        resource = await perform(writer, change, record?.entries);
      } catch (error) {
        if (!backoff.isOutcomeOf(change, error)) throw error;
      }
    }
  } finally {
    observe?.(resource);
  }

  const { changes, record, problems = [] } = planNow();
  if (record) await ledger.replace(record.topics, record.entries);
  const left = changes.map((change) => backoff.heldBack(scope, change) ?? stillToDo(writer, change.what, tried));
  const [failure] = [...left, ...problems];
  if (failure) throw failure;
}

/** A change that Hetzner accepted and that is needed still must not be repeated in a loop. */
function stillToDo({ scope, backoff, syncPeriodMs }: CloudWriter, what: string, tried: Set<string>): Waiting {
  const outcome = new Waiting('WaitingForHetzner', `Waiting to ${what}`);
  if (tried.has(what)) backoff.postpone(what, outcome);
  scope.requeueAfter(tried.has(what) ? syncPeriodMs : 0);
  return outcome;
}

async function current<T extends { id: number }>(collection: Collection<T>, { id }: T): Promise<T> {
  const resource = await collection.reread(id);
  if (!resource) throw new Waiting('WaitingForHetzner', `Resource ${id} has just gone; looking again`, 0);
  return resource;
}
