import { createHash, randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import type { Cache, CacheOptions } from './cache.ts';
import { KubeClient } from './client.ts';
import { EventRecorder } from './events.ts';
import { KubeconfigError, parseWorkloadKubeconfig } from './kubeconfig.ts';
import { LimitExceeded, MIB } from './limits.ts';
import { type KubeObject, keyOf } from './objects.ts';
import { Stalled, Undecided, Waiting } from './outcomes.ts';
import { RefCounted } from './ref-counted.ts';
import type { BaseScope, Reconciled, Scope } from './scope.ts';
import { secretText } from './secrets.ts';
import { type CachedResource, Store } from './store.ts';
import { type Failure, type RunnerOptions, WorkloadRunner } from './workload-runner.ts';

/** A controller for one kind of a workload cluster's objects. `Owner` represents it in the management cluster. */
export interface WorkloadController<Owner extends Reconciled, T extends KubeObject> extends RunnerOptions<T> {
  /** The scope is the owner's, but what it reads wakes only this key. */
  reconcile(scope: BaseScope<Owner>, objects: [T, ...T[]], workload: WorkloadCluster): Promise<void>;
}

/** For a kind of which a few objects are selected by name or label. The others each state their own. */
const DEFAULT_CAPACITY = { objects: 100, bytes: MIB };
/** For this long, a pending first list changes no condition, so that a restart of the operator writes no status. */
const QUIET_LIST_MS = 15_000;

/** One connection to each workload cluster that a controller uses. A new kubeconfig makes a new one. */
export class WorkloadClusters {
  readonly #stores = new RefCounted<Promise<WorkloadCluster>>((store) => {
    store.then((opened) => this.#close(opened)).catch(() => {});
  });
  /** Each with the key of its Cluster, oldest first. */
  readonly #open = new Map<WorkloadCluster, string>();

  /** The newest open connection of each Cluster, by `<namespace>/<name>`. */
  get connected(): Map<string, WorkloadCluster> {
    return new Map([...this.#open].map(([workload, cluster]) => [cluster, workload]));
  }

  #close(workload: WorkloadCluster): void {
    this.#open.delete(workload);
    workload.close();
  }

  /** Sends no request, so an unreachable cluster holds up nobody. */
  async connect(scope: BaseScope, clusterName: string): Promise<WorkloadCluster> {
    const name = `${clusterName}-kubeconfig`;
    const secret = await scope.secret(name);
    if (!secret) throw new Waiting('WaitingForKubeconfig', `Waiting for the Secret ${name}`);
    const text = secretText(secret, 'value');
    if (!text) throw new Stalled('KubeconfigInvalid', `Secret ${name} has no key "value": put the kubeconfig there`);

    const cluster = keyOf({ namespace: secret.metadata.namespace, name: clusterName });
    const key = `${cluster} ${createHash('sha256').update(text).digest('hex')}`;
    const open = async (): Promise<WorkloadCluster> => {
      const client = new KubeClient(await parseWorkloadKubeconfig(text), scope.clock);
      const workload = new WorkloadCluster(client, scope.runtime.log.child({ cluster }));
      this.#open.set(workload, cluster);
      return workload;
    };
    try {
      return await this.#stores.use(key, open, scope.watch);
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error;
      throw new Stalled('KubeconfigInvalid', `The kubeconfig in Secret ${name} is refused: ${error.message}`);
    }
  }
}

export class WorkloadCluster extends Store {
  /** Tells it from other clusters, and from an earlier connection to the same one, whose caches have stopped. */
  readonly id: string = randomUUID();
  /** For Events about its own objects. */
  readonly events: EventRecorder;
  // oxlint-disable-next-line typescript/no-explicit-any
  readonly #runners = new RefCounted<WorkloadRunner<any, any>>((runner) => void runner.stop());

  constructor(client: KubeClient, log: Logger) {
    super(client, log);
    this.events = new EventRecorder(client, 'capi-hetzner', log);
  }

  /** Waits, without blocking, while the cache is unfilled or cut off. Stalls while the cluster is past a limit. */
  liveCache<T extends KubeObject>(scope: BaseScope, resource: CachedResource<T>): Cache<T> {
    const cache = this.cache(resource);
    scope.watch(cache.health);
    if (cache.failure instanceof LimitExceeded) throw cache.failure;
    if (cache.failure) {
      throw new Waiting('WorkloadClusterUnreachable', `Cannot watch ${resource.plural}: ${cache.failure.message}`);
    }
    if (cache.isSynced) return cache;
    const [message, quietMs] = [`Listing ${resource.plural}`, cache.startedAt + QUIET_LIST_MS - scope.clock.now()];
    if (quietMs > 0) throw new Undecided('ConnectingToWorkloadCluster', message, quietMs);
    throw new Waiting('ConnectingToWorkloadCluster', message);
  }

  /**
   * Runs a controller here for as long as each reconcile of the owner asks for it: so not once that is paused,
   * out of use or given another kubeconfig. Gives the controller's failures, and a change to them wakes the owner.
   */
  run<Owner extends Reconciled, T extends KubeObject>(
    scope: Scope<Owner>,
    controller: WorkloadController<Owner, T>,
  ): Map<string, Failure> {
    this.liveCache(scope, controller.resource);
    const start = (): WorkloadRunner<Owner, T> =>
      new WorkloadRunner(scope, this.cache(controller.resource), controller, (owner, objects) =>
        controller.reconcile(owner, objects, this),
      );
    const runner = this.#runners.use(`${scope.object.metadata.uid} ${controller.name}`, start, scope.watch);
    scope.watch(runner.changesToFailures.source);
    return runner.failures;
  }

  protected override optionsFor<T extends KubeObject>(resource: CachedResource<T>): CacheOptions<T> {
    return { capacity: DEFAULT_CAPACITY, ...super.optionsFor(resource) };
  }
}
