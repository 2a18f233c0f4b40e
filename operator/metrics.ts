import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { Source } from './source.ts';

export class RuntimeMetrics {
  readonly #reconciles: Counter<'controller' | 'result'>;
  readonly #seconds: Histogram<'controller'>;
  /** Each queue, with its controller's name. A controller of workload cluster objects has one queue per cluster. */
  readonly queues = new Map<{ depth: number }, string>();

  constructor(registry: Registry) {
    const registers = [registry];
    this.#reconciles = new Counter({
      name: 'capi_hetzner_reconcile_total',
      help: 'Reconciles, by result: done, waiting, stalled (a user has to act), conflict (an outdated object) or error.',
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
    const depth = { name: 'capi_hetzner_queue_depth', help: 'Objects waiting to be reconciled.' };
    addGauge(
      registry,
      { ...depth, labelNames: ['controller'] },
      () => [...this.queues].map(([queue, controller]) => [{ controller }, queue.depth]),
      'inc',
    );
  }

  startReconcile(controller: string): (result: string) => void {
    const stopTimer = this.#seconds.startTimer({ controller });
    return (result) => {
      stopTimer();
      this.#reconciles.inc({ controller, result });
    };
  }
}

export type Sample = [labels: Record<string, string | number>, value: number];

/** Series are computed at each scrape, so none outlives its object. `inc` adds up samples with the same labels. */
export function addGauge(
  registry: Registry,
  config: { name: string; help: string; labelNames: string[] },
  samples: () => Sample[],
  combine: 'set' | 'inc' = 'set',
): void {
  const gauge: Gauge = new Gauge({
    ...config,
    registers: [registry],
    collect: () => {
      gauge.reset();
      for (const [labels, value] of samples()) gauge[combine](labels, value);
    },
  });
}

/** For `scope.watch`: keeps a sample in its set until the object's next reconcile ends, or the object goes. */
export function sampleIn<S>(samples: Set<S>, sample: S): Source {
  return () => {
    samples.add(sample);
    return () => samples.delete(sample);
  };
}
