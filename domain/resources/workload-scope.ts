import { createHash } from 'node:crypto';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Labels } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Notice } from '../../operator/events.ts';
import { type KubeObject, keyOf, type Resource } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { Allowance, type Rate } from '../../operator/token-bucket.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import type { Accounts } from '../accounts/accounts.ts';
import { assertSameProject, needsProof, noteToken } from '../accounts/same-project.ts';
import { isLiving } from '../clusters/deletion.ts';
import { WriteBackoff } from '../failures/write-backoff.ts';
import { ledgerUpdate } from '../ownership/ledger.ts';
import type { Owner } from '../ownership/lifecycle.ts';
import type { Change } from '../ownership/plan.ts';
import { CLOUD_KINDS } from './kinds.ts';

/** For changes at Hetzner, and for calls that change nothing. The latter's period is the longest wait after an outage. */
type RateLimits = Record<'changes' | 'failures', Rate>;

/** What all of a workload cluster's objects of one purpose, such as its Services, have in common. */
export interface WorkloadPolicy {
  /** The topic of their resources in the cluster's resource ledger. */
  topic: string;
  ofCluster: RateLimits;
  ofObject: RateLimits;
  /** Throws while a controller in the workload cluster does the same work. */
  assertNoOtherController(scope: BaseScope, workload: WorkloadCluster): void;
}

export interface WorkloadContext {
  owner: BaseScope<HetznerCluster>;
  workload: WorkloadCluster;
  services: { accounts: Accounts; settings: { syncPeriodMs: number } };
}

const allowances = new RefCounted<Allowance>();
const backoffs = new RefCounted<WriteBackoff>();

/** The cluster's own reconcile calls it before anything can throw, so that no outage of its API server resets it. */
export function clusterAllowanceOf(scope: BaseScope, { topic, ofCluster }: WorkloadPolicy): Allowance {
  const create = (): Allowance => new Allowance(scope.clock, ofCluster.changes, ofCluster.failures);
  return allowances.use(`${topic} ${scope.object.metadata.uid}`, create, scope.watch);
}

/** One object of a workload cluster as the owner of Cloud resources, during one reconcile. It is not trusted. */
export abstract class WorkloadScope<T extends KubeObject> {
  /** With this reconcile's writes. */
  object: T;
  readonly owner: BaseScope<HetznerCluster>;
  readonly workload: WorkloadCluster;
  readonly #services: WorkloadContext['services'];
  readonly #policy: WorkloadPolicy;
  readonly #resource: Resource<T>;
  readonly #allowances: Allowance[];

  constructor(
    { owner, workload, services }: WorkloadContext,
    policy: WorkloadPolicy,
    resource: Resource<T>,
    object: T,
  ) {
    this.object = object;
    this.owner = owner;
    this.workload = workload;
    this.#services = services;
    this.#policy = policy;
    this.#resource = resource;
    const key = `${owner.object.metadata.uid} ${object.metadata.uid}`;
    const own = allowances.use(
      key,
      () => new Allowance(owner.clock, policy.ofObject.changes, policy.ofObject.failures),
      owner.watch,
    );
    this.#allowances = [own, clusterAllowanceOf(owner, policy)];
  }

  /** On each of its resources. */
  abstract get labels(): Labels;

  /** What it asks for. A change to that ends the backoff of its failed writes. */
  protected abstract get request(): unknown;

  get cluster(): HetznerCluster {
    return this.owner.object;
  }

  /** The write fence stores `intent` on the object before each write to Hetzner. */
  async openCloud(intent?: (draft: T) => void): Promise<Owner> {
    const { owner, cluster } = this;
    const { syncPeriodMs } = this.#services.settings;
    const project = await this.#services.accounts.cloud(owner, cluster.spec.hetznerSecretRef);
    // In another project every resource would look deleted.
    if (needsProof(cluster, project)) await assertSameProject({ project, syncPeriodMs }, cluster, CLOUD_KINDS);
    const input = JSON.stringify([this.object.metadata.uid, this.request, cluster.metadata.generation]);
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
      beforeWrite: () => this.confirm(intent),
      beforeClaim: () => this.noteInLedger(project),
    };
  }

  /** Call before any request that the object causes; `perform` and `converge` do. */
  assertRoom({ budget }: CloudProject, priority?: Change<unknown>['priority']): void {
    budget.assertRoom(priority ?? 'service');
    const waitMs = Math.max(...this.#allowances.map((each) => (priority === 'restore' ? each.failures : each).waitMs));
    if (waitMs === 0) return;
    throw new Waiting(
      'ChangesThrottled',
      'Too many changes or failed calls at Hetzner; the rest follow slowly',
      waitMs,
    );
  }

  /** Charges the rate limits for a direct read that may lead to no change. */
  spend(project: CloudProject, priority?: Change<unknown>['priority']): void {
    this.assertRoom(project, priority);
    for (const { failures } of this.#allowances) failures.charge();
  }

  /** Call before anything gets our labels: the cluster's deletion must know to look, and must not have begun. */
  async noteInLedger(project: CloudProject): Promise<void> {
    const { store } = this.owner.runtime;
    const cluster = store.cache(HetznerCluster).get(keyOf(this.cluster.metadata));
    if (!cluster || !isLiving(this.owner, cluster))
      throw new Waiting('ClusterDeleting', 'The cluster is being deleted');
    await store.confirm(HetznerCluster, cluster, (draft) => {
      ledgerUpdate([this.#policy.topic])(draft);
      noteToken(draft, project);
    });
  }

  event(type: Notice['type'], reason: string, message: string, about: KubeObject = this.object): void {
    if (type === 'Normal') this.owner.log.info({ reason, [about.kind.toLowerCase()]: keyOf(about.metadata) }, message);
    this.workload.events.send(about, { type, reason, message });
  }

  async update(change: (draft: T) => void, subresource?: string): Promise<void> {
    this.object = await this.workload.update(this.#resource, this.object, change, subresource);
  }

  /** Throws unless the object is current and the work is ours to do. */
  async confirm(intent: (draft: T) => void = () => {}): Promise<void> {
    if (!this.owner.isActive) throw new Waiting('Paused', 'The cluster is paused', 1000);
    this.#policy.assertNoOtherController(this.owner, this.workload);
    this.object = await this.workload.confirm(this.#resource, this.object, intent);
  }
}
