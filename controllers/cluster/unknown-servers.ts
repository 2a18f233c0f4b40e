import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../api/names.ts';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { isContested } from '../../domain/accounts/namesakes.ts';
import { optionalValue } from '../../domain/accounts/secrets.ts';
import { targetKeyOf, targetKeysOf } from '../../domain/balancers/targets.ts';
import { hasAskedForServer, mayBeServerOf, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { BORROWED_LABEL, claimOf, clusterTerms, isForService, MACHINE_LABEL } from '../../domain/ownership/labels.ts';
import { cloudRecordOf, hasRecord, isUntouched } from '../../domain/ownership/record.ts';
import type { Services } from '../../domain/services.ts';
import type { Collection } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { type ClusterScope, type Context, openCloud } from './context.ts';
import { searchLabelled } from './owned-resources.ts';

// Labels hold a namespace and a name, which a cluster of another management cluster can have too. All that tells its
// resources from ours is that they serve servers for which we have no machine.

/**
 * Checks only a HetznerCluster that has neither created nor adopted anything, which excludes a moved or restored one.
 */
export async function assertMayAdopt(scope: ClusterScope, services: Services): Promise<void> {
  const { object: cluster } = scope;
  if (!isUntouched(cluster) || !(asksForResources(cluster) || (await mayGetServiceBalancers(scope)))) return;
  await assertNoUnknownServers(await openCloud(scope, services));
}

function asksForResources({ spec }: HetznerCluster): boolean {
  const { hcloudNetwork, controlPlaneLoadBalancer, hcloudPlacementGroups = [], hcloudFirewalls = [] } = spec;
  const listed = hcloudPlacementGroups.length + hcloudFirewalls.length;
  return Boolean(hcloudNetwork?.enabled || controlPlaneLoadBalancer?.enabled || listed);
}

/** Asked before the first machine is built. A cluster of dedicated servers may have no token. */
async function mayGetServiceBalancers(scope: ClusterScope): Promise<boolean> {
  const { cloudProvider, hetznerSecretRef } = scope.object.spec;
  if (cloudProvider?.mode !== 'Builtin' || scope.status.initialization?.provisioned) return false;
  return optionalValue(await readCredentials(scope, hetznerSecretRef), hetznerSecretRef.key.hcloudToken) !== undefined;
}

/** Call it before resources are adopted or deleted on the strength of their labels. */
export async function assertNoUnknownServers(context: Context): Promise<void> {
  const [servers, targets] = [await unknownServers(context), await unknownTargets(context)];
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
  throw new Stalled('UnknownServers', sentences.join('. '), context.syncPeriodMs);
}

/** A search may lack what the inventory knows, and the inventory may be minutes old. */
async function labelled<T extends Server | LoadBalancer>(
  context: Context,
  collectionOf: (project: CloudProject) => Collection<T>,
): Promise<T[]> {
  const [cluster, collection] = [context.scope.object, collectionOf(context.project)];
  const isCandidate = (resource: T): boolean => claimOf(cluster, resource) !== 'foreign';
  const listed = (await collection.read(NO_WATCH, clusterTerms(cluster))).filter(isCandidate).map(({ id }) => id);
  const found: T[] = [];
  for (const resource of (await searchLabelled(cluster, collection, listed)).filter(isCandidate)) {
    const isProven = claimOf(cluster, resource) === 'ours';
    if (isProven || !(await isContested(context, cluster, collectionOf, resource.id))) found.push(resource);
  }
  return found;
}

async function unknownServers(context: Context): Promise<Server[]> {
  const { scope } = context;
  const servers = (await labelled(context, (project) => project.servers)).filter(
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
async function unknownTargets(context: Context): Promise<string[]> {
  const { scope } = context;
  const cluster = scope.object;
  const record = cloudRecordOf(cluster);
  // Whether a target that the resource ledger lacks is a sign of another cluster. Once the cluster has load balancers,
  // the ledger lists only the targets of the API server's, and a borrowed load balancer has other users' targets too.
  const isTelling = (balancer: LoadBalancer): boolean =>
    isForService(balancer)
      ? !record.has('service-balancers') && hasRecord(cluster)
      : isUntouched(cluster) || (hasRecord(cluster) && !(BORROWED_LABEL in balancer.labels));
  const unrecorded = (await labelled(context, (project) => project.loadBalancers))
    .filter(isTelling)
    .flatMap(({ id, targets }) => targets.filter(({ ip }) => ip).map((target) => ({ id, key: targetKeyOf(target) })))
    .filter(({ key }) => !record.has(`target ${key}`));
  if (unrecorded.length === 0) return [];
  const known = scope
    .list(HetznerBareMetalHost, EVERYTHING)
    .filter(({ spec }) => !isUntouched(cluster) || spec.status?.hetznerClusterRef === cluster.metadata.name)
    .flatMap(({ metadata: { name }, spec }) => targetKeysOf({ name, isLeaving: false, host: spec.status }));
  return unrecorded
    .filter(({ key }) => !known.includes(key))
    .map(({ id, key }) => `target ${key} of load balancer ${id}`);
}
