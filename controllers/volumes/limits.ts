import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { clusterTerms } from '../../domain/ownership/labels.ts';
import { volumesOf } from '../../domain/resources/volume.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { Locks } from '../../operator/locks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { Notifier } from '../../operator/source.ts';

// `maxCount` and `maxTotalGB`, which bound what a workload cluster can spend.

/** Sizes that Hetzner may have been asked for, by the volume's name. The inventory may not show them yet. */
interface Reservations {
  all: Set<{ name: string; size: number }>;
  released: Notifier;
}

const byCluster = new RefCounted<Reservations>();
const turns = new Locks();

/**
 * Throws unless the cluster may have a volume of this name and size. The room stays taken until the caller's next
 * reconcile has ended, so a request whose reply was lost still counts.
 */
export function reserve(
  scope: BaseScope<HetznerCluster>,
  project: CloudProject,
  wanted: { name: string; size: number },
): Promise<void> {
  const cluster = scope.object;
  const { maxCount = 0, maxTotalGB = 0 } = cluster.spec.cloudProvider?.volumes ?? {};
  const create = (): Reservations => ({ all: new Set(), released: new Notifier() });
  const { all, released } = byCluster.use(cluster.metadata.uid, create, scope.watch);
  return turns.hold(cluster.metadata.uid, async () => {
    // Taken first: by the time that one is released, its volume is in the inventory.
    const reserved = [...all];
    const sizes = new Map<string, number>();
    for (const { name, size } of [...reserved, ...(await volumesOf(NO_WATCH, project, cluster))]) {
      sizes.set(name, Math.max(size, sizes.get(name) ?? 0));
    }
    const isTooMany = !sizes.has(wanted.name) && sizes.size >= maxCount;
    const totalGB = [...sizes.set(wanted.name, wanted.size).values()].reduce((sum, size) => sum + size, 0);
    if (!isTooMany && totalGB <= maxTotalGB) {
      return scope.watch(() => {
        all.add(wanted);
        return () => all.delete(wanted) && released.notify();
      });
    }
    scope.watch(released.source);
    await project.volumes.read(scope, clusterTerms(cluster));
    const limit = isTooMany ? `maxCount of ${maxCount}` : `maxTotalGB of ${maxTotalGB}`;
    const cause = `A volume of ${wanted.size} GB would take the cluster past its cloudProvider.volumes.${limit}`;
    throw new Stalled(
      'VolumeLimitReached',
      `${cause}: delete other volumes, or have the administrator raise the limit`,
    );
  });
}
