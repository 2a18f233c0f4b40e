import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { ClusterNode } from '../../domain/nodes/lookup.ts';
import { FactFinder, type Sources } from '../../domain/trust/facts.ts';
import { type Decision, decide } from '../../domain/trust/policy.ts';
import { parseRequest } from '../../domain/trust/request.ts';
import type { SigningRequest } from '../../domain/trust/signing-request.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Recorder } from './recorder.ts';
import type { TokenBucket } from './token-bucket.ts';

/** A kubelet waits for its newest request alone. Older ones move up as these are decided. */
const REQUESTS_AT_ONCE = 32;

/** What is remembered of a node between reconciles, so that it cannot make us work without end. */
export interface NodeLimits {
  reads: TokenBucket;
  /** Facts are read afresh for its requests up to this `seenAt`. */
  freshUpTo: number;
  events: Record<'approve' | 'deny', TokenBucket>;
}

interface Ruling extends Decision {
  csr: SigningRequest;
}

const parsed = new WeakMap<SigningRequest, ReturnType<typeof parseRequest>>();

/** Decides the requests of one cluster's nodes, for one reconcile. */
export class Approver {
  readonly #scope: BaseScope;
  readonly #sources: Sources;
  readonly #recorder: Recorder;
  readonly #atHand: FactFinder;

  constructor(scope: BaseScope, sources: Sources, recorder: Recorder) {
    this.#scope = scope;
    this.#sources = sources;
    this.#recorder = recorder;
    this.#atHand = new FactFinder(sources);
  }

  /** Facts at hand can approve. What they do not vouch for is decided again, on facts newer than the request. */
  async serve(node: ClusterNode, undecided: SigningRequest[], limits: NodeLimits): Promise<void> {
    const first = await this.#rule(node, undecided.slice(-REQUESTS_AT_ONCE), this.#atHand, 0);
    await this.#record(first, limits);
    const doubtful = first.filter(({ wantsFreshFacts }) => wantsFreshFacts).map(({ csr }) => csr);
    if (doubtful.length === 0) return;

    if (doubtful.some((csr) => seenAt(csr) > limits.freshUpTo)) {
      // One read serves the node's whole backlog.
      if (limits.reads.take()) limits.freshUpTo = undecided.map(seenAt).reduce((a, b) => Math.max(a, b));
      else this.#scope.requeueAfter(limits.reads.waitMs);
    }
    const afresh = new FactFinder(this.#sources, { notBefore: limits.freshUpTo });
    const second = await this.#rule(node, doubtful, afresh, limits.freshUpTo);
    // If our caches are behind, what they have yet to bring wakes us.
    if (second.some(({ outcome }) => outcome === 'deny') && !(await this.#areCachesCurrent(node))) return;
    await this.#record(second, limits);
    if (afresh.failures.length > 0) throw afresh.failures[0];
  }

  async #rule(node: ClusterNode, csrs: SigningRequest[], finder: FactFinder, freshUpTo: number): Promise<Ruling[]> {
    const facts = await finder.factsAbout(node);
    const rules = this.#sources.hetznerCluster.spec.csrApproval;
    return csrs.map((csr) => {
      const request = parsed.get(csr) ?? parseRequest(csr.spec.request);
      parsed.set(csr, request);
      return { csr, ...decide({ spec: csr.spec, request, facts, isFresh: seenAt(csr) <= freshUpTo, rules }) };
    });
  }

  async #record(rulings: Ruling[], { events }: NodeLimits): Promise<void> {
    await Promise.all(
      rulings.map(async ({ csr, outcome, message }) => {
        if (outcome === 'approve' || outcome === 'deny')
          await this.#recorder.record(csr, outcome, message, events[outcome]);
        else this.#scope.log.debug({ csr: csr.metadata.name }, message);
      }),
    );
  }

  /** An administrator may have pinned an address or added a range just before the request was filed. */
  async #areCachesCurrent({ machine, host }: ClusterNode): Promise<boolean> {
    const isCurrent = async (resource: Resource, { metadata }: KubeObject): Promise<boolean> => {
      const current = await this.#scope.runtime.store.client.get(resource, metadata);
      return current?.metadata.uid === metadata.uid && current.metadata.generation === metadata.generation;
    };
    const checks = host
      ? [isCurrent(HetznerBareMetalMachine, machine), isCurrent(HetznerBareMetalHost, host)]
      : [isCurrent(HCloudMachine, machine)];
    return (await Promise.all([...checks, isCurrent(HetznerCluster, this.#sources.hetznerCluster)])).every(Boolean);
  }
}

function seenAt(csr: SigningRequest): number {
  return csr.seenAt ?? Date.now();
}
