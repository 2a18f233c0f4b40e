import { readFileSync } from 'node:fs';
import { Registry } from 'prom-client';
import { parse } from 'yaml';
import { addFleetMetrics } from '../../cli/fleet-metrics.ts';
import { leaderGauge, requestCounter } from '../../cli/metrics.ts';
import { allControllers } from '../../controllers/all.ts';
import { type AccountSettings, Accounts } from '../../domain/accounts/accounts.ts';
import type { Services } from '../../domain/services.ts';
import { RuntimeMetrics } from '../../operator/metrics.ts';
import { code, escaped, page, table } from './markdown.ts';

const ALERTS = 'config/monitoring/alerts.yaml';

interface Metric {
  name: string;
  type: string;
  help: string;
  labelNames: string[];
}

interface Alert {
  alert: string;
  expr: string;
  for?: string;
  labels: { severity: string };
  annotations: { summary: string; description: string };
}

/** Each part registers its metrics as it is built, and nothing is started. */
export function registeredMetrics(): Metric[] {
  const registry = new Registry();
  leaderGauge(registry);
  new RuntimeMetrics(registry);
  requestCounter(registry);
  const accounts = new Accounts({} as AccountSettings, registry);
  const store = { cache: () => ({ onChange() {} }) };
  const services = { registry, accounts, store, settings: { concurrency: {} } } as unknown as Services;
  allControllers(services);
  addFleetMetrics(services, {});
  return registry.getMetricsAsArray() as unknown as Metric[];
}

function withPlaceholders(text: string): string {
  return text.replaceAll(/\{\{ \$(?:labels\.)?(\w+).*?\}\}/g, '*$1*');
}

export function shippedAlerts(): Alert[] {
  return parse(readFileSync(ALERTS, 'utf8')).spec.groups.flatMap(({ rules }: { rules: Alert[] }) => rules);
}

export function metricReference(): string {
  return page(`the registered metrics and ${ALERTS}`, 'Metrics and alerts', [
    '## Metrics',
    "The label `cluster` reads `<namespace>/<name>`, and its gauges exist while the operator watches that cluster. Only the leader serves the gauges of resources, cost, machines and clusters. The failover gauge is absent before the first control plane is installed, in a pause, and while Robot cannot be read. Node's standard `process_*` and `nodejs_*` metrics are served too.",
    table(
      ['Metric', 'Type', 'Labels', 'Meaning'],
      registeredMetrics().map(({ name, type, labelNames, help }) => [
        code(name),
        type,
        labelNames.map(code).join(', '),
        escaped(help),
      ]),
    ),
    '## Alerts',
    `You [turn these on](../how-to/configure-the-operator.md#turn-on-alerts) separately. [The rule file](../../${ALERTS}) has each expression and threshold. Robot is not asked again after a refused login, so \`HetznerCredentialsRejected\` can end while the fault lasts.`,
    table(
      ['Alert', 'Severity', 'After', 'Summary', 'What to do'],
      shippedAlerts().map(({ alert, labels, annotations, for: delay = 'At once' }) => [
        code(alert),
        labels.severity,
        delay,
        withPlaceholders(annotations.summary),
        withPlaceholders(annotations.description),
      ]),
    ),
  ]);
}
