import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { UNINITIALIZED_TAINT } from '../../harness/kubernetes/kubelet.ts';
import { objectsIn, VERSION, writeRelease } from '../../harness/release.ts';
import { Terminal } from '../../harness/terminal.ts';

// What real Helm makes of the chart. installation.test.ts installs it.

const terminal = new Terminal(mkdtempSync(join(tmpdir(), 'capi-hetzner-helm-')));
terminal.isQuiet = true;
const RELEASE = `out/infrastructure-hetzner/v${VERSION}`;
const CHART = `${RELEASE}/capi-hetzner-chart.tgz`;
const readRelease = (name) => readFileSync(join(terminal.folder, RELEASE, name), 'utf8');

beforeAll(() => writeRelease(join(terminal.folder, 'out')));
afterAll(() => rmSync(terminal.folder, { recursive: true }));

const rendered = async (flags = '') =>
  objectsIn(await terminal.type(`helm template x ${CHART} --kube-version 1.34.0 ${flags}`));
const byTitle = (objects) =>
  Object.fromEntries(objects.map((object) => [`${object.kind} ${object.metadata.name}`, object]));

test('the chart has the same objects as the components, and the file for the Cluster API Operator holds those', async () => {
  const isEmpty = (value) => ['[]', '{}'].includes(JSON.stringify(value));
  const plain = (objects) =>
    JSON.parse(JSON.stringify(byTitle(objects)), (key, value) =>
      key === 'helm.sh/resource-policy' || isEmpty(value) ? undefined : value,
    );
  const components = objectsIn(readRelease('infrastructure-components.yaml')).filter(
    ({ kind }) => kind !== 'Namespace',
  );
  expect(plain(await rendered('-n caph-system'))).toEqual(plain(components));

  const [, { metadata, data }, { spec }] = objectsIn(readRelease('cluster-api-operator.yaml'));
  expect(data).toEqual({
    components: readRelease('infrastructure-components.yaml'),
    metadata: readRelease('metadata.yaml'),
  });
  expect(spec.fetchConfig.selector.matchLabels).toEqual(metadata.labels);
  expect(metadata.labels['provider.cluster.x-k8s.io/version']).toBe(spec.version);
});

test('values reach the Deployment as text, and a misspelt one is refused', async () => {
  const text = '{{ fail "x" }}: "y"\n- z';
  const values = {
    extraArgs: [text],
    env: [{ name: 'A', value: text }],
    extraTolerations: [{ key: 'mine' }],
    monitoring: { enabled: true, labels: { release: 'watch' } },
  };
  writeFileSync(join(terminal.folder, 'values.json'), JSON.stringify(values));
  const objects = byTitle(await rendered('-n other -f values.json'));
  const { containers, tolerations } = objects['Deployment caph-controller-manager'].spec.template.spec;
  expect(containers).toMatchObject([{ args: ['--leader-elect=true', expect.any(String), text], env: values.env }]);
  expect(tolerations.map(({ key }) => key)).toEqual(expect.arrayContaining([UNINITIALIZED_TAINT, 'mine']));
  expect(JSON.stringify(objects)).not.toContain('"caph-system"');
  const [alerts] = objectsIn(readFileSync('config/monitoring/alerts.yaml', 'utf8'));
  expect(objects[`PrometheusRule ${alerts.metadata.name}`].spec).toEqual(alerts.spec);
  expect(objects['ConfigMap capi-hetzner-dashboard']).toMatchObject({
    metadata: { labels: { release: 'watch', grafana_dashboard: '1' } },
    data: { 'capi-hetzner.json': readFileSync('config/monitoring/dashboard.json', 'utf8') },
  });
  await expect(rendered('--set replicaCount=1')).rejects.toThrow('replicaCount');
});
