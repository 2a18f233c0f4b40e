import { createHash } from 'node:crypto';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { assertSameProject, needsProof, noteToken } from '../../domain/accounts/same-project.ts';
import { KubeService, SERVICE_FINALIZER, wantsBalancer } from '../../domain/balancers/kubernetes-service.ts';
import type { Warning } from '../../domain/balancers/service-spec.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { WriteBackoff } from '../../domain/failures/write-backoff.ts';
import { SERVICE_UID_LABEL, serviceLabels } from '../../domain/ownership/labels.ts';
import type { Owner } from '../../domain/ownership/lifecycle.ts';
import type { Change } from '../../domain/ownership/plan.ts';
import { recording } from '../../domain/ownership/record.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import type { Services } from '../../domain/services.ts';
import { type Labels, withLabel } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Term } from '../../hetzner/inventory.ts';
import type { Notice } from '../../operator/events.ts';
import { addFinalizer, keyOf } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { Notifier } from '../../operator/source.ts';
import { Allowance } from '../../operator/token-bucket.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import { assertNoOtherProvider } from './other-provider.ts';

/** Rate limits for changes at Hetzner, which take about four requests each: [burst, milliseconds for each one more]. */
const OF_CLUSTER = [200, 10_000] as const;
const OF_SERVICE = [60, 30_000] as const;
/** The same for calls that change nothing. The period is also the longest wait after an outage at Hetzner. */
const FAILURES_OF_CLUSTER = [200, 10_000] as const;
const FAILURES_OF_SERVICE = [100, 15_000] as const;

interface ClusterLimits {
  changes: Allowance;
  /** Wakes the Services that wait because the cluster has reached `maxLoadBalancers`. */
  room: Notifier;
}

const clusterLimits = new RefCounted<ClusterLimits>();
const serviceAllowances = new RefCounted<Allowance>();
const backoffs = new RefCounted<WriteBackoff>();

export function clusterLimitsOf(scope: BaseScope): ClusterLimits {
  const create = (): ClusterLimits => ({
    changes: new Allowance(scope.clock, OF_CLUSTER, FAILURES_OF_CLUSTER),
    room: new Notifier(),
  });
  return clusterLimits.use(scope.object.metadata.uid, create, scope.watch);
}

/** One Service during one reconcile. */
export class ServiceScope {
  /** With this reconcile's writes. */
  service: KubeService;
  readonly owner: BaseScope<HetznerCluster>;
  readonly workload: WorkloadCluster;
  readonly warnings: Warning[] = [];
  readonly #services: Services;
  readonly #allowances: Allowance[];

  constructor(owner: BaseScope<HetznerCluster>, workload: WorkloadCluster, service: KubeService, services: Services) {
    this.owner = owner;
    this.workload = workload;
    this.service = service;
    this.#services = services;
    const key = `${owner.object.metadata.uid} ${service.metadata.uid}`;
    const own = serviceAllowances.use(
      key,
      () => new Allowance(owner.clock, OF_SERVICE, FAILURES_OF_SERVICE),
      owner.watch,
    );
    this.#allowances = [own, clusterLimitsOf(owner).changes];
  }

  get cluster(): HetznerCluster {
    return this.owner.object;
  }

  /** On its load balancer and its managed certificate. */
  get labels(): Labels {
    return { ...serviceLabels(this.cluster), [SERVICE_UID_LABEL]: this.service.metadata.uid };
  }

  get term(): Term {
    return withLabel(SERVICE_UID_LABEL, this.service.metadata.uid);
  }

  async openCloud(): Promise<Owner> {
    const { owner, cluster, service } = this;
    const {
      accounts,
      settings: { syncPeriodMs },
    } = this.#services;
    const project = await accounts.cloud(owner, cluster.spec.hetznerSecretRef);
    // In another project every load balancer would look deleted.
    if (needsProof(cluster, project)) await assertSameProject({ project, syncPeriodMs }, cluster, CLOUD_KINDS);
    const input = JSON.stringify([
      service.metadata.uid,
      service.metadata.annotations,
      service.spec,
      cluster.metadata.generation,
    ]);
    const key = `${project.tokenDigest} ${createHash('sha256').update(input).digest('hex')}`;
    return {
      scope: {
        requeueAfter: (ms) => owner.requeueAfter(ms),
        event: (reason, message) => this.event('Normal', reason, message),
      },
      project,
      syncPeriodMs,
      backoff: backoffs.use(key, () => new WriteBackoff(owner.clock, syncPeriodMs), owner.watch),
      allowance: {
        assertRoom: (priority) => this.assertRoom(project, priority),
        count: (change) => this.#allowances.reduce((counted, allowance) => allowance.count(counted), change),
      },
      labels: this.labels,
      beforeWrite: () => this.#beforeWrite(),
      beforeClaim: () => this.recordOnCluster(project),
    };
  }

  /**
   * Call before any request that the Service causes; `perform` and `converge` do. A workload cluster can make a target
   * necessary only by a removal or a new load balancer, which have no priority, so it cannot drain the budget that way.
   */
  assertRoom({ budget }: CloudProject, priority?: Change<unknown>['priority']): void {
    budget.assertRoom(priority ?? 'service');
    const waitMs = Math.max(...this.#allowances.map((each) => (priority === 'restore' ? each.failures : each).waitMs));
    if (waitMs > 0)
      throw new Waiting(
        'ChangesThrottled',
        'Too many changes or failed calls at Hetzner; the rest follow slowly',
        waitMs,
      );
  }

  /** Charges the rate limits for a direct read that may lead to no change. */
  spend(project: CloudProject): void {
    this.assertRoom(project);
    for (const { failures } of this.#allowances) failures.charge();
  }

  /** Call before anything gets our labels: the cluster's deletion must know to look, and must not have begun. */
  async recordOnCluster(project: CloudProject): Promise<void> {
    const { store } = this.owner.runtime;
    const cluster = store.cache(HetznerCluster).get(keyOf(this.cluster.metadata));
    if (!cluster || !isLiving(this.owner, cluster))
      throw new Waiting('ClusterDeleting', 'The cluster is being deleted');
    await store.confirm(HetznerCluster, cluster, (draft) => {
      recording(['service-balancers'])(draft);
      noteToken(draft, project);
    });
  }

  event(type: Notice['type'], reason: string, message: string): void {
    if (type === 'Normal') this.owner.log.info({ reason, service: keyOf(this.service.metadata) }, message);
    this.workload.events.send(this.service, { type, reason, message });
  }

  async update(change: (draft: KubeService) => void, subresource?: string): Promise<void> {
    this.service = await this.workload.update(KubeService, this.service, change, subresource);
  }

  async #beforeWrite(): Promise<void> {
    if (!this.owner.isActive) throw new Waiting('Paused', 'The cluster is paused', 1000);
    assertNoOtherProvider(this.owner, this.workload);
    this.service = await this.workload.confirm(KubeService, this.service, (draft) => {
      if (wantsBalancer(draft)) addFinalizer(draft, SERVICE_FINALIZER);
    });
  }
}
