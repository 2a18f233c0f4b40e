import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { ABANDON_ANNOTATION } from '../../api/names.ts';
import type { Collection } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { isContested } from '../accounts/namesakes.ts';
import { targetKeyOf, targetKeysOf } from '../load-balancers/targets.ts';
import { hasAskedForServer, mayBeServerOf, serverIDOf } from '../nodes/cloud-servers.ts';
import { BORROWED_LABEL, claimOf, clusterSelectors, isForService, MACHINE_LABEL } from '../ownership/labels.ts';
import { hasLedger, isUntouched, ledgerOf } from '../ownership/ledger.ts';
import { find } from '../ownership/lifecycle.ts';
import type { ClusterOwner } from './kind.ts';

// Labels hold a namespace and a name, which a cluster of another management cluster can have too. All that tells its
// resources from ours is that they serve servers for which we have no machine.

/** Call it before resources are adopted or deleted on the strength of their labels. */
export async function assertNoUnknownServers(owner: ClusterOwner): Promise<void> {
  const [servers, targets] = [await unknownServers(owner), await unknownTargets(owner)];
  if (servers.length + targets.length === 0) return;
  const names = [...servers.map(({ id, name }) => `server ${name} (${id})`), ...targets];
  const removals = [
    ...(servers.length > 0 ? [`delete each server, or run "hcloud server remove-label <ID> ${MACHINE_LABEL}"`] : []),
    ...(targets.length > 0 ? ['run "hcloud load-balancer remove-target <ID> --ip <address>"'] : []),
  ];
  const sentences = [
    `No machine here accounts for ${namesOf(names)}, which Hetzner has under this cluster's labels, so its resources are left alone`,
    `If another management cluster has a cluster of this namespace and name, annotate this HetznerCluster with ${ABANDON_ANNOTATION}=true, delete its Cluster, and use another name`,
    'If this is a restore, restore the machines and hosts too',
    `If they are left over, ${removals.join(', and ')}`,
  ];
  throw new Stalled('UnknownServers', sentences.join('. '), owner.syncPeriodMs);
}

/** Those with the cluster's labels, or with CAPH's label if no cluster of the same name shares the project. */
async function labelled<T extends Server | LoadBalancer>(
  owner: ClusterOwner,
  collectionOf: (project: CloudProject) => Collection<T>,
): Promise<T[]> {
  const [cluster, collection] = [owner.scope.object, collectionOf(owner.project)];
  const found: T[] = [];
  for (const resource of await find(collection, clusterSelectors(cluster))) {
    const claim = claimOf(cluster, resource);
    if (claim === 'foreign') continue;
    if (claim === 'ours' || !(await isContested(owner, cluster, collectionOf, resource.id))) found.push(resource);
  }
  return found;
}

async function unknownServers(owner: ClusterOwner): Promise<Server[]> {
  const { scope } = owner;
  const servers = (await labelled(owner, (project) => project.servers)).filter(
    ({ labels, status }) => MACHINE_LABEL in labels && status !== 'deleting',
  );
  if (servers.length === 0) return [];
  const machines = scope.list(HCloudMachine, EVERYTHING);
  // A name alone would not do: the same manifests give the same names.
  const accountsFor = (machine: HCloudMachine, server: Server): boolean =>
    machine.spec.providerID
      ? serverIDOf(machine) === server.id
      : hasAskedForServer(machine) && mayBeServerOf(scope.object, machine, server);
  return servers.filter((server) => !machines.some((machine) => accountsFor(machine, server)));
}

/** Dedicated servers have no labels, and show only as the targets of load balancers. */
async function unknownTargets(owner: ClusterOwner): Promise<string[]> {
  const { scope } = owner;
  const cluster = scope.object;
  const ledger = ledgerOf(cluster);
  // Whether a target that the resource ledger lacks is a sign of another cluster. Once the cluster has load balancers,
  // the ledger lists only the targets of the API server's, and a borrowed load balancer has other users' targets too.
  const isTelling = (balancer: LoadBalancer): boolean =>
    isForService(balancer)
      ? !ledger.has('service-balancers') && hasLedger(cluster)
      : isUntouched(cluster) || (hasLedger(cluster) && !(BORROWED_LABEL in balancer.labels));
  const unlisted = (await labelled(owner, (project) => project.loadBalancers))
    .filter(isTelling)
    .flatMap(({ id, targets }) => targets.filter(({ ip }) => ip).map((target) => ({ id, key: targetKeyOf(target) })))
    .filter(({ key }) => !ledger.has(`target ${key}`));
  if (unlisted.length === 0) return [];
  const known = scope
    .list(HetznerBareMetalHost, EVERYTHING)
    .filter(({ spec }) => !isUntouched(cluster) || spec.status?.hetznerClusterRef === cluster.metadata.name)
    .flatMap(({ metadata: { name }, spec }) => targetKeysOf({ name, isLeaving: false, host: spec.status }));
  return unlisted
    .filter(({ key }) => !known.includes(key))
    .map(({ id, key }) => `target ${key} of load balancer ${id}`);
}
