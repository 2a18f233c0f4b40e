// What Cluster API's core controller does for an infrastructure provider. A program of its own, which shares no code
// with the runtime under test. Its library exits on any watch error, so the sandbox starts it again.
import { Agent } from 'node:https';
import { isDeepStrictEqual } from 'node:util';
import library from '@dot-i/k8s-operator';
import axios, { type AxiosInstance } from 'axios';

interface Item {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    finalizers?: string[];
    ownerReferences?: { uid: string }[];
  };
  spec: {
    paused?: boolean;
    clusterName?: string;
    infrastructureRef?: { kind: string; name: string };
    providerID?: string;
  };
  status?: { ready?: boolean; initialization?: Record<string, boolean>; addresses?: unknown; failureDomains?: object };
}

const CORE = 'cluster.x-k8s.io/v1beta2';
const INFRASTRUCTURE = 'infrastructure.cluster.x-k8s.io/v1beta1';
const CLUSTER_NAME = 'cluster.x-k8s.io/cluster-name';
const WATCHED = {
  [CORE]: ['clusters', 'machines'],
  [INFRASTRUCTURE]: ['hetznerclusters', 'hcloudmachines', 'hetznerbaremetalmachines'],
};

// The package is CommonJS, so its default export is one level down.
const Operator = (library as unknown as { default: typeof library }).default;

const keyOf = (kind: string, namespace: string, name?: string): string => `${kind}/${namespace}/${name}`;
const pathOf = (apiVersion: string, kind: string, namespace: string, name = ''): string =>
  `/apis/${apiVersion}/namespaces/${namespace}/${kind.toLowerCase()}s/${name}`;
const pathTo = ({ apiVersion, kind, metadata }: Item): string =>
  pathOf(apiVersion, kind, metadata.namespace, metadata.name);

class StandIn extends Operator {
  readonly #items = new Map<string, Item>();
  readonly #changed = new Set<string>();
  readonly #http = this.#connect();

  protected async init(): Promise<void> {
    for (const [apiVersion, plurals] of Object.entries(WATCHED)) {
      const [group = '', version = ''] = apiVersion.split('/');
      for (const plural of plurals) {
        await this.watchResource(group, version, plural, async ({ type, object }) => this.#note(type, object as Item));
      }
    }
    this.#tick();
  }

  #connect(): AxiosInstance {
    const [cluster, user] = [this.kubeConfig.getCurrentCluster(), this.kubeConfig.getCurrentUser()];
    const [ca, cert, key] = [cluster?.caData, user?.certData, user?.keyData].map((data) =>
      Buffer.from(data ?? '', 'base64'),
    );
    const httpsAgent = new Agent({ ca, cert, key, keepAlive: true, maxSockets: 16 });
    return axios.create({ baseURL: cluster?.server, httpsAgent, timeout: 30_000 });
  }

  #note(type: string, item: Item): void {
    const key = keyOf(item.kind, item.metadata.namespace, item.metadata.name);
    if (type === 'DELETED') this.#items.delete(key);
    else this.#items.set(key, item);
    this.#changed.add(key);
  }

  #tick(): void {
    const changed = new Set(this.#changed);
    this.#changed.clear();
    const runs = [...(changed.size > 0 ? this.#items : [])].flatMap(([key, item]) => {
      const { namespace, deletionTimestamp } = item.metadata;
      const { infrastructureRef: reference, clusterName } = item.spec;
      const inputs = [
        key,
        keyOf(reference?.kind ?? '', namespace, reference?.name),
        keyOf('Cluster', namespace, clusterName),
      ];
      const isDue = inputs.some((input) => changed.has(input)) || (deletionTimestamp && changed.size > 0);
      return item.apiVersion === CORE && isDue ? [this.#reconcile(item).catch(() => this.#changed.add(key))] : [];
    });
    // A round looks at every object, and must not take a core of its own when there are thousands.
    const pauseMs = Math.max(25, this.#items.size / 10);
    void Promise.all(runs).then(() => setTimeout(() => this.#tick(), pauseMs));
  }

  async #reconcile(item: Item): Promise<void> {
    const { namespace, name, finalizers = [], deletionTimestamp } = item.metadata;
    const { infrastructureRef: reference, clusterName = name } = item.spec;
    const cluster = this.#items.get(keyOf('Cluster', namespace, clusterName));
    if (cluster?.spec.paused || !reference) return;
    const finalizer = `${item.kind.toLowerCase()}.cluster.x-k8s.io`;
    if (deletionTimestamp) {
      if (!finalizers.includes(finalizer) || !(await this.#deleteDependants(item, reference))) return;
      return this.#patchMetadata(item, { finalizers: finalizers.filter((other) => other !== finalizer) });
    }
    if (!cluster) return;
    if (!finalizers.includes(finalizer)) return this.#patchMetadata(item, { finalizers: [...finalizers, finalizer] });
    if (item !== cluster) await this.#own(item, cluster, { [CLUSTER_NAME]: clusterName });
    const infrastructure = this.#items.get(keyOf(reference.kind, namespace, reference.name));
    if (!infrastructure || infrastructure.metadata.deletionTimestamp) return;
    await this.#own(infrastructure, item, { ...item.metadata.labels, [CLUSTER_NAME]: clusterName });
    // CAPH follows the older contract: `ready`, and failure domains as a map.
    if (infrastructure.status?.initialization?.provisioned ?? infrastructure.status?.ready)
      await this.#mirror(item, infrastructure);
  }

  /** A Cluster's Machines go before its infrastructure. True when nothing is left. */
  async #deleteDependants({ kind, metadata }: Item, reference: { kind: string; name: string }): Promise<boolean> {
    if (kind === 'Cluster') {
      const { data } = await this.#http.get<{ items: Item[] }>(pathOf(CORE, 'Machine', metadata.namespace));
      const machines = data.items.filter((machine) => machine.spec.clusterName === metadata.name);
      for (const machine of machines) if (!machine.metadata.deletionTimestamp) await this.#http.delete(pathTo(machine));
      if (machines.length > 0) return false;
    }
    if (this.#items.get(keyOf(reference.kind, metadata.namespace, reference.name))?.metadata.deletionTimestamp)
      return false;
    const path = pathOf(INFRASTRUCTURE, reference.kind, metadata.namespace, reference.name);
    return (
      (await this.#http.delete(path, { validateStatus: (status) => status < 300 || status === 404 })).status === 404
    );
  }

  async #own(item: Item, { apiVersion, kind, metadata: { name, uid } }: Item, labels: object): Promise<void> {
    const owners = item.metadata.ownerReferences ?? [];
    if (owners.some((owner) => owner.uid === uid)) return;
    const controller = item.apiVersion !== CORE;
    const owner = { apiVersion, kind, name, uid, controller, blockOwnerDeletion: controller };
    await this.#patchMetadata(item, { labels, ownerReferences: [...owners, owner] });
  }

  async #mirror(
    item: Item,
    { spec: { providerID }, status: { addresses, failureDomains: domains } = {} }: Item,
  ): Promise<void> {
    const failureDomains = domains && Object.entries(domains).map(([name, domain]) => ({ name, ...domain }));
    if (providerID && providerID !== item.spec.providerID) await this.#patch(pathTo(item), { spec: { providerID } });
    const { addresses: oldAddresses, failureDomains: oldDomains, initialization } = item.status ?? {};
    const isCurrent = isDeepStrictEqual([addresses, failureDomains], [oldAddresses, oldDomains]);
    if (isCurrent && initialization?.infrastructureProvisioned) return;
    const status = { addresses, failureDomains, initialization: { infrastructureProvisioned: true } };
    await this.#patch(`${pathTo(item)}/status`, { status });
  }

  #patchMetadata(item: Item, metadata: object): Promise<void> {
    return this.#patch(pathTo(item), { metadata: { ...metadata, resourceVersion: item.metadata.resourceVersion } });
  }

  async #patch(path: string, patch: object): Promise<void> {
    await this.#http.patch(path, patch, { headers: { 'Content-Type': 'application/merge-patch+json' } });
  }
}

await new StandIn().start();
