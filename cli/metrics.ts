import { Counter, Gauge, type Registry } from 'prom-client';

// The metrics of the process as a whole.

export function leaderGauge(registry: Registry): Gauge {
  const help = 'Is 1 on the replica that works, and 0 on a standby.';
  return new Gauge({ name: 'capi_hetzner_leader', help, registers: [registry] });
}

export function requestCounter(registry: Registry): Counter<'api' | 'method' | 'status'> {
  return new Counter({
    name: 'capi_hetzner_api_requests_total',
    help: 'Requests to Hetzner. The status is 0 when no reply came.',
    labelNames: ['api', 'method', 'status'],
    registers: [registry],
  });
}
