import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import { Store } from '../../../operator/store.ts';
import { caphCrds, launchCaph } from '../../harness/caph.ts';
import type { Child } from '../../harness/child.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import { cloudMachine, cluster, secret } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { until } from '../../harness/until.ts';
import { cpuSeconds } from './process.ts';

const LATENCY_MS = 50;
export const BOOT_MS = 5000;
const PATIENCE_MS = 3_600_000;
const REQUESTS_AT_ONCE = 20;
/** With PROFILE=folder, each run of our operator leaves a CPU profile there. */
const { PROFILE } = process.env;
/** A provider counts as quiet when it has used no more than this much CPU time in this long. A profiler never rests. */
const QUIET = { cpuSeconds: PROFILE ? 0.125 : 0.025, ms: 1000 };

/** The provider under test. */
export interface Contender {
  name: string;
  flags: string[];
  isCaph?: boolean;
}

const CLUSTER_SPEC = {
  controlPlaneEndpoint: { host: '', port: 443 },
  controlPlaneLoadBalancer: { region: 'fsn1' },
  hcloudNetwork: { enabled: true },
  sshKeys: { hcloud: [{ name: 'admin' }] },
};
/** For clusters of more servers than the default subnet has addresses. */
export const NO_NETWORK = { hcloudNetwork: { enabled: false } };

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

export function inParallel<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  return pLimit(REQUESTS_AT_ONCE).map(items, work);
}

function launch(sandbox: Sandbox, { isCaph, flags }: Contender): Promise<Child> {
  if (isCaph) return launchCaph(sandbox, flags);
  const profiling = PROFILE ? ['--cpu-prof', `--cpu-prof-dir=${PROFILE}`] : [];
  return sandbox.launchOperator({ flags, program: BUNDLE.toSpliced(1, 0, ...profiling) });
}

/** A fresh sandbox with one provider in it, and the work that it can be given. */
export class Track {
  readonly sandbox = new Sandbox();
  provider!: Child;
  isCaph = false;
  readonly #watchers = new Map<ControlPlane, Store>();

  static async with<R>(contender: Contender, work: (track: Track) => Promise<R>): Promise<R> {
    const track = new Track();
    const { sandbox } = track;
    track.isCaph = contender.isCaph ?? false;
    try {
      await sandbox.start({ hasWorkloadCluster: true, crds: track.isCaph ? caphCrds() : undefined, operator: false });
      track.provider = await launch(sandbox, contender);
      // A process that is killed writes no profile.
      if (PROFILE) sandbox.onStop(() => track.stopProvider());
      return await work(track);
    } catch (error) {
      // The stop fails the requests that are under way, and one of those errors could hide this one.
      console.error(error);
      throw error;
    } finally {
      await sandbox.stop();
    }
  }

  async addTenant(): Promise<Tenant> {
    const tenant = await this.sandbox.addTenant();
    const { kube, cloud, robot } = tenant;
    kube.keepsManagedFields = true;
    for (const api of [cloud, robot]) api.intercept((_request, proceed) => sleep(LATENCY_MS).then(proceed));
    cloud.servers.bootMs = BOOT_MS;
    cloud.checksDescription = false;
    cloud.sshKeys.add('admin', tenant.osKey.public);
    // For any other image CAPH waits 140 s before it first looks.
    for (const image of cloud.images.list) Object.assign(image, { rapid_deploy: true });
    return tenant;
  }

  /** Each has a network, a load balancer, and the sandbox's workload cluster. */
  async addClusters({ kube }: Tenant, names: string[], spec: object = {}): Promise<void> {
    for (const name of names) {
      const labels = { [CLUSTER_NAME_LABEL]: name };
      const kubeconfig = secret(`${name}-kubeconfig`, { value: this.sandbox.workload.adminKubeconfig }, { labels });
      await kube.apply(kubeconfig, cluster({ ...CLUSTER_SPEC, ...spec }, name));
    }
    await this.untilAll(HetznerCluster, names, ({ status }) => status?.ready);
  }

  /** Resolves when all are ready. */
  async addMachines(tenant: Tenant, clusterName: string, names: string[]): Promise<void> {
    await this.applyMachines(tenant, clusterName, names);
    await this.untilAll(HCloudMachine, names, ({ status }) => status?.ready);
  }

  async applyMachines({ kube }: Tenant, clusterName: string, names: string[]): Promise<void> {
    // CAPH's webhook would add publicNetwork.
    await inParallel(names, (name) => kube.apply(cloudMachine(name, { publicNetwork: {} }, { clusterName })));
  }

  /** As Kubernetes does in a rollout. */
  stopProvider(): Promise<void> {
    return this.provider.stop('SIGTERM');
  }

  async untilQuiet(): Promise<void> {
    let before: number;
    do {
      before = cpuSeconds(this.provider);
      await sleep(QUIET.ms);
    } while (cpuSeconds(this.provider) - before > QUIET.cpuSeconds);
  }

  /** The provider's CPU time for `work`, and for all that follows from it. */
  async cpuSecondsFor(work: () => Promise<unknown>): Promise<number> {
    const before = cpuSeconds(this.provider);
    await work();
    await this.untilQuiet();
    return cpuSeconds(this.provider) - before;
  }

  /** By watch, since lists would take from the two cores that are being measured. */
  async untilAll<T extends KubeObject>(
    resource: Resource<T>,
    names: string[],
    holds: (object: T) => unknown,
    plane: ControlPlane = this.sandbox.management,
  ): Promise<void> {
    const cache = this.#watcherOf(plane).cache(resource);
    const awaited = new Set(names);
    const note = (object?: T): unknown => object && holds(object) && awaited.delete(object.metadata.name);
    const unsubscribe = cache.onChange((_key, _before, after) => note(after));
    for (const object of cache.list()) note(object);
    await this.until(`${names.length} ${resource.plural}`, () => awaited.size === 0).finally(unsubscribe);
  }

  /** Fails at once if the provider exits. */
  async until(what: string, check: () => unknown): Promise<void> {
    await until(what, async () => !this.provider.isRunning || (await check()), PATIENCE_MS, 20);
    assert(this.provider.isRunning, `The provider has exited: ${this.provider.output.slice(-2000)}`);
  }

  #watcherOf(plane: ControlPlane): Store {
    const known = this.#watchers.get(plane);
    if (known) return known;
    const store = new Store(plane.admin.client, pino({ level: 'silent' }));
    this.#watchers.set(plane, store);
    this.sandbox.onStop(() => store.close());
    return store;
  }
}
