import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Certificate } from '../../hetzner/cloud/certificates.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { Locks } from '../../operator/locks.ts';
import { isAllowed } from '../load-balancers/adoption.ts';
import { detachment, serviceRemovals } from '../load-balancers/changes.ts';
import { targetRemovals } from '../load-balancers/targets.ts';
import { converge, perform } from '../ownership/converge.ts';
import { BORROWED_LABEL, SERVICE_UID_LABEL, serviceLabels } from '../ownership/labels.ts';
import { ALL_OURS, idsInLedger, isInLedger } from '../ownership/ledger.ts';
import { find, type Owner, remove } from '../ownership/lifecycle.ts';
import type { ClusterOwner, RegisteredKind } from './kind.ts';

// What a Service of the workload cluster owns. The cluster's deletion removes it for all Services at once.

export const SERVICE_TOPIC = 'service-balancers';

export const SERVICE_LOAD_BALANCER: RegisteredKind<LoadBalancer> = {
  noun: 'load balancer',
  collection: ({ loadBalancers }) => loadBalancers,
  topic: SERVICE_TOPIC,
  events: {
    created: 'CreatedLoadBalancer',
    adopted: 'LoadBalancerAdopted',
    released: 'LoadBalancerOwnedLabelRemoved',
    deleted: 'DeletedLoadBalancer',
  },
  isUsedBy: mayHaveServices,
  onClusterDeletion(owner) {
    const cluster = owner.scope.object;
    return withLoadBalancerLock(cluster, () =>
      removeLoadBalancers(forAllServices(owner), cluster, idsInLedger(cluster, SERVICE_TOPIC)),
    );
  },
};

/** A managed certificate, which Hetzner issues and renews. */
export const CERTIFICATE: RegisteredKind<Certificate> = {
  noun: 'certificate',
  collection: ({ certificates }) => certificates,
  events: { created: 'CertificateCreated', adopted: 'CertificateAdopted', deleted: 'CertificateDeleted' },
  isUsedBy: mayHaveServices,
  onClusterDeletion: (owner) => removeCertificates(forAllServices(owner)),
};

/** The spec counts too, since the resource ledger may be from a backup that is older than the Services. */
function mayHaveServices(cluster: HetznerCluster): boolean {
  const { controlPlaneLoadBalancer, hcloudNetwork, cloudProvider } = cluster.spec;
  const hasToken = Boolean(controlPlaneLoadBalancer?.enabled || hcloudNetwork?.enabled);
  return isInLedger(cluster, SERVICE_TOPIC) || (cloudProvider?.mode === 'Builtin' && hasToken);
}

function forAllServices(owner: ClusterOwner): Owner {
  return { ...owner, labels: serviceLabels(owner.scope.object), hasSetLabel: (key) => key === SERVICE_UID_LABEL };
}

const locks = new Locks();

/** A cluster's Services get load balancers one at a time, and not while its deletion looks for them. */
export function withLoadBalancerLock<T>({ metadata: { uid } }: HetznerCluster, work: () => Promise<T>): Promise<T> {
  return locks.hold(uid, work);
}

/**
 * Removes those with the owner's labels. One that is borrowed, protected or listed by name keeps its public addresses,
 * and serves nothing.
 */
export async function removeLoadBalancers(owner: Owner, cluster: HetznerCluster, knownIDs: number[]): Promise<void> {
  for (const balancer of await find(owner.project.loadBalancers, [owner.labels], knownIDs)) {
    await remove(owner, SERVICE_LOAD_BALANCER, balancer, {
      mustStay: BORROWED_LABEL in balancer.labels || isAllowed(cluster, balancer),
      beforeRelease: () => removeOurParts(owner, cluster, balancer),
    });
  }
}

async function removeOurParts(owner: Owner, cluster: HetznerCluster, balancer: LoadBalancer): Promise<void> {
  await converge(owner, owner.project.loadBalancers, balancer, (current) => ({
    changes: [...serviceRemovals(current, ALL_OURS), ...targetRemovals(current, ALL_OURS)],
  }));
  // A private load balancer cannot be without its network.
  const network = cluster.status?.networkStatus?.id;
  if (balancer.public_net.enabled && network && balancer.private_net.some((each) => each.network === network)) {
    await perform(owner, detachment(balancer, network));
  }
}

/** Call it after `removeLoadBalancers`: Hetzner deletes no certificate that is in use. */
export async function removeCertificates(owner: Owner): Promise<void> {
  for (const certificate of await find(owner.project.certificates, [owner.labels])) {
    await remove(owner, CERTIFICATE, certificate);
  }
}
