import { ALL_ENTRIES, type Inventory, NO_WATCH } from '../../hetzner/inventory.ts';
import type { CloudResource } from '../ownership/lifecycle.ts';
import { labelledCluster } from './survey.ts';

type Resources = Pick<Inventory<CloudResource>, 'current' | 'read'>;

const lastKnown = new WeakMap<Resources, CloudResource[]>();

/**
 * The resources with a cluster's labels, without waiting for Hetzner.
 *
 * A list goes stale while Hetzner is down, and when no controller reads it any more: its cluster is paused, or its last
 * owner is gone. What was in it is still billed, so it counts until a new list says otherwise.
 */
export function lastKnownOf(resources: Resources): CloudResource[] {
  const { current } = resources;
  const known = current?.filter(labelledCluster) ?? lastKnown.get(resources) ?? [];
  lastKnown.set(resources, known);
  if (!current && known.length > 0) resources.read(NO_WATCH, ALL_ENTRIES).catch(() => {});
  return known;
}
