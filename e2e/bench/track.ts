import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL } from '../../api/names.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import { Store } from '../../operator/store.ts';
import { caphCrds, launchCaph } from '../sandbox/caph.ts';
import type { Child } from '../sandbox/child.ts';
import type { ControlPlane } from '../sandbox/kubernetes/control-plane.ts';
import { cloudMachine, cluster, secret } from '../sandbox/manifests.ts';
import { Sandbox } from '../sandbox/sandbox.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { until } from '../sandbox/until.ts';

export const LATENCY_MS = 50;
export const BOOT_MS = 5000;
const APPLIES_AT_ONCE = 20;
const PATIENCE_MS = 3_600_000;

/** The provider under test. */
export interface Contender {
  name: string;
  /** Left out for ours. */
  caphFlags?: string[];
}
export const OURS: Contender = { name: 'capi-hetzner' };

const CLUSTER_SPEC = {
  controlPlaneEndpoint: { host: '', port: 443 },
  controlPlaneLoadBalancer: { region: 'fsn1' },
  hcloudNetwork: { enabled: true },
  sshKeys: { hcloud: [{ name: 'admin' }] },
};

export function numbered(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

/** A fresh sandbox with one provider in it, and the work that it can be given. */
export class Track {
  readonly sandbox = new Sandbox();
  provider!: Child;
  readonly #watchers = new Map<ControlPlane, Store>();

  static async with<R>({ caphFlags }: Contender, work: (track: Track) => Promise<R>): Promise<R> {
    const track = new Track();
    const { sandbox } = track;
    try {
      await sandbox.start({ hasWorkloadCluster: true, crds: caphFlags && caphCrds(), operator: false });
      const ourFlags = ['--leader-elect=true'];
      track.provider = await (caphFlags ? launchCaph(sandbox, caphFlags) : sandbox.launchOperator({ flags: ourFlags }));
      return await work(track);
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

  /** Each has a network, a balancer, and the sandbox's workload cluster. */
  async addClusters({ kube }: Tenant, names: string[]): Promise<void> {
    for (const name of names) {
      const labels = { [CLUSTER_NAME_LABEL]: name };
      const kubeconfig = secret(`${name}-kubeconfig`, { value: this.sandbox.workload.adminKubeconfig }, { labels });
      await kube.apply(kubeconfig, cluster(CLUSTER_SPEC, name));
    }
    await this.untilAll(HetznerCluster, names, ({ status }) => status?.ready);
  }

  /** Resolves when all are ready. */
  async addMachines({ kube }: Tenant, namesByCluster: Record<string, string[]>): Promise<void> {
    const manifests = Object.entries(namesByCluster).flatMap(([clusterName, names]) =>
      // CAPH's webhook would add publicNetwork.
      names.map((name) => cloudMachine(name, { publicNetwork: {} }, { clusterName })),
    );
    const applyInTurn = async (): Promise<void> => {
      for (let next = manifests.shift(); next; next = manifests.shift()) await kube.apply(next);
    };
    await Promise.all(Array.from({ length: APPLIES_AT_ONCE }, applyInTurn));
    await this.untilAll(HCloudMachine, Object.values(namesByCluster).flat(), ({ status }) => status?.ready);
  }

  /** By watch, since lists would take from the two cores that are being measured. */
  async untilAll<T extends KubeObject>(
    resource: Resource<T>,
    names: string[],
    holds: (object: T) => unknown,
    plane: ControlPlane = this.sandbox.management,
  ): Promise<void> {
    const cache = this.#watcherOf(plane).cache(resource);
    const wanted = new Set(names);
    const isDone = (): boolean =>
      cache.list().filter((object) => wanted.has(object.metadata.name) && Boolean(holds(object))).length ===
      names.length;
    await until(`${names.length} ${resource.plural}`, () => !this.provider.isRunning || isDone(), PATIENCE_MS, 20);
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
