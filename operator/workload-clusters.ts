import { createHash } from 'node:crypto';
import type { Cache } from './cache.ts';
import { KubeClient } from './client.ts';
import { KubeconfigError, parseWorkloadKubeconfig } from './kubeconfig.ts';
import { type KubeObject, keyOf } from './objects.ts';
import { Stalled, Waiting } from './outcomes.ts';
import { RefCounted } from './ref-counted.ts';
import type { BaseScope } from './scope.ts';
import { secretText } from './secrets.ts';
import { type CachedResource, Store } from './store.ts';

/** One connection to each workload cluster that a controller uses. A new kubeconfig makes a new one. */
export class WorkloadClusters {
  readonly #stores = new RefCounted<Promise<Store>>((store) => {
    store.then((opened) => opened.close()).catch(() => {});
  });

  /** Sends no request, so an unreachable cluster holds up nobody. */
  async connect(scope: BaseScope, clusterName: string): Promise<Store> {
    const name = `${clusterName}-kubeconfig`;
    const secret = await scope.secret(name);
    if (!secret) throw new Waiting('WaitingForKubeconfig', `Waiting for the Secret ${name}`);
    const text = secretText(secret, 'value');
    if (!text) throw new Stalled('KubeconfigInvalid', `Secret ${name} has no key "value": put the kubeconfig there`);

    const cluster = keyOf({ namespace: secret.metadata.namespace, name: clusterName });
    const open = async (): Promise<Store> =>
      new Store(new KubeClient(await parseWorkloadKubeconfig(text)), scope.runtime.log.child({ cluster }));
    try {
      return await this.#stores.use(`${cluster} ${createHash('sha256').update(text).digest('hex')}`, open, scope.watch);
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      throw new Stalled('KubeconfigInvalid', `The kubeconfig in Secret ${name} is refused: ${error.message}`);
    }
  }
}

/** A workload cluster's cache of `resource`. Waits, without blocking, while it is unfilled or cut off. */
export function liveCache<T extends KubeObject>(
  scope: BaseScope,
  workload: Store,
  resource: CachedResource<T>,
): Cache<T> {
  const cache = workload.cache(resource);
  scope.watch(cache.health);
  if (cache.failure) {
    throw new Waiting('WorkloadClusterUnreachable', `Cannot watch ${resource.plural}: ${cache.failure.message}`);
  }
  if (!cache.isSynced) throw new Waiting('ConnectingToWorkloadCluster', `Listing ${resource.plural}`);
  return cache;
}
