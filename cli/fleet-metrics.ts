import { Cluster, Machine } from '../api/cluster-api.ts';
import { HCloudMachine } from '../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { MANAGED_BY_ANNOTATION, WATCH_FILTER_LABEL } from '../api/names.ts';
import { clusterNameOf } from '../domain/clusters/owners.ts';
import type { Listing } from '../domain/fleet/evidence.ts';
import { hostItems } from '../domain/fleet/hosts.ts';
import { clusterKeyOf, type Item } from '../domain/fleet/items.ts';
import { lastKnownOf } from '../domain/fleet/last-known.ts';
import type { WorkloadObjects } from '../domain/fleet/owners.ts';
import { collectionsOf, survey } from '../domain/fleet/survey.ts';
import { KubeService } from '../domain/load-balancers/kubernetes-service.ts';
import type { Services } from '../domain/services.ts';
import { Claim, PersistentVolume } from '../domain/volumes/objects.ts';
import { Pricing } from '../hetzner/cloud/pricing.ts';
import type { CloudProject } from '../hetzner/cloud/project.ts';
import { conditionOf } from '../operator/conditions.ts';
import { addGauge, type Sample } from '../operator/metrics.ts';
import type { KubeObject, Resource } from '../operator/objects.ts';
import type { Reconciled } from '../operator/scope.ts';
import type { Store } from '../operator/store.ts';
import type { RunFlags } from './run-flags.ts';

// What `inventory` shows, from the caches and lists that the controllers keep anyway.

type Share = Pick<RunFlags, 'namespace' | 'watchFilter'>;

function stateOf(object: Reconciled): string {
  const is = (type: string): boolean => conditionOf(object, type)?.status === 'True';
  if (is('Paused')) return 'paused';
  if (is('Stalled')) return 'stalled';
  if (object.metadata.deletionTimestamp) return 'deleting';
  if (object.metadata.annotations?.[MANAGED_BY_ANNOTATION] !== undefined) return 'external';
  return is('Ready') ? 'ready' : 'waiting';
}

/** The objects that this operator works on. */
function listShare<T extends KubeObject>(store: Store, { watchFilter }: Share, resource: Resource<T>): T[] {
  const all = store.cache(resource).list();
  return all.filter(({ metadata }) => !watchFilter || metadata.labels?.[WATCH_FILTER_LABEL] === watchFilter);
}

function listingOf(project: CloudProject): Listing {
  const listed = collectionsOf(project).flatMap(({ resources, ...kind }) =>
    lastKnownOf(resources).map((resource) => ({ ...kind, resource })),
  );
  const pricing = project.collection(Pricing);
  // A scrape does not wait for Hetzner: the next one has the prices. Until then the resources count as unpriced.
  if (listed.length > 0) pricing.ofToday().catch(() => {});
  return { project: project.tokenDigest, clusters: [], listed, prices: pricing.current?.[0] };
}

function workloadObjectsOf(workload: Store | undefined): WorkloadObjects {
  const [persistentVolumes, claims] = [workload?.cached(PersistentVolume), workload?.cached(Claim)];
  return {
    services: workload?.cached(KubeService),
    storage: persistentVolumes && claims && { persistentVolumes, claims },
  };
}

function itemsOf({ store, accounts, workloadClusters: { connected } }: Services, share: Share): Item[] {
  const [hetznerClusters, ours] = [store.cache(HetznerCluster).list(), listShare(store, share, HetznerCluster)];
  const listings = new Map<CloudProject, Listing>();
  for (const cluster of ours) {
    const project = accounts.lastProjectOf(cluster);
    if (project && !listings.has(project)) listings.set(project, listingOf(project));
    if (project) listings.get(project)?.clusters.push(cluster);
  }
  const surveyed = survey({
    listings: [...listings.values()],
    hetznerClusters,
    clusters: store.cache(Cluster).list(),
    machines: store.cache(Machine).list(),
    cloudMachines: store.cache(HCloudMachine).list(),
    workloads: new Map(ours.map((each) => [each, workloadObjectsOf(connected.get(clusterKeyOf(each)))])),
    onlyNamespace: share.namespace || undefined,
  });
  const isSplit = Boolean(share.namespace || share.watchFilter);
  const resources = surveyed
    // What a cluster of another operator has, that one counts.
    .filter(({ item, cluster }) => cluster || !isSplit || item.state !== 'unknown')
    // Whoever has a project can write any labels there, so only a cluster that is here gets series of its own.
    .map(({ item, cluster }) => (cluster ? item : { ...item, cluster: undefined }));
  const hosts = listShare(store, share, HetznerBareMetalHost);
  return [...resources, ...hostItems(hosts, hetznerClusters, store.cache(HetznerBareMetalMachine).list())];
}

/** For the leader alone, so that a sum over all replicas is right. */
export function addFleetMetrics(services: Services, share: Share): void {
  const { registry, store } = services;
  const gauge = (name: string, help: string, labelNames: string[], samples: () => Sample[]): void =>
    addGauge(registry, { name: `capi_hetzner_${name}`, help, labelNames }, samples, 'inc');

  // The gauges of one scrape are collected in one go, and share a survey.
  let ofScrape: Item[] | undefined;
  const items = (): Item[] => {
    queueMicrotask(() => (ofScrape = undefined));
    return (ofScrape ??= itemsOf(services, share));
  };
  const labelsOf = ({ cluster = '', kind, state }: Item): Sample[0] => ({ cluster, kind, state });
  const ofItems = ['cluster', 'kind', 'state'];
  gauge(
    'resources',
    'Hosts and Cloud resources, by their state in the inventory. The cluster is empty for a free host, and if it is not here.',
    ofItems,
    () => items().map((item) => [labelsOf(item), 1]),
  );
  gauge('monthly_cost', 'Their list prices, without VAT.', [...ofItems, 'currency'], () =>
    items().flatMap(({ monthlyPrice, currency = '', ...item }): Sample[] =>
      monthlyPrice === undefined ? [] : [[{ ...labelsOf(item), currency }, monthlyPrice]],
    ),
  );
  gauge('resources_unpriced', 'Those of them whose price is not known.', ofItems, () =>
    items().map((item) => [labelsOf(item), Number(item.monthlyPrice === undefined)]),
  );
  gauge(
    'machines',
    'Machines of the kinds cloud and dedicated, by state: ready, waiting, stalled, paused or deleting.',
    ['cluster', 'kind', 'state'],
    () =>
      Object.entries<Resource<Reconciled>>({ cloud: HCloudMachine, dedicated: HetznerBareMetalMachine }).flatMap(
        ([kind, resource]) =>
          listShare(store, share, resource).map((machine): Sample => {
            const cluster = clusterNameOf(machine) ? clusterKeyOf(machine) : '';
            return [{ cluster, kind, state: stateOf(machine) }, 1];
          }),
      ),
  );
  gauge(
    'clusters',
    'Is 1 for each HetznerCluster, in one of the same states, or external if another tool manages it.',
    ['cluster', 'state'],
    () =>
      listShare(store, share, HetznerCluster).map((each) => [{ cluster: clusterKeyOf(each), state: stateOf(each) }, 1]),
  );
}
