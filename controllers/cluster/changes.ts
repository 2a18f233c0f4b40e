import type { Collection } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { type NotReady, Waiting } from '../../operator/outcomes.ts';
import type { Intent } from '../shared/cloud-setbacks.ts';
import type { Context } from './context.ts';
import { type CloudRecord, cloudRecordOf, type Entry, recording, type Topic } from './record.ts';

// Carries out what the decision functions ask for.

/** One write to Hetzner. It resolves to the resource as it then is. */
export interface Change<T> extends Intent {
  reason: string;
  apply(project: CloudProject): Promise<T>;
}

export interface Plan<T> {
  /** In order. The plan is made again after each. */
  changes: Change<T>[];
  /** The record's lines about these topics, for the parts that are ours or are about to be. */
  record?: { topics: Topic[]; entries: Entry[] };
  /** What no change can cure. */
  problems?: NotReady[];
}

/** So that a hundred routes do not keep a new control plane out of the balancer. */
const CHANGES_PER_PASS = 20;

/** Records `entries`, makes the change and reports it. */
export function perform<T>({ pass, project, setbacks }: Context, change: Change<T>, entries: Entry[] = []): Promise<T> {
  return setbacks.attempt(pass, change, async () => {
    project.budget.assertRoom(change.effect === 'removes' ? 'delete' : 'change');
    await pass.beforeOutsideWrite(recording(entries));
    const result = await change.apply(project);
    pass.event(change.reason, `Had Hetzner ${change.what}`);
    return result;
  });
}

/**
 * Makes the changes that `decide` asks for. One that fails does not stop the others: it is thrown at the end.
 * `observe` is told of the resource as it was last seen, in either case.
 */
export async function converge<T extends { id: number }>(
  context: Context,
  collection: Collection<T>,
  listed: T,
  decide: (resource: T, record: CloudRecord) => Plan<T>,
  observe?: (resource: T) => void,
): Promise<void> {
  const { pass, setbacks } = context;
  const tried = new Set<string>();
  let resource = listed;
  const planNow = (): Plan<T> => decide(resource, cloudRecordOf(pass.object));
  const isDue = (change: Change<T>): boolean => !tried.has(change.what) && !setbacks.heldBack(pass, change);
  try {
    // The list may be minutes old.
    if (planNow().changes.some(isDue)) resource = await current(collection, listed);
    while (tried.size < CHANGES_PER_PASS) {
      const { changes, record } = planNow();
      const change = changes.find(isDue);
      if (!change) break;
      tried.add(change.what);
      try {
        resource = await perform(context, change, record?.entries);
      } catch (error) {
        if (!setbacks.isOutcomeOf(change, error)) throw error;
      }
    }
  } finally {
    observe?.(resource);
  }

  const { changes, record, problems = [] } = planNow();
  if (record) await pass.update(recording(record.entries, record.topics));
  const left = changes.map((change) => setbacks.heldBack(pass, change) ?? stillToDo(context, change.what, tried));
  const [failure] = [...left, ...problems];
  if (failure) throw failure;
}

/** A change that Hetzner accepted and that is needed still must not be repeated in a loop. */
function stillToDo({ pass, setbacks, syncPeriodMs }: Context, what: string, tried: Set<string>): Waiting {
  const outcome = new Waiting('WaitingForHetzner', `Waiting to ${what}`);
  if (tried.has(what)) setbacks.postpone(what, outcome);
  pass.retryAfter(tried.has(what) ? syncPeriodMs : 0);
  return outcome;
}

async function current<T extends { id: number }>(collection: Collection<T>, { id }: T): Promise<T> {
  const resource = await collection.reread(id);
  if (!resource) throw new Waiting('WaitingForHetzner', `Resource ${id} has just gone; looking again`, 0);
  return resource;
}
