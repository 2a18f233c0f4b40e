import { Counter, type Registry } from 'prom-client';
import { MOVE_REASONS } from '../../api/failover-ip.ts';
import { addGauge, type Sample } from '../../operator/metrics.ts';

export class FailoverMetrics {
  readonly moves: Counter<'cluster' | 'reason'>;
  /** One for each cluster that has started, and is not paused. */
  readonly routings = new Set<Sample>();

  constructor(registry: Registry) {
    this.moves = new Counter({
      name: 'capi_hetzner_failover_ip_moves_total',
      help: "Moves of a cluster's failover address, by their reason.",
      labelNames: ['cluster', 'reason'],
      registers: [registry],
    });
    const up = {
      name: 'capi_hetzner_failover_ip_up',
      help: 'Is 1 while the failover address is routed to a control plane that answers.',
      labelNames: ['cluster', 'address', 'server_ip', 'host'],
    };
    addGauge(registry, up, () => [...this.routings]);
  }

  /** A counter's first value is no increase, so it must be there before the first move. */
  startCounting(cluster: string): void {
    for (const reason of MOVE_REASONS) this.moves.inc({ cluster, reason }, 0);
  }
}
