import type { Collection } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { isRefusal, NoAnswer, Refused } from '../../hetzner/errors.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { COMMON_REMEDIES, isFinalRefusal, type Remedies, retryDelayMs } from '../shared/cloud-refusals.ts';
import type { Context } from './context.ts';
import { type CloudRecord, cloudRecordOf, type Entry, recording, type Topic } from './record.ts';

// Carries out what the decision functions ask for.

/** One write to Hetzner. It resolves to the resource as it then is. */
export interface Change<T> {
  /** The reason of the Event that reports it. */
  reason: string;
  /** Such as "add service 443 to balancer 7". */
  what: string;
  /** A removal may use the budget's reserve. A new resource is retried more slowly, and may lose a race for its name. */
  effect?: 'creates' | 'removes';
  apply(project: CloudProject): Promise<T>;
}

/** A change, apart from how it is made. */
export type Intent = Omit<Change<unknown>, 'apply'>;

export interface Plan<T> {
  /** In order. The plan is made again after each. */
  changes: Change<T>[];
  /** The record's lines about these topics, for the parts that are ours or are about to be. */
  record?: { topics: Topic[]; entries: Entry[] };
  /** What no change can cure. */
  problems?: NotReady[];
}

const FIRST_RETRY_MS = 1000;
const FIRST_CREATE_RETRY_MS = 5000;
/** So that a hundred routes do not keep a new control plane out of the balancer. */
const CHANGES_PER_PASS = 20;

/** Besides those that end by themselves, the refusals that say that what we had read was out of date. */
const PASSING_CODES = [
  'action_failed',
  'resource_unavailable',
  'not_found',
  'target_already_defined',
  'source_port_already_used',
  'load_balancer_already_attached',
  'firewall_already_applied',
  'resource_in_use',
  'resolve_cloud_private_targets_error',
  'server_not_attached_to_network',
];
const LIMIT_REACHED = 'HCloudLimitReached';
const REMEDIES: Remedies = {
  ...COMMON_REMEDIES,
  resource_limit_exceeded: [LIMIT_REACHED, 'Free some, choose a larger type, or have Hetzner raise the limit'],
  vswitch_id_already_used: [
    'VSwitchCoupledElsewhere',
    "Remove the vSwitch's subnet from the other network; Hetzner frees it some minutes later",
  ],
};

function permanentOutcome({ what, effect }: Intent, error: Refused | NoAnswer): Stalled | undefined {
  if (!isFinalRefusal(error, PASSING_CODES)) return undefined;
  // Another cluster was quicker. The next try takes the other name.
  if (error.code === 'uniqueness_error' && effect === 'creates') return undefined;
  const [reason, cure] = REMEDIES[error.code] ?? ['HCloudChangeRefused', 'Correct the spec, or the cause at Hetzner'];
  return new Stalled(reason, `Cannot ${what}: ${error.message}. ${cure}`);
}

/** Why this write must not be tried yet, if it must not. */
export function heldBack({ pass, setbacks }: Context, { reason, what }: Intent): NotReady | undefined {
  const setback = [what, reason].map((key) => setbacks.get(key)).find((each) => each && each.retryAt > Date.now());
  if (!setback) return undefined;
  pass.retryAfter(setback.retryAt - Date.now());
  return setback.outcome;
}

/** Records `entries`, makes the change and reports it. */
export async function perform<T>(context: Context, change: Change<T>, entries: Entry[] = []): Promise<T> {
  const { pass, project, setbacks, syncPeriodMs } = context;
  const { reason, what, effect } = change;
  const isRemoval = effect === 'removes';
  const earlier = heldBack(context, change);
  if (earlier) throw earlier;
  project.budget.assertRoom(isRemoval ? 'delete' : 'change');
  await pass.beforeOutsideWrite(recording(entries));
  try {
    const result = await change.apply(project);
    // A removal may have made room for what was refused.
    for (const [key, { outcome }] of setbacks) {
      if (key === what || (isRemoval && outcome.reason === LIMIT_REACHED)) setbacks.delete(key);
    }
    pass.event(reason, `Had Hetzner ${what}`);
    return result;
  } catch (error) {
    if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
    const count = setbacks.get(what)?.count ?? 0;
    const firstMs = effect === 'creates' ? FIRST_CREATE_RETRY_MS : FIRST_RETRY_MS;
    const permanent = permanentOutcome(change, error);
    const waitMs = permanent ? syncPeriodMs : retryDelayMs(count, firstMs, syncPeriodMs);
    const outcome = permanent ?? new Waiting('HCloudChangeFailed', `Failed to ${what}: ${error.message}. Trying again`);
    const setback = { outcome, count: count + 1, retryAt: Date.now() + waitMs };
    setbacks.set(what, setback);
    // If one route finds no room, neither will the next fifty.
    if (isRefusal(error, 'resource_limit_exceeded', 'token_readonly')) setbacks.set(reason, setback);
    pass.retryAfter(waitMs);
    throw outcome;
  }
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
  const isDue = (change: Change<T>): boolean => !tried.has(change.what) && !heldBack(context, change);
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
        if (error !== setbacks.get(change.what)?.outcome) throw error;
      }
    }
  } finally {
    observe?.(resource);
  }

  const { changes, record, problems = [] } = planNow();
  if (record) await pass.update(recording(record.entries, record.topics));
  const left = changes.map((change) => heldBack(context, change) ?? stillToDo(context, change.what, tried));
  const [failure] = [...left, ...problems];
  if (failure) throw failure;
}

/** A change that Hetzner accepted and that is needed still must not be repeated in a loop. */
function stillToDo({ pass, setbacks, syncPeriodMs }: Context, what: string, tried: Set<string>): Waiting {
  const outcome = new Waiting('WaitingForHetzner', `Waiting to ${what}`);
  if (tried.has(what)) setbacks.set(what, { outcome, count: 0, retryAt: Date.now() + syncPeriodMs });
  pass.retryAfter(tried.has(what) ? syncPeriodMs : 0);
  return outcome;
}

async function current<T extends { id: number }>(collection: Collection<T>, { id }: T): Promise<T> {
  const resource = await collection.reread(id);
  if (!resource) throw new Waiting('WaitingForHetzner', `Resource ${id} has just gone; looking again`, 0);
  return resource;
}
