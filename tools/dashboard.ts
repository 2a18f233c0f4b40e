// The Grafana dashboard, config/monitoring/dashboard.json.

interface Panel {
  type: 'stat' | 'timeseries' | 'table';
  title: string;
  description?: string;
  expr: string;
  legend?: string;
  decimals?: number;
  /** Any value above 0 shows in red. */
  isTrouble?: boolean;
}

const CHOSEN = 'cluster=~"$cluster"';
const OWNERLESS = `${CHOSEN},state=~"leaked|unclaimed"`;

/** Each row shares the width. */
const ROWS: Panel[][] = [
  [
    {
      type: 'stat',
      title: 'Monthly cost',
      description: 'List prices, without VAT and traffic.',
      expr: `sum by (currency) (capi_hetzner_monthly_cost{${CHOSEN}})`,
      legend: '{{currency}}',
      decimals: 2,
    },
    {
      type: 'stat',
      title: 'Of that, leaked or unclaimed',
      description: 'Run capi-hetzner inventory. What is unclaimed may belong to another management cluster.',
      expr: `sum by (currency) (capi_hetzner_monthly_cost{${OWNERLESS}})`,
      legend: '{{currency}}',
      decimals: 2,
      isTrouble: true,
    },
    {
      type: 'stat',
      title: 'Not priced',
      description: 'These are missing from the cost. A host needs the annotation capi.syself.com/monthly-price.',
      expr: `sum(capi_hetzner_resources_unpriced{${CHOSEN}})`,
    },
    {
      type: 'stat',
      title: 'Clusters not ready',
      expr: `sum(capi_hetzner_clusters{${CHOSEN},state=~"waiting|stalled"})`,
      isTrouble: true,
    },
    { type: 'stat', title: 'Operators at work', expr: 'sum(capi_hetzner_leader)' },
  ],
  [
    {
      type: 'timeseries',
      title: 'Monthly cost by cluster',
      expr: `label_replace(sum by (cluster, currency) (capi_hetzner_monthly_cost{${CHOSEN}}), "cluster", "no cluster", "cluster", "")`,
      legend: '{{cluster}}, {{currency}}',
      decimals: 2,
    },
    {
      type: 'timeseries',
      title: 'Monthly cost by kind',
      expr: `sum by (kind, currency) (capi_hetzner_monthly_cost{${CHOSEN}}) > 0`,
      legend: '{{kind}}, {{currency}}',
      decimals: 2,
    },
  ],
  [
    { type: 'table', title: 'Clusters', expr: `sum by (cluster, state) (capi_hetzner_clusters{${CHOSEN}})` },
    {
      type: 'table',
      title: 'With no owner',
      expr: `sum by (cluster, kind, state) (capi_hetzner_resources{${CHOSEN},state!="owned"})`,
    },
  ],
  [
    {
      type: 'timeseries',
      title: 'Machines',
      expr: `sum by (kind, state) (capi_hetzner_machines{${CHOSEN}})`,
      legend: '{{kind}}, {{state}}',
    },
    {
      type: 'timeseries',
      title: 'Hosts of all clusters',
      // A standby counts them too.
      expr: 'sum by (state) (max by (namespace, state) (capi_hetzner_hosts))',
      legend: '{{state}}',
    },
  ],
  [
    {
      type: 'timeseries',
      title: 'Cloud requests left',
      expr: 'min by (secret) (capi_hetzner_request_budget_remaining{api="Cloud"})',
      legend: '{{secret}}',
    },
    {
      type: 'timeseries',
      title: 'Requests to Hetzner, per hour',
      expr: '3600 * sum by (api, status) (rate(capi_hetzner_api_requests_total[15m]))',
      legend: '{{api}}, {{status}}',
    },
    {
      type: 'timeseries',
      title: 'Reconciles, per minute',
      expr: '60 * sum by (result) (rate(capi_hetzner_reconcile_total[15m]))',
      legend: '{{result}}',
      decimals: 1,
    },
  ],
];

const datasource = { type: 'prometheus', uid: '${datasource}' };
const GRID = { width: 24, statHeight: 4, height: 8 };

function panelOf({ type, title, description, expr, legend, decimals = 0, isTrouble }: Panel): object {
  const steps = [{ color: 'green', value: null }, ...(isTrouble ? [{ color: 'red', value: 0.01 }] : [])];
  const isGraph = type === 'timeseries';
  const format = type === 'table' ? 'table' : 'time_series';
  const asCount = { id: 'organize', options: { excludeByName: { Time: true }, renameByName: { Value: 'count' } } };
  return {
    type,
    title,
    description,
    datasource,
    targets: [{ refId: 'A', datasource, expr, legendFormat: legend, format, instant: !isGraph, range: isGraph }],
    fieldConfig: {
      defaults: { decimals, min: 0, ...(isTrouble && { noValue: 'None' }), thresholds: { mode: 'absolute', steps } },
      overrides: [],
    },
    ...(type === 'stat' && { options: { textMode: legend ? 'value_and_name' : 'value', graphMode: 'none' } }),
    ...(type === 'table' && { transformations: [asCount] }),
  };
}

function laidOut(row: Panel[], index: number): object[] {
  const edge = (column: number): number => Math.round((column * GRID.width) / row.length);
  const [y, h] = index === 0 ? [0, GRID.statHeight] : [GRID.statHeight + (index - 1) * GRID.height, GRID.height];
  return row.map((panel, column) => ({
    id: 10 * index + column + 1,
    gridPos: { x: edge(column), y, w: edge(column + 1) - edge(column), h },
    ...panelOf(panel),
  }));
}

export const DASHBOARD = {
  uid: 'capi-hetzner',
  title: 'capi-hetzner',
  description: 'Generated from tools/dashboard.ts by `make generate`.',
  schemaVersion: 39,
  time: { from: 'now-24h', to: 'now' },
  refresh: '1m',
  templating: {
    list: [
      { name: 'datasource', label: 'Data source', type: 'datasource', query: 'prometheus' },
      {
        name: 'cluster',
        label: 'Cluster',
        type: 'query',
        datasource,
        query: 'label_values(capi_hetzner_clusters, cluster)',
        refresh: 2,
        multi: true,
        includeAll: true,
        // It matches what belongs to no cluster too.
        allValue: '.*',
        current: { text: 'All', value: '$__all' },
      },
    ],
  },
  panels: ROWS.flatMap(laidOut),
};
