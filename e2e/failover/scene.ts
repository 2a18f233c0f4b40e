import { Cluster } from '../../api/cluster-api.ts';
import { FAILOVER_CONDITION, FAILOVER_RECORD_ANNOTATION } from '../../api/failover-ip.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CONTROL_PLANE_LABEL } from '../../api/names.ts';
import { type FailoverRecord, failoverRecordOf } from '../../domain/failover/record.ts';
import type { Condition } from '../../operator/conditions.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import type { Kube, Written } from '../sandbox/kubernetes/kube.ts';
import { CLUSTER, host, hostName, provisionedByCaph, secret, sharingCluster } from '../sandbox/manifests.ts';
import type { SimulatedFailoverIP } from '../sandbox/robot/failover.ts';
import type { ListedServer } from '../sandbox/robot/servers.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { until } from '../sandbox/until.ts';
import { ApiFront } from './api-front.ts';

export interface Plane {
  /** Its Machine's. */
  name: string;
  host: string;
  ip: string;
  listing: ListedServer;
  api: ApiFront;
}

/** An account with a failover address, a Secret with no Cloud token, and the moves that tests of them make. */
export class FailoverScene {
  readonly tenant: Tenant;
  readonly kube: Kube;
  /** It starts unrouted. Its owner is a server that has no host. */
  readonly failoverIP: SimulatedFailoverIP;
  readonly #sandbox: Sandbox;

  static async set(sandbox: Sandbox, namespace?: string): Promise<FailoverScene> {
    const scene = new FailoverScene(sandbox, await sandbox.addTenant(namespace));
    await scene.storeLogin(scene.tenant);
    return scene;
  }

  private constructor(sandbox: Sandbox, tenant: Tenant) {
    this.#sandbox = sandbox;
    this.tenant = tenant;
    this.kube = tenant.kube;
    const address = sandbox.surroundings.nextAddress();
    this.failoverIP = tenant.robot.failoverIPs.add(address, tenant.listServer(), { routedTo: null });
  }

  /** The routing calls that Robot has had. */
  get calls(): string[] {
    return this.tenant.robot.requests(/^(POST|DELETE) \/failover/).map(({ method, status }) => `${method} ${status}`);
  }

  storeLogin({ robot }: Tenant): Promise<void> {
    return this.kube.apply(
      secret('hetzner', { 'hetzner-robot-user': robot.user, 'hetzner-robot-password': robot.password }),
    );
  }

  manifests(spec: object = {}): Written[] {
    return sharingCluster({
      controlPlaneFailoverIP: this.failoverIP.ip,
      controlPlaneRegions: undefined,
      controlPlaneEndpoint: undefined,
      hetznerSecretRef: { key: {} },
      csrApproval: { mode: 'Disabled' },
      ...spec,
    });
  }

  /** A cluster whose control planes already run and answer, the first of them with the address. */
  async run(count: number, spec: object = {}): Promise<Plane[]> {
    const planes = await Promise.all(Array.from({ length: count }, () => this.#planeOn(this.tenant.listServer())));
    for (const { name, listing, api } of planes) {
      api.state = 'answering';
      const objects = provisionedByCaph(this.tenant.namespace, name, listing);
      for (const { kind, metadata } of objects) if (kind === 'Machine') metadata.labels = { [CONTROL_PLANE_LABEL]: '' };
      await this.kube.apply(objects);
    }
    this.failoverIP.routedTo = planes[0]?.ip ?? null;
    await this.kube.apply(this.manifests(spec));
    await this.markInitialized();
    await this.untilSays('Ready');
    await until('the probes', () => planes.every(({ api }) => api.connections > 0));
    return planes;
  }

  /** Orders a control plane, for which this server is the only free host. Its API server does not answer yet. */
  async install(server: DedicatedServer): Promise<Plane> {
    const plane = await this.#planeOn(server.listing);
    await this.kube.apply(host(server.listing), this.tenant.bareMetalMachine(plane.name, {}, { isControlPlane: true }));
    return plane;
  }

  /** As Cluster API does once it has reached an API server. */
  async markInitialized(): Promise<void> {
    await this.kube.patch(
      Cluster,
      CLUSTER,
      { status: { initialization: { controlPlaneInitialized: true } } },
      'status',
    );
  }

  /** Has it look as if every routing call had been sent so much earlier. */
  async ageCalls(ms: number): Promise<void> {
    await until('the record to be written', async () => {
      const cluster = await this.kube.get(HetznerCluster, CLUSTER);
      const record = failoverRecordOf(cluster);
      const aged = JSON.stringify({ ...record, calledAt: record?.calledAt.map((at) => at - ms) });
      const { resourceVersion } = cluster.metadata;
      const metadata = { resourceVersion, annotations: { [FAILOVER_RECORD_ANNOTATION]: aged } };
      return this.kube.patch(HetznerCluster, CLUSTER, { metadata });
    });
  }

  async record(): Promise<FailoverRecord | undefined> {
    return failoverRecordOf(await this.kube.get(HetznerCluster, CLUSTER));
  }

  untilSays(reason: string): Promise<Condition> {
    return this.kube.untilReason(HetznerCluster, CLUSTER, reason, FAILOVER_CONDITION);
  }

  /** Until the status shows it on one of these. */
  async untilWith(...planes: Plane[]): Promise<HetznerCluster> {
    return this.kube.until(HetznerCluster, CLUSTER, ({ status }) =>
      planes.some((plane) => plane.host === status?.controlPlaneFailoverIP?.host),
    );
  }

  async #planeOn(listing: ListedServer): Promise<Plane> {
    const [api, ip] = [new ApiFront(this.#sandbox.workload.url), listing.ipv4 ?? ''];
    this.#sandbox.onStop(() => api.close());
    await api.listen(ip);
    return { name: `plane-${listing.number}`, host: hostName(listing), ip, listing, api };
  }
}
