import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { clusterNameOf } from '../domain/clusters/owners.ts';
import { hasCode, KubeClient } from '../operator/client.ts';
import { byName, EVERYTHING, keysOf, type Lookup } from '../operator/indexes.ts';
import { KubeconfigError, loadOwnKubeconfig, parseWorkloadKubeconfig } from '../operator/kubeconfig.ts';
import { type KubeObject, type Resource, Secret } from '../operator/objects.ts';
import { secretText } from '../operator/secrets.ts';
import { clock } from './clock.ts';

/** One namespace of the management cluster, read once. It lets a command use what is written for a reconcile. */
export class Snapshot {
  readonly namespace: string;
  readonly client: KubeClient;
  readonly #objects = new Map<Resource, KubeObject[]>();

  static async take(flags: { kubeconfig?: string; namespace?: string }, kinds: Resource[]): Promise<Snapshot> {
    const connection = await loadOwnKubeconfig(flags.kubeconfig);
    const client = new KubeClient(connection, clock);
    const snapshot = new Snapshot(client, flags.namespace ?? connection.namespace);
    const read = async (kind: Resource): Promise<unknown> =>
      snapshot.#objects.set(kind, await client.list(kind, { namespace: snapshot.namespace }));
    await Promise.all([HetznerCluster, ...kinds].map(read)).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
      const remedy = 'point KUBECONFIG or --kubeconfig at the management cluster';
      throw new Error(`${connection.server} lacks the CRDs of Cluster API or capi-hetzner: ${remedy}`);
    });
    return snapshot;
  }

  /** Of each namespace that has a HetznerCluster. */
  static async takeAll(flags: { kubeconfig?: string }, kinds: Resource[]): Promise<Snapshot[]> {
    const { client } = await Snapshot.take(flags, []);
    const namespaces = new Set((await client.list(HetznerCluster)).map(({ metadata }) => metadata.namespace));
    return Promise.all([...namespaces].map((namespace) => Snapshot.take({ ...flags, namespace }, kinds)));
  }

  /** One that is not taken has no objects, and serves to read the namespace's Secrets. */
  constructor(client: KubeClient, namespace: string) {
    this.client = client;
    this.namespace = namespace;
  }

  list<T extends KubeObject>(
    resource: Resource<T>,
    { indexer, key }: Lookup<NoInfer<T>> = EVERYTHING,
    matches?: (object: T) => boolean,
  ): T[] {
    const objects = this.#objects.get(resource) as T[] | undefined;
    if (!objects) throw new Error(`the snapshot was taken without ${resource.plural}`);
    return objects.filter((object) => keysOf(indexer, object).includes(key) && (matches?.(object) ?? true));
  }

  /** The same as `list`, since a snapshot holds only one namespace. */
  readonly listAll = this.list.bind(this);
  readonly listUntrusted = this.listAll;

  get<T extends KubeObject>(resource: Resource<T>, name: string): T | undefined {
    return this.list(resource, byName(name))[0];
  }

  /** By its own name or its Cluster's; with no name, the only one. */
  hetznerCluster(name: string | undefined): HetznerCluster {
    const all = this.list(HetznerCluster);
    const [chosen, another] = all.filter((one) => !name || one.metadata.name === name || clusterNameOf(one) === name);
    if (chosen && !another) return chosen;
    const names = all.map(({ metadata }) => metadata.name).join(', ');
    if (!names) throw new Error(`namespace ${this.namespace} has no HetznerCluster: choose another with --namespace`);
    throw new Error(`name one of the clusters in namespace ${this.namespace}: ${names}`);
  }

  /** Unlike the operator, it puts no finalizer on the Secret. */
  async secret(name: string): Promise<Secret> {
    const secret = await this.client.get(Secret, { namespace: this.namespace, name });
    if (!secret) throw new Error(`namespace ${this.namespace} has no Secret ${name}`);
    return secret;
  }

  async connectToWorkload(clusterName: string): Promise<KubeClient> {
    const name = `${clusterName}-kubeconfig`;
    const text = secretText(await this.secret(name), 'value') ?? '';
    try {
      return new KubeClient(await parseWorkloadKubeconfig(text), clock);
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      throw new Error(`the kubeconfig in Secret ${name} is refused: ${error.message}`);
    }
  }

  /** A snapshot never changes. */
  readonly watch = (): void => {};
}
