import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Collection, Labels } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { Locks } from '../../operator/locks.ts';
import { type CloudWriter, converge, perform } from '../ownership/converge.ts';
import {
  BORROWED_LABEL,
  clusterTerms,
  SERVICE_NAME_LABEL,
  SERVICE_UID_LABEL,
  selectorOf,
  serviceLabels,
} from '../ownership/labels.ts';
import { detachment, serviceRemovals } from './changes.ts';
import { WHOLE_BALANCER } from './service-plan.ts';
import { targetRemovals } from './targets.ts';

const locks = new Locks();

/** A cluster's Services get load balancers one at a time, and not while its deletion looks for them. */
export function withBalancerLock<T>({ metadata: { uid } }: HetznerCluster, work: () => Promise<T>): Promise<T> {
  return locks.hold(uid, work);
}

/** Removes the load balancers and managed certificates that have these labels of ours. It asks Hetzner directly. */
export async function removeServiceResources(
  writer: CloudWriter,
  cluster: HetznerCluster,
  labels: Labels = {},
): Promise<void> {
  const { loadBalancers, certificates } = writer.project;
  const ours = { ...serviceLabels(cluster), ...labels };
  const hasLabels = (resource: { labels: Labels }): boolean =>
    Object.entries(ours).every(([key, value]) => resource.labels[key] === value);
  // A search may lack a resource that the inventory knows, and the other way round.
  const find = async <T extends { id: number; labels: Labels }>(collection: Collection<T>): Promise<T[]> => {
    const listed = (await collection.read(NO_WATCH, clusterTerms(cluster))).filter(hasLabels).map(({ id }) => id);
    return (await collection.complete(await collection.search({ label_selector: selectorOf(ours) }), listed)).filter(
      hasLabels,
    );
  };
  for (const balancer of await find(loadBalancers)) await removeBalancer(writer, cluster, balancer);
  for (const { id } of await find(certificates)) {
    const what = `delete certificate ${id}`;
    await perform(writer, {
      reason: 'CertificateDeleted',
      effect: 'removes',
      what,
      apply: () => certificates.delete(id),
    });
  }
}

/**
 * A load balancer that was borrowed, or that someone has protected, stays with its public addresses and serves nothing.
 */
async function removeBalancer(writer: CloudWriter, cluster: HetznerCluster, balancer: LoadBalancer): Promise<void> {
  const { loadBalancers } = writer.project;
  const { id } = balancer;
  if (!balancer.protection.delete && !(BORROWED_LABEL in balancer.labels)) {
    const what = `delete load balancer ${id}`;
    return perform(writer, {
      reason: 'DeletedLoadBalancer',
      effect: 'removes',
      what,
      apply: () => loadBalancers.delete(id),
    });
  }
  await converge(writer, loadBalancers, balancer, (current) => ({
    changes: [...serviceRemovals(current, WHOLE_BALANCER), ...targetRemovals(current, WHOLE_BALANCER)],
  }));
  // A private load balancer cannot be without its network.
  const network = cluster.status?.networkStatus?.id;
  if (balancer.public_net.enabled && network && balancer.private_net.some((each) => each.network === network)) {
    await perform(writer, detachment(balancer, network));
  }
  const dropped = [...Object.keys(serviceLabels(cluster)), SERVICE_UID_LABEL, SERVICE_NAME_LABEL, BORROWED_LABEL];
  const labels = Object.fromEntries(Object.entries(balancer.labels).filter(([key]) => !dropped.includes(key)));
  const what = `remove the cluster's labels from load balancer ${id}, which stays`;
  await perform(writer, {
    reason: 'LoadBalancerOwnedLabelRemoved',
    effect: 'removes',
    what,
    apply: () => loadBalancers.update(id, { labels }),
  });
}
