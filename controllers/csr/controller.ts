import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Controller } from '../../operator/controller.ts';
import { keyOf, type Source } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { Shared } from '../../operator/shared.ts';
import { liveCache } from '../../operator/workload-clusters.ts';
import { waitForClusterName } from '../shared/owners.ts';
import type { Services } from '../shared/services.ts';
import { Allowance } from './allowance.ts';
import { Approver, type NodeLimits } from './approver.ts';
import { once } from './facts.ts';
import { describeUnissued, type Unissued, unissuedAmong } from './issuance.ts';
import { CsrMetrics } from './metrics.ts';
import { ROSTER_KINDS, Roster } from './nodes.ts';
import { Recorder } from './recorder.ts';
import { RESERVED_KINDS } from './reserved.ts';
import { isDecided, requestingNode, SigningRequest } from './signing-request.ts';

const CSR_APPROVAL_READY = 'CSRApprovalReady';
/** For each node. After these, it gets one more fresh read, and one more Event of each kind, in each sync period. */
const BURST = 10;
/** A pass looks at all of a cluster's requests. The more there are, the rarer the passes, so a flood gets little CPU. */
const BATCH_MS_PER_REQUEST = 0.1;

/** Decides kubelets' serving certificate requests, in one pass for each cluster. */
export function csrController(services: Services): Controller<HetznerCluster> {
  const approval = new CsrApproval(services);
  return {
    name: 'csr',
    resource: HetznerCluster,
    reads: [...ROSTER_KINDS, ...RESERVED_KINDS],
    summary: CSR_APPROVAL_READY,
    // No cluster waits for a slot that slow ones hold.
    concurrency: Number.POSITIVE_INFINITY,
    reconcile: (pass) => approval.reconcile(pass),
  };
}

class CsrApproval {
  readonly #services: Services;
  readonly #metrics: CsrMetrics;
  readonly #limits = new Shared<NodeLimits>();

  constructor(services: Services) {
    this.#services = services;
    this.#metrics = new CsrMetrics(services.registry);
  }

  async reconcile(pass: Pass<HetznerCluster>): Promise<void> {
    const { settings, workloadClusters, accounts } = this.#services;
    const hetznerCluster = pass.object;
    if (settings.isCsrApprovalDisabled || hetznerCluster.spec.csrApproval?.mode === 'Disabled') {
      const message = settings.isCsrApprovalDisabled ? '--disable-csr-approval is set' : 'csrApproval.mode is Disabled';
      return pass.setCondition(CSR_APPROVAL_READY, { isTrue: true, reason: 'Disabled', message });
    }
    const workload = await workloadClusters.connect(pass, waitForClusterName(hetznerCluster));
    const cache = liveCache(pass, workload, SigningRequest);
    const isOurs = ({ spec }: SigningRequest): boolean => requestingNode(spec) !== undefined;
    const csrs = cache.list(isOurs).sort((a, b) => createdAt(a) - createdAt(b));
    pass.follow(batched(cache.changesAmong(isOurs), csrs.length * BATCH_MS_PER_REQUEST));
    const undecided = csrs.filter((csr) => !isDecided(csr));

    const roster = new Roster(pass, hetznerCluster);
    const limits = new Map(roster.nodes.map(({ name }) => [name, this.#limitsOf(pass, name)]));
    const overdue = overdueAmong(
      pass,
      unissuedAmong(csrs).filter(({ node }) => limits.has(node)),
    );
    pass.follow(
      this.#metrics.showing({
        cluster: keyOf(hetznerCluster.metadata),
        pending: undecided.length,
        oldestPendingSince: undecided[0] && createdAt(undecided[0]),
        unissued: overdue.length,
      }),
    );

    const robot = once(() => accounts.robot(pass, hetznerCluster.spec.hetznerSecretRef));
    const cloud = once(() => accounts.cloud(pass, hetznerCluster.spec.hetznerSecretRef));
    const sources = { hetznerCluster, objects: pass, roster, robot, cloud };
    const approver = new Approver(pass, sources, new Recorder(pass, workload, this.#metrics));
    const results = await Promise.allSettled(
      [...byNode(undecided)].map(async ([name, requests]) => {
        const node = roster.find(name);
        if (!('unknown' in node)) await approver.serve(node, requests, this.#limitsOf(pass, name));
      }),
    );
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    if (overdue.length > 0) throw new Stalled('CSRApprovedNeverIssued', describeUnissued(overdue));
  }

  /** They last for as long as the node is in its cluster, so deleting its requests wins it nothing. */
  #limitsOf(pass: Pass<HetznerCluster>, node: string): NodeLimits {
    const allowance = (): Allowance => new Allowance(BURST, this.#services.settings.syncPeriodMs);
    const create = (): NodeLimits => ({
      reads: allowance(),
      freshUpTo: 0,
      events: { approve: allowance(), deny: allowance() },
    });
    return this.#limits.use(`${pass.object.metadata.uid} ${node}`, create, pass.follow);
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

function overdueAmong(pass: Pass<HetznerCluster>, unissued: Unissued[]): Unissued[] {
  const now = Date.now();
  for (const { dueAt } of unissued) if (dueAt > now) pass.retryAfter(dueAt - now);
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
