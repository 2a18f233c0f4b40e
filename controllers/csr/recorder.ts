import { requestingNode, SigningRequest } from '../../domain/trust/signing-request.ts';
import { hasCode } from '../../operator/client.ts';
import { timestamp } from '../../operator/conditions.ts';
import { keyOf } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Store } from '../../operator/store.ts';
import type { CsrMetrics } from './metrics.ts';
import type { TokenBucket } from './token-bucket.ts';

const WORDS = {
  approve: { type: 'Approved', reason: 'CSRValidationSucceed', eventReason: 'CSRApproved', decision: 'approved' },
  deny: { type: 'Denied', reason: 'CSRValidationFailed', eventReason: 'CSRDenied', decision: 'denied' },
};
/** Each further write in flight would cost a TLS handshake. */
const WRITES_AT_ONCE = 8;

/** Makes decisions known: on the CSR, in an Event on the HetznerCluster and in a metric. */
export class Recorder {
  readonly #scope: BaseScope;
  readonly #workload: Store;
  readonly #metrics: CsrMetrics;
  readonly #lanes: Promise<unknown>[] = Array.from({ length: WRITES_AT_ONCE }, () => Promise.resolve());

  constructor(scope: BaseScope, workload: Store, metrics: CsrMetrics) {
    this.#scope = scope;
    this.#workload = workload;
    this.#metrics = metrics;
  }

  async record(csr: SigningRequest, outcome: keyof typeof WORDS, message: string, events: TokenBucket): Promise<void> {
    const { type, reason, eventReason, decision } = WORDS[outcome];
    const addCondition = (draft: SigningRequest): void => {
      const condition = { type, status: 'True', reason, message, lastUpdateTime: timestamp() };
      draft.status = { ...draft.status, conditions: [...(draft.status?.conditions ?? []), condition] };
    };
    try {
      await this.#inTurn(() => this.#workload.update(SigningRequest, csr, addCondition, 'approval'));
    } catch (error) {
      // It was decided, replaced or deleted meanwhile, and the watch will say which.
      if (hasCode(error, 409) || hasCode(error, 404)) return;
      throw error;
    }
    this.#metrics.decisions.inc({ cluster: keyOf(this.#scope.object.metadata), decision });
    const text = `CSR ${csr.metadata.name} of node ${requestingNode(csr.spec)}. ${message}`;
    if (!events.take()) this.#scope.log.debug({ reason: eventReason }, text);
    else if (outcome === 'approve') this.#scope.event(eventReason, text);
    else this.#scope.warn(eventReason, text);
  }

  #inTurn<T>(write: () => Promise<T>): Promise<T> {
    const written = Promise.resolve(this.#lanes.shift()).then(write);
    this.#lanes.push(written.catch(() => {}));
    return written;
  }
}
