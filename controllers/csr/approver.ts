import { setImmediate as nextTurn } from 'node:timers/promises';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type ClusterNode, findNode } from '../../domain/nodes/lookup.ts';
import { PerMachine } from '../../domain/nodes/per-machine.ts';
import type { Services } from '../../domain/services.ts';
import { gatherFacts } from '../../domain/trust/facts.ts';
import { type Decision, decide } from '../../domain/trust/policy.ts';
import { namesAskedFor, parseRequest } from '../../domain/trust/request.ts';
import { isDecided, requestingNode, SigningRequest, signingCondition } from '../../domain/trust/signing-request.ts';
import { sourcesFor } from '../../domain/trust/sources.ts';
import { hasCode } from '../../operator/client.ts';
import { type KubeObject, keyOf, type Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Store } from '../../operator/store.ts';
import { TokenBucket } from '../../operator/token-bucket.ts';
import type { WorkloadController } from '../../operator/workload-clusters.ts';
import { checkIssued } from './issuance.ts';
import type { CsrMetrics } from './metrics.ts';

/** A kubelet waits for its newest request alone. Older ones move up as these are decided. */
const REQUESTS_AT_ONCE = 32;
/** For each node. After these, it gets one more fresh read, and one more Event of each kind, in each sync period. */
const BURST = 10;
const WORDS = {
  approve: { type: 'Approved', reason: 'CSRValidationSucceed', eventReason: 'CSRApproved', decision: 'approved' },
  deny: { type: 'Denied', reason: 'CSRValidationFailed', eventReason: 'CSRDenied', decision: 'denied' },
};

/** What is remembered of a node between reconciles, so that it cannot make us work without end. */
interface NodeLimits extends Record<'reads' | 'approve' | 'deny', TokenBucket> {
  /** Facts are read afresh for its requests up to this `seenAt`. */
  freshUpTo: number;
}

interface Context {
  scope: BaseScope<HetznerCluster>;
  workload: Store;
  node: ClusterNode;
  limits: NodeLimits;
}

type Decided = Decision & { csr: SigningRequest };

const parsed = new WeakMap<SigningRequest, ReturnType<typeof parseRequest>>();

/** Decides a workload cluster's CSRs. A node's requests share one key, so its flood holds up no neighbour. */
export class Approver implements WorkloadController<HetznerCluster, SigningRequest> {
  readonly name = 'certificatesigningrequest';
  readonly resource = SigningRequest;
  readonly keyOf = ({ spec }: SigningRequest): string | undefined => requestingNode(spec);
  readonly #services: Services;
  readonly #metrics: CsrMetrics;
  readonly #limits: PerMachine<NodeLimits>;

  constructor(services: Services, metrics: CsrMetrics) {
    this.#services = services;
    this.#metrics = metrics;
    const bucket = (): TokenBucket => new TokenBucket(services.settings.clock, BURST, services.settings.syncPeriodMs);
    this.#limits = new PerMachine(services.store, () => ({
      reads: bucket(),
      approve: bucket(),
      deny: bucket(),
      freshUpTo: 0,
    }));
  }

  async reconcile(
    scope: Context['scope'],
    csrs: [SigningRequest, ...SigningRequest[]],
    workload: Store,
  ): Promise<void> {
    const oldestFirst = csrs.toSorted(byAge);
    const undecided = oldestFirst.filter((csr) => !isDecided(csr));
    const approved = oldestFirst.findLast((csr) => signingCondition(csr, 'Approved'));
    const unissued = approved?.status?.certificate ? undefined : approved;
    if (undecided.length === 0 && !unissued) return;
    // Read for the watch: a change to `csrApproval` must wake what is pending.
    const cluster = scope.get(HetznerCluster, scope.object.metadata.name) ?? scope.object;
    const node = findNode(scope, cluster, this.keyOf(csrs[0]) ?? '');
    if ('unknown' in node) return;
    if (undecided.length > 0)
      await this.#serve({ scope, workload, node, limits: this.#limits.of(node.machine) }, undecided);
    if (unissued) checkIssued(scope, unissued);
  }

  /**
   * Cached facts are enough to approve. A request that they do not confirm is decided again, on facts newer than it.
   */
  async #serve(context: Context, undecided: SigningRequest[]): Promise<void> {
    const { scope, limits } = context;
    const newest = undecided.slice(-REQUESTS_AT_ONCE);
    await parseInTurns(newest);
    const [first] = await this.#decide(context, newest, 0);
    await this.#recordAll(context, first);
    const doubtful = first.filter(({ wantsFreshFacts }) => wantsFreshFacts).map(({ csr }) => csr);
    if (doubtful.length === 0) return;

    if (doubtful.some((csr) => seenAt(csr) > limits.freshUpTo)) {
      // One read serves the node's whole backlog.
      if (limits.reads.take()) limits.freshUpTo = undecided.map(seenAt).reduce((a, b) => Math.max(a, b));
      else scope.requeueAfter(limits.reads.waitMs);
    }
    const [second, failures] = await this.#decide(context, doubtful, limits.freshUpTo);
    // If our caches are behind, what they have yet to bring wakes us.
    if (second.some(({ outcome }) => outcome === 'deny') && !(await areCachesCurrent(context))) return;
    await this.#recordAll(context, second);
    if (failures.length > 0) throw failures[0];
  }

  async #decide({ scope, node }: Context, csrs: SigningRequest[], notBefore: number): Promise<[Decided[], unknown[]]> {
    const rules = scope.object.spec.csrApproval;
    const sources = sourcesFor(scope, this.#services.accounts, { notBefore });
    const { facts, failures } = await gatherFacts(sources, node, csrs.map(requestIn).flatMap(namesAskedFor));
    const decisions = csrs.map((csr) => ({
      csr,
      ...decide({ spec: csr.spec, request: requestIn(csr), facts, isFresh: seenAt(csr) <= notBefore, rules }),
    }));
    return [decisions, failures];
  }

  /** Newest first, and one at a time: the node's neighbours need the same few connections. */
  async #recordAll(context: Context, decisions: Decided[]): Promise<void> {
    for (const decided of decisions.toReversed()) if (context.scope.isActive) await this.#record(context, decided);
  }

  /** Makes a decision known: on the CSR, in an Event on the HetznerCluster and in a metric. */
  async #record({ scope, workload, node, limits }: Context, { csr, outcome, message }: Decided): Promise<void> {
    if (outcome !== 'approve' && outcome !== 'deny') return scope.log.debug({ csr: csr.metadata.name }, message);
    const { type, reason, eventReason, decision } = WORDS[outcome];
    const addCondition = (draft: SigningRequest): void => {
      const condition = { type, status: 'True', reason, message, lastUpdateTime: scope.clock.stampInSeconds() };
      draft.status = { ...draft.status, conditions: [...(draft.status?.conditions ?? []), condition] };
    };
    try {
      await workload.update(SigningRequest, csr, addCondition, 'approval');
    } catch (error) {
      // It was decided, replaced or deleted meanwhile, and the watch will say which.
      if (hasCode(error, 409) || hasCode(error, 404)) return;
      throw error;
    }
    this.#metrics.decisions.inc({ cluster: keyOf(scope.object.metadata), decision });
    const text = `CSR ${csr.metadata.name} of node ${node.name}. ${message}`;
    if (!limits[outcome].take()) scope.log.debug({ reason: eventReason }, text);
    else if (outcome === 'approve') scope.event(eventReason, text);
    else scope.warn(eventReason, text);
  }
}

/** The API server writes all times in one form, so they sort as text. That is far quicker for thousands. */
function byAge({ metadata: a }: SigningRequest, { metadata: b }: SigningRequest): number {
  return Number(a.creationTimestamp > b.creationTimestamp) - Number(a.creationTimestamp < b.creationTimestamp);
}

/**
 * Yields to the event loop between requests: each parse takes milliseconds, and all other work would wait for the sum.
 */
async function parseInTurns(csrs: SigningRequest[]): Promise<void> {
  for (const csr of csrs.filter((each) => !parsed.has(each))) {
    await nextTurn();
    requestIn(csr);
  }
}

function requestIn(csr: SigningRequest): ReturnType<typeof parseRequest> {
  const request = parsed.get(csr) ?? parseRequest(csr.spec.request);
  parsed.set(csr, request);
  return request;
}

function seenAt(csr: SigningRequest): number {
  return csr.seenAt ?? Number.POSITIVE_INFINITY;
}

/** An administrator may have pinned an address or added a range just before the request was filed. */
async function areCachesCurrent({ scope, node: { machine, host } }: Context): Promise<boolean> {
  const isCurrent = async (resource: Resource, { metadata }: KubeObject): Promise<boolean> => {
    const current = await scope.runtime.store.client.get(resource, metadata);
    return current?.metadata.uid === metadata.uid && current.metadata.generation === metadata.generation;
  };
  const checks = host
    ? [isCurrent(HetznerBareMetalMachine, machine), isCurrent(HetznerBareMetalHost, host)]
    : [isCurrent(HCloudMachine, machine)];
  return (await Promise.all([...checks, isCurrent(HetznerCluster, scope.object)])).every(Boolean);
}
