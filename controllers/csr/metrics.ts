import { Counter, Gauge, type Registry } from 'prom-client';
import type { Source } from '../../operator/objects.ts';

/** What waits in one cluster. */
interface Backlog {
  /** `<namespace>/<name>` of the HetznerCluster. */
  cluster: string;
  pending: number;
  /** Epoch milliseconds. */
  oldestPendingSince?: number;
  unissued: number;
}

export class CsrMetrics {
  readonly decisions: Counter<'cluster' | 'decision'>;
  readonly #backlogs = new Set<Backlog>();

  constructor(registry: Registry) {
    const registers = [registry];
    this.decisions = new Counter({
      name: 'capi_hetzner_csr_decisions_total',
      help: 'Kubelet serving certificate requests that were approved or denied.',
      labelNames: ['cluster', 'decision'],
      registers,
    });
    const gauge = (name: string, help: string, valueOf: (backlog: Backlog) => number): void => {
      const metric: Gauge<'cluster'> = new Gauge({
        name: `capi_hetzner_csr_${name}`,
        help,
        labelNames: ['cluster'],
        registers,
        collect: () => {
          metric.reset();
          for (const backlog of this.#backlogs) metric.set({ cluster: backlog.cluster }, valueOf(backlog));
        },
      });
    };
    gauge('pending', "Nodes' requests that have no decision.", ({ pending }) => pending);
    gauge('oldest_pending_age_seconds', 'The age of the oldest of them; 0 with none.', ({ oldestPendingSince }) =>
      oldestPendingSince ? Math.max(Date.now() - oldestPendingSince, 0) / 1000 : 0,
    );
    gauge('unissued', 'Nodes whose approved request got no certificate.', ({ unissued }) => unissued);
  }

  /** For `scope.watch`: the series last until the cluster's next reconcile ends, so they go with the cluster. */
  showing(backlog: Backlog): Source {
    return () => {
      this.#backlogs.add(backlog);
      return () => this.#backlogs.delete(backlog);
    };
  }
}
