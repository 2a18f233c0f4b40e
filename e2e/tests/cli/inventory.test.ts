import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../../api/names.ts';
import { runToEnd } from '../../harness/command.ts';
import { openDataCentre } from '../../harness/data-centre.ts';
import { withGateways } from '../../harness/fixtures/nat.ts';
import { VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, cluster, host, hostName, secret } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { startPrometheus } from '../../harness/prometheus.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { Terminal } from '../../harness/terminal.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// One fleet, and one test after another.
const sandbox = useSandbox({ runsPods: true, operator: { flags: ['--sync-period=3s'] } });
let tenant;
let terminal: Terminal;

beforeAll(async () => {
  const fixture = await VolumeFixture.start(sandbox, {}, 'default');
  tenant = fixture.tenant;
  terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
  terminal.isQuiet = true;
  const spare = tenant.listServer();
  Object.assign(terminal.env, sandbox.operatorEnv, { HOST: hostName(spare), HCLOUD_TOKEN: tenant.cloud.token });
  terminal.use(sandbox.management);
  await openDataCentre(sandbox, {
    tenant,
    terminal,
    workload: sandbox.workload,
    deliverServer: () => tenant.addServer(),
  });
  await tenant.kube.apply(host(spare));
  await fixture.workload.apply(balancedService('web', { location: 'fsn1' }));
  await Promise.all([fixture.bind('data'), untilServed(fixture.workload, 'web')]);
});

async function inventory(...args) {
  const { exitCode, stdout } = await runToEnd([...BUNDLE, 'inventory', '-o', 'json', ...args], terminal.env);
  return { exitCode, ...JSON.parse(stdout) };
}
const summaryOf = ({ items }) =>
  items.map(({ kind, state, owner, monthlyPrice }) => [kind, state, owner, monthlyPrice]);
const statesOf = ({ items }, kind) => items.filter((item) => item.kind === kind).map(({ state }) => state);
const commandsOf = ({ items }) => items.flatMap(({ command }) => command ?? []);
const metric = (name, ...labels) => sandbox.operator.metric(`capi_hetzner_${name}`, ...labels);

test('each resource has its owner and its price, and the metrics agree', async () => {
  const writes = tenant.cloud.writes.length;
  expect(await terminal.follow('how-to/find-costs-and-leaks', 'List everything')).toMatch(
    /^all +5 +12.44 EUR \+ 1 unpriced$/m,
  );
  await terminal.follow('how-to/find-costs-and-leaks', 'Price dedicated servers');
  const report = await inventory();
  expect(summaryOf(report)).toEqual([
    ['host', 'free', undefined, 49],
    ['server', 'owned', 'HCloudMachine a', 3.5],
    ['server', 'owned', 'HCloudMachine b', 3.5],
    ['load-balancer', 'owned', 'Service default/web', 5],
    ['volume', 'owned', expect.stringMatching(/^PersistentVolume pvc-/), 0.44],
  ]);
  expect(report).toMatchObject({
    exitCode: 0,
    totals: { clusters: { 'default/demo': { monthlyPrice: { EUR: 12.44 } } } },
  });
  expect(tenant.cloud.writes).toHaveLength(writes);

  const priceLists = tenant.cloud.requests(/pricing/).length;
  await until('the cost', async () => (await metric('monthly_cost', 'currency="EUR"')).toFixed(2) === '61.44');
  expect(await metric('resources', 'cluster="default/demo"', 'state="owned"')).toBe(4);
  expect(await metric('machines', 'kind="cloud"', 'state="ready"')).toBe(2);
  expect(await metric('clusters', 'cluster="default/demo"', 'state="ready"')).toBe(1);
  expect(tenant.cloud.requests(/pricing/)).toHaveLength(priceLists + 1);
});

test("an abandoned machine's server is a leak for inventory, doctor and the metrics", async () => {
  const { kube, cloud } = tenant;
  await kube.apply(cloudMachine('lost'));
  await kube.untilReady(HCloudMachine, 'lost');
  await kube.annotate(HCloudMachine, 'lost', ABANDON_ANNOTATION, 'true');
  await kube.delete(Machine, 'lost');
  await kube.untilGone(Machine, 'lost');
  const { id } = cloud.servers.named('lost');

  expect(await terminal.follow('how-to/find-costs-and-leaks', 'Remove a leak')).toContain(
    `\nhcloud server delete ${id}\n`,
  );
  const { stdout } = await runToEnd([...BUNDLE, 'doctor'], terminal.env);
  expect(stdout).toMatch(new RegExp(`^Leaks +problem +Leaked: server ${id} \\(3.50 EUR a month\\)$`, 'm'));
  expect(await metric('monthly_cost', 'state="leaked"')).toBe(3.5);
});

test('a server with no machine gets no command while it is a Node', async () => {
  const { admin } = sandbox.workload;
  await (await sandbox.kubelet('lost')).registerUninitialized();
  const [report, doctor] = await Promise.all([inventory(), runToEnd([...BUNDLE, 'doctor'], terminal.env)]);
  await admin.delete(NodeObject, 'lost');
  expect([report.exitCode, commandsOf(report)]).toEqual([2, []]);
  expect(report.items.find(({ name }) => name === 'lost').note).toContain('still a Node');
  expect(doctor.stdout).toMatch(/^Leaks +problem +With no owner, and perhaps in use: server/m);
});

test('every query of the dashboard has data in a real Prometheus', async () => {
  const waiting = await sandbox.addTenant();
  await waiting.kube.apply(cluster({ hcloudNetwork: { enabled: true, id: 1 } }));
  const ask = await startPrometheus(sandbox);
  const { panels, templating } = JSON.parse(readFileSync('config/monitoring/dashboard.json', 'utf8'));
  const { query, allValue } = templating.list.find(({ name }) => name === 'cluster');
  const results = new Map();
  for (const { title, targets } of panels) {
    for (const { expr } of targets) {
      const run = async () => (await ask('query', { query: expr.replaceAll('$cluster', allValue) })).result;
      results.set(title, await until(`data for ${title}`, async () => ((await run()).length > 0 ? run() : undefined)));
    }
  }
  expect(results.get('Of that, leaked or unclaimed')).toEqual([
    { metric: { currency: 'EUR' }, value: [expect.any(Number), '3.5'] },
  ]);
  expect(
    results
      .get('Monthly cost by cluster')
      .map(({ metric }) => metric.cluster)
      .sort(),
  ).toEqual(['default/demo', 'no cluster']);
  const [, series, label] = /^label_values\((\w+), (\w+)\)$/.exec(query);
  expect(await ask(`label/${label}/values`, { 'match[]': series })).toEqual([
    'default/demo',
    `${waiting.namespace}/demo`,
  ]);
  await waiting.kube.delete(HetznerCluster, CLUSTER);
});

test('what could not be read is said, and makes no leak', async () => {
  const { kube, cloud } = tenant;
  const labels = { 'capi.syself.com/namespace': 'hidden', 'capi.syself.com/cluster': 'theirs' };
  const theirs = cloud.placementGroups.add({ name: 'theirs', labels });
  await kube.kubectl([
    'create',
    'rolebinding',
    'reader',
    '--clusterrole=caph-manager-role',
    '--serviceaccount=default:reader',
  ]);
  await kube.kubectl(['create', 'serviceaccount', 'reader']);
  const token = (await kube.kubectl(['create', 'token', 'reader'])).trim();
  const kubeconfig = sandbox.management.writeFile('reader', sandbox.management.kubeconfigFor({ token }, 'default'));
  await kube.apply(secret('demo-kubeconfig', { value: 'nonsense' }));
  const mend = cloud.intercept((request, proceed) => (request.path === '/firewalls' ? { status: 503 } : proceed()));

  const report = await inventory('--kubeconfig', kubeconfig);
  mend();
  await kube.apply(tenant.secrets());
  cloud.placementGroups.all.delete(theirs.id);
  expect(report.exitCode).toBe(1);
  expect(report.gaps).toEqual([
    expect.stringContaining('only default was read'),
    expect.stringMatching(/project of Secret default.hetzner: .*firewalls/),
    expect.stringContaining('the workload cluster default/demo'),
  ]);
  for (const kind of ['placement-group', 'volume', 'load-balancer'])
    expect(statesOf(report, kind)).toEqual(['unknown']);
  expect(commandsOf(report)).toEqual([]);

  await kube.apply(tenant.credentials({ hcloud: '' }));
  const { gaps } = await inventory();
  await kube.apply(tenant.credentials());
  expect(gaps).toEqual([
    expect.stringMatching(/token of HetznerCluster default.demo: .* no value for the key "hcloud"/),
  ]);
});

(spawnSync('hcloud', ['version']).error ? test.skip : test)(
  "Hetzner's CLI runs the commands as they are printed",
  async () => {
    const { kube, cloud } = await sandbox.addTenant();
    const firewall = { name: 'all', rules: [{ direction: 'in', protocol: 'icmp', sourceIPs: ['0.0.0.0/0'] }] };
    const spec = {
      controlPlaneEndpoint: { host: '', port: 443 },
      controlPlaneLoadBalancer: { region: 'fsn1' },
      ...withGateways(),
      hcloudPlacementGroups: [{ name: 'all' }],
      hcloudFirewalls: [firewall],
    };
    await kube.apply(cluster(spec), cloudMachine('cp', { placementGroupName: 'all' }, { isControlPlane: true }));
    await kube.untilReady(HCloudMachine, 'cp');
    const kinds = [
      cloud.servers,
      cloud.loadBalancers,
      cloud.networks,
      cloud.firewalls,
      cloud.placementGroups,
      cloud.primaryIPs,
    ];
    const all = () => kinds.flatMap(({ list }) => list);
    const owned = (kind, price = 0, owner = 'HetznerCluster demo') => [kind, 'owned', owner, price];
    expect(summaryOf(await inventory('-n', kube.namespace))).toEqual([
      owned('server', 3.5, 'HCloudMachine cp'),
      // The NAT gateway, whose address has a line of its own.
      owned('server', 3),
      owned('load-balancer', 5),
      ...['firewall', 'firewall', 'network', 'placement-group'].map((kind) => owned(kind)),
      owned('primary-ip', 0.5),
    ]);
    await until('the same cost', async () => (await metric('monthly_cost', `cluster="${kube.namespace}/demo"`)) === 12);
    for (const [kind, name] of [
      [HCloudMachine, 'cp'],
      [HetznerCluster, CLUSTER],
    ]) {
      await kube.annotate(kind, name, ABANDON_ANNOTATION, 'true');
      await kube.delete(kind, name);
      await kube.untilGone(kind, name);
    }
    cloud.networks.list[0].name = 'a\ntouch oops; $(touch oops)';

    terminal.env.HCLOUD_TOKEN = cloud.token;
    await terminal.type('data-centre leak');
    const name = `${kube.namespace}/demo`;
    const [unconfirmed, mistyped, { exitCode, stdout }] = await Promise.all([
      runToEnd([...BUNDLE, 'inventory', '-n', kube.namespace], terminal.env),
      inventory('--deleted=demo'),
      runToEnd([...BUNDLE, 'inventory', '--deleted', name], terminal.env),
    ]);
    expect(unconfirmed.stdout).toContain(`--deleted '${name}'`);
    expect(unconfirmed.stdout).not.toContain('hcloud ');
    expect(mistyped).toMatchObject({ exitCode: 1, gaps: [expect.stringContaining('Nothing of demo is unclaimed')] });
    expect(exitCode).toBe(2);
    expect(stdout).toMatch(/^default.retired +volume .* 100 GB +30d +4.40 +retained/m);
    expect(stdout).toMatch(/^# unclaimed: .* another management cluster/m);
    await terminal.type(
      stdout
        .slice(stdout.indexOf('\n# '))
        .replaceAll('hcloud ', 'hcloud --poll-interval=50ms ')
        .split('\n\n')
        .filter((section) => section.includes('HCLOUD_TOKEN'))
        .join('\n'),
    );
    expect(all()).toEqual([]);
    expect(await terminal.type('ls')).not.toContain('oops');
  },
);
