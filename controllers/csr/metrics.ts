import { Counter, type Registry } from 'prom-client';
import { createdAt, isDecided, requestingNode, type SigningRequest } from '../../domain/trust/signing-request.ts';
import type { Cache } from '../../operator/cache.ts';
import { addGauge } from '../../operator/metrics.ts';
import type { Clock } from '../../time/clock.ts';

interface ClusterSample {
  /** `<namespace>/<name>` of the HetznerCluster. */
  cluster: string;
  cache: Cache<SigningRequest>;
  unissued: number;
}

export class CsrMetrics {
  readonly decisions: Counter<'cluster' | 'decision'>;
  readonly clusters = new Set<ClusterSample>();

  constructor(registry: Registry, clock: Clock) {
    this.decisions = new Counter({
      name: 'capi_hetzner_csr_decisions_total',
      help: 'Kubelet serving certificate requests that were approved or denied.',
      labelNames: ['cluster', 'decision'],
      registers: [registry],
    });
    const gauge = (name: string, help: string, valueOf: (sample: ClusterSample) => number): void =>
      addGauge(registry, { name: `capi_hetzner_csr_${name}`, help, labelNames: ['cluster'] }, () =>
        [...this.clusters].map((sample) => [{ cluster: sample.cluster }, valueOf(sample)]),
      );
    gauge('pending', "Nodes' requests that have no decision.", (sample) => pendingIn(sample).length);
    gauge('oldest_pending_age_seconds', 'The age of the oldest of them; 0 with none.', (sample) =>
      pendingIn(sample).reduce((oldest, csr) => Math.max(oldest, (clock.wallTime() - createdAt(csr)) / 1000), 0),
    );
    gauge('unissued', 'Nodes whose approved request got no certificate.', ({ unissued }) => unissued);
  }
}

function pendingIn({ cache }: ClusterSample): SigningRequest[] {
  return cache.list().filter((csr) => requestingNode(csr.spec) !== undefined && !isDecided(csr));
}
