import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import { ROSTER_KINDS, Roster } from '../../domain/nodes/lookup.ts';
import type { Services } from '../../domain/services.ts';
import { once } from '../../domain/trust/facts.ts';
import { RESERVED_KINDS } from '../../domain/trust/reserved.ts';
import { isDecided, requestingNode, SigningRequest } from '../../domain/trust/signing-request.ts';
import type { Controller } from '../../operator/controller.ts';
import { keyOf, type Source } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { Scope } from '../../operator/scope.ts';
import { liveCache } from '../../operator/workload-clusters.ts';
import { Approver, type NodeLimits } from './approver.ts';
import { describeUnissued, type Unissued, unissuedAmong } from './issuance.ts';
import { CsrMetrics } from './metrics.ts';
import { Recorder } from './recorder.ts';
import { TokenBucket } from './token-bucket.ts';

const CSR_APPROVAL_READY = 'CSRApprovalReady';
/** For each node. After these, it gets one more fresh read, and one more Event of each kind, in each sync period. */
const BURST = 10;
/** A reconcile looks at all of a cluster's requests. The more there are, the rarer the reconciles, so a flood gets little CPU. */
const BATCH_MS_PER_REQUEST = 0.1;

/** Decides kubelets' serving certificate requests, in one reconcile for each cluster. */
export function csrController(services: Services): Controller<HetznerCluster> {
  const approval = new CsrApproval(services);
  return {
    name: 'csr',
    resource: HetznerCluster,
    reads: [...ROSTER_KINDS, ...RESERVED_KINDS],
    summary: CSR_APPROVAL_READY,
    // No cluster waits for a slot that slow ones hold.
    concurrency: Number.POSITIVE_INFINITY,
    reconcile: (scope) => approval.reconcile(scope),
  };
}

class CsrApproval {
  readonly #services: Services;
  readonly #metrics: CsrMetrics;
  readonly #limits = new RefCounted<NodeLimits>();

  constructor(services: Services) {
    this.#services = services;
    this.#metrics = new CsrMetrics(services.registry);
  }

  async reconcile(scope: Scope<HetznerCluster>): Promise<void> {
    const { settings, workloadClusters, accounts } = this.#services;
    const hetznerCluster = scope.object;
    if (settings.isCsrApprovalDisabled || hetznerCluster.spec.csrApproval?.mode === 'Disabled') {
      const message = settings.isCsrApprovalDisabled ? '--disable-csr-approval is set' : 'csrApproval.mode is Disabled';
      return scope.setCondition(CSR_APPROVAL_READY, { isTrue: true, reason: 'Disabled', message });
    }
    const workload = await workloadClusters.connect(scope, waitForClusterName(hetznerCluster));
    const cache = liveCache(scope, workload, SigningRequest);
    const isOurs = ({ spec }: SigningRequest): boolean => requestingNode(spec) !== undefined;
    const csrs = cache.list(isOurs).sort((a, b) => createdAt(a) - createdAt(b));
    scope.watch(batched(cache.changesAmong(isOurs), csrs.length * BATCH_MS_PER_REQUEST));
    const undecided = csrs.filter((csr) => !isDecided(csr));

    const roster = new Roster(scope, hetznerCluster);
    const limits = new Map(roster.nodes.map(({ name }) => [name, this.#limitsOf(scope, name)]));
    const overdue = overdueAmong(
      scope,
      unissuedAmong(csrs).filter(({ node }) => limits.has(node)),
    );
    scope.watch(
      this.#metrics.showing({
        cluster: keyOf(hetznerCluster.metadata),
        pending: undecided.length,
        oldestPendingSince: undecided[0] && createdAt(undecided[0]),
        unissued: overdue.length,
      }),
    );

    const robot = once(() => accounts.robot(scope, hetznerCluster.spec.hetznerSecretRef));
    const cloud = once(() => accounts.cloud(scope, hetznerCluster.spec.hetznerSecretRef));
    const sources = { hetznerCluster, objects: scope, roster, robot, cloud };
    const approver = new Approver(scope, sources, new Recorder(scope, workload, this.#metrics));
    const results = await Promise.allSettled(
      [...byNode(undecided)].map(async ([name, requests]) => {
        const node = roster.find(name);
        if (!('unknown' in node)) await approver.serve(node, requests, this.#limitsOf(scope, name));
      }),
    );
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    if (overdue.length > 0) throw new Stalled('CSRApprovedNeverIssued', describeUnissued(overdue));
  }

  /** They last for as long as the node is in its cluster, so deleting its requests wins it nothing. */
  #limitsOf(scope: Scope<HetznerCluster>, node: string): NodeLimits {
    const allowance = (): TokenBucket => new TokenBucket(BURST, this.#services.settings.syncPeriodMs);
    const create = (): NodeLimits => ({
      reads: allowance(),
      freshUpTo: 0,
      events: { approve: allowance(), deny: allowance() },
    });
    return this.#limits.use(`${scope.object.metadata.uid} ${node}`, create, scope.watch);
  }
}

/** Wakes once, `ms` after the first change. */
function batched(source: Source, ms: number): Source {
  return (wake) => {
    let timer: NodeJS.Timeout | undefined;
    const unsubscribe = source(() => {
      timer ??= setTimeout(wake, ms);
    });
    return () => {
      clearTimeout(timer);
      unsubscribe();
    };
  };
}

function overdueAmong(scope: Scope<HetznerCluster>, unissued: Unissued[]): Unissued[] {
  const now = Date.now();
  for (const { dueAt } of unissued) if (dueAt > now) scope.requeueAfter(dueAt - now);
  return unissued.filter(({ dueAt }) => dueAt <= now);
}

function createdAt({ metadata }: SigningRequest): number {
  return Date.parse(metadata.creationTimestamp);
}

function byNode(csrs: SigningRequest[]): Map<string, SigningRequest[]> {
  const groups = new Map<string, SigningRequest[]>();
  for (const csr of csrs) {
    const node = requestingNode(csr.spec) ?? '';
    const group = groups.get(node) ?? [];
    groups.set(node, group);
    group.push(csr);
  }
  return groups;
}
