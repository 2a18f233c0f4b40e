import { Counter, Gauge, Histogram, type Registry } from 'prom-client';

export class RuntimeMetrics {
  readonly #reconciles: Counter<'controller' | 'result'>;
  readonly #seconds: Histogram<'controller'>;
  readonly #queues = new Map<string, { depth: number }>();

  constructor(registry: Registry) {
    const registers = [registry];
    this.#reconciles = new Counter({
      name: 'capi_hetzner_reconcile_total',
      help: 'Reconciles, by how they ended.',
      labelNames: ['controller', 'result'],
      registers,
    });
    this.#seconds = new Histogram({
      name: 'capi_hetzner_reconcile_duration_seconds',
      help: 'Length of a reconcile.',
      labelNames: ['controller'],
      buckets: [0.01, 0.1, 1, 10, 60],
      registers,
    });
    const depth: Gauge<'controller'> = new Gauge({
      name: 'capi_hetzner_queue_depth',
      help: 'Objects waiting to be reconciled.',
      labelNames: ['controller'],
      registers,
      collect: () => {
        for (const [controller, queue] of this.#queues) depth.set({ controller }, queue.depth);
      },
    });
  }

  trackQueue(controller: string, queue: { depth: number }): void {
    this.#queues.set(controller, queue);
  }

  startReconcile(controller: string): (result: string) => void {
    const stopTimer = this.#seconds.startTimer({ controller });
    return (result) => {
      stopTimer();
      this.#reconciles.inc({ controller, result });
    };
  }
}
