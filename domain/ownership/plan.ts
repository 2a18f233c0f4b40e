import type { Purpose } from '../../hetzner/cloud/budget.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { NotReady } from '../../operator/outcomes.ts';
import type { CloudWrite } from '../failures/write-backoff.ts';
import type { Entry, Topic } from './ledger.ts';

/** One write to Hetzner. It resolves to the resource as it then is. */
export interface Change<T> extends CloudWrite {
  /** For a change that keeps traffic going to living machines. It may overtake changes that wait for the budget. */
  priority?: Extract<Purpose, 'target' | 'restore'>;
  apply(project: CloudProject): Promise<T>;
}

export interface Plan<T> {
  /** In order. The plan is made again after each. */
  changes: Change<T>[];
  /** The resource ledger's lines about these topics, for the parts that are ours or are about to be. */
  ledger?: { topics: Topic[]; entries: Entry[] };
  /** Problems that no change can fix. */
  problems?: NotReady[];
}
