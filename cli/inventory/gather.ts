import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { cloudTokenIn } from '../../domain/accounts/accounts.ts';
import { optionalValue } from '../../domain/accounts/secrets.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import type { Evidence, Listing, Surveyed } from '../../domain/fleet/evidence.ts';
import { isOfWorkload, type WorkloadObjects } from '../../domain/fleet/owners.ts';
import { collectionsOf, survey } from '../../domain/fleet/survey.ts';
import { KubeService } from '../../domain/load-balancers/kubernetes-service.ts';
import { Node } from '../../domain/nodes/node.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { Claim, PersistentVolume } from '../../domain/volumes/objects.ts';
import { Pricing } from '../../hetzner/cloud/pricing.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { CredentialsRejected } from '../../hetzner/errors.ts';
import { ALL_ENTRIES, NO_WATCH } from '../../hetzner/inventory.ts';
import type { KubeClient } from '../../operator/client.ts';
import { keyOf } from '../../operator/objects.ts';
import { cloudProjectFor } from '../endpoints.ts';
import { Snapshot } from '../snapshot.ts';

/** Leaks can be many, and must not spend the project's requests. */
const MAX_DIRECT_READS = 20;

export interface Reach {
  client: KubeClient;
  /** Undefined for all. */
  namespace?: string;
  /** Whose projects and workload clusters are read. */
  clusters: HetznerCluster[];
  /** Of a further project, by where it came from. */
  tokens?: Record<string, string | undefined>;
  deleted?: Evidence['deleted'];
}

/** Only a cluster that has nothing in the Cloud may lack one. */
async function tokenOf(client: KubeClient, cluster: HetznerCluster): Promise<string | undefined> {
  const [{ namespace }, reference] = [cluster.metadata, cluster.spec.hetznerSecretRef];
  const secret = await new Snapshot(client, namespace).secret(reference.name);
  const token = optionalValue(secret, reference.key.hcloudToken);
  if (token) return token;
  const machines = await client.list(HCloudMachine, { namespace, metadataOnly: true });
  const hasServers = machines.some((machine) => clusterNameOf(machine) === clusterNameOf(cluster));
  return hasServers || CLOUD_KINDS.some((kind) => kind.isUsedBy(cluster)) ? cloudTokenIn(secret, reference) : undefined;
}

/** The clusters whose workload cluster may use a resource. */
function possibleUsersOf({ item, resource, cluster, neighbours }: Surveyed): HetznerCluster[] {
  if (item.state === 'retained') return neighbours;
  const mayBeNode = item.kind === 'server' && item.state === 'leaked';
  return cluster && (mayBeNode || isOfWorkload(cluster, resource)) ? [cluster] : [];
}

/** Reads the Cloud resources with our labels, and their owners. What cannot be read is noted, and the rest goes on. */
export class Gathering {
  /** What could not be read, and why. */
  readonly gaps = new Set<string>();
  readonly #reach: Reach;

  constructor(reach: Reach) {
    this.#reach = reach;
  }

  async resources(): Promise<Surveyed[]> {
    const projects = await this.#projects();
    await Promise.all([...projects].map(([project, listing]) => this.#list(project, listing)));
    // An owner is stored before its resource is created, so one that is read later cannot be missed.
    const surveyed = survey(await this.#evidence([...projects.values()]));
    // But it may have gone since, and have taken the resource along.
    const gone = new Set<Surveyed>();
    for (const each of surveyed.filter(({ item }) => item.state === 'leaked').slice(0, MAX_DIRECT_READS)) {
      const { kind, id, project: name } = each.item;
      const [project] = [...projects].find(([, listing]) => listing.project === name) ?? [];
      const collection = project && collectionsOf(project).find((one) => one.kind === kind);
      await this.#attempt(`${kind} ${id}`, async () => (await collection?.resources.reread(id)) ?? gone.add(each));
    }
    return surveyed.filter((each) => !gone.has(each));
  }

  async #attempt<T>(subject: string, read: () => Promise<T>): Promise<T | undefined> {
    try {
      return await read();
    } catch (error) {
      this.gaps.add(`Cannot read ${subject}: ${(error as Error).message}`);
      return undefined;
    }
  }

  async #projects(): Promise<Map<CloudProject, Listing>> {
    const { client, clusters, tokens = {} } = this.#reach;
    const projects = new Map<CloudProject, Listing>();
    const listingFor = (token: string, source: string): Listing => {
      const listing = projects.get(cloudProjectFor(token)) ?? { project: source, clusters: [], listed: [] };
      projects.set(cloudProjectFor(token), listing);
      return listing;
    };
    for (const cluster of clusters) {
      const { namespace } = cluster.metadata;
      const { name } = cluster.spec.hetznerSecretRef;
      const token = await this.#attempt(`the token of HetznerCluster ${keyOf(cluster.metadata)}`, () =>
        tokenOf(client, cluster),
      );
      if (token) listingFor(token, `Secret ${keyOf({ namespace, name })}`).clusters.push(cluster);
    }
    for (const [source, token] of Object.entries(tokens)) if (token) listingFor(token, source);
    return projects;
  }

  async #list(project: CloudProject, listing: Listing): Promise<void> {
    const subject = `the project of ${listing.project}`;
    const unlessRejected = (error: unknown): undefined => {
      if (error instanceof CredentialsRejected) throw error;
      this.gaps.add(`Cannot read all of ${subject}: ${(error as Error).message}`);
    };
    await this.#attempt(subject, async () => {
      for (const { resources, ...kind } of collectionsOf(project)) {
        const entries = (await resources.read(NO_WATCH, ALL_ENTRIES).catch(unlessRejected)) ?? [];
        listing.listed.push(...entries.map((resource) => ({ ...kind, resource })));
        for (const fault of resources.faults) unlessRejected(fault);
      }
      listing.prices = await project.collection(Pricing).ofToday().catch(unlessRejected);
    });
  }

  async #evidence(listings: Listing[]): Promise<Evidence> {
    const { client, namespace, deleted } = this.#reach;
    const [hetznerClusters, clusters, machines, cloudMachines] = await Promise.all([
      client.list(HetznerCluster, { namespace }),
      client.list(Cluster, { namespace }),
      client.list(Machine, { namespace }),
      client.list(HCloudMachine, { namespace }),
    ]);
    // A cluster may have been changed, paused or moved away while Hetzner was read.
    for (const listing of listings) {
      const uids = listing.clusters.map(({ metadata }) => metadata.uid);
      listing.clusters = hetznerClusters.filter(({ metadata }) => uids.includes(metadata.uid));
    }
    const workloads = new Map<HetznerCluster, WorkloadObjects>();
    const objects = { hetznerClusters, clusters, machines, cloudMachines, workloads };
    const evidence = { listings, ...objects, onlyNamespace: namespace, deleted };
    const users = new Set(survey(evidence).flatMap(possibleUsersOf));
    await Promise.all([...users].map(async (user) => workloads.set(user, await this.#workloadOf(user))));
    return evidence;
  }

  async #workloadOf(cluster: HetznerCluster): Promise<WorkloadObjects> {
    const { namespace } = cluster.metadata;
    const name = clusterNameOf(cluster) ?? cluster.metadata.name;
    const objects = await this.#attempt(`the workload cluster ${keyOf({ namespace, name })}`, async () => {
      const workload = await new Snapshot(this.#reach.client, namespace).connectToWorkload(name);
      try {
        // Claims come first: one that goes meanwhile leaves its PersistentVolume.
        const [nodes, services, claims] = await Promise.all([
          workload.list(Node),
          workload.list(KubeService),
          workload.list(Claim),
        ]);
        return { nodes, services, storage: { claims, persistentVolumes: await workload.list(PersistentVolume) } };
      } finally {
        workload.close();
      }
    });
    return objects ?? {};
  }
}
