import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Cluster } from '../../../api/cluster-api.ts';
import { KubeService, SERVICE_FINALIZER } from '../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../domain/ownership/labels.ts';
import { runToEnd } from '../../harness/command.ts';
import { CloudProviderFixture } from '../../harness/fixtures/cloud-provider.ts';
import { untilListedTwice, untilTargets } from '../../harness/fixtures/cluster.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { BUNDLE } from '../../harness/operator.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// One cluster leaves Hetzner's cloud controller (HCCM), and each test looks at some of its Services.
const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=1s'] } });
const HTTP_CHECK = { protocol: 'http', http: { domain: 'Shop.example.com:8443', status_codes: ['2*'], tls: true } };

/** Load balancers that HCCM would leave as they are: the Service, and what is set at Hetzner. */
const SETTLED = {
  'earlier-uid': { annotations: { name: 'earlier-uid' }, uid: crypto.randomUUID() },
  proxied: { listener: { proxyprotocol: true, health_check: { interval: 5, timeout: 3, retries: 2 } } },
  'check-path': {
    annotations: { protocol: 'http', 'health-check-http-path': '/ready', 'http-status-codes': '200' },
    listener: { protocol: 'http', http: { sticky_sessions: true, cookie_name: 'shop' } },
  },
  'check-https': {
    annotations: {
      'health-check-protocol': 'https',
      'health-check-http-validate-certificate': 'false',
      'health-check-http-domain': 'Shop.example.com:8443',
      'http-status-codes': '2*',
    },
    listener: { health_check: HTTP_CHECK },
  },
  helm: { annotations: { location: 'fsn1', 'network-zone': 'backend', hostname: '', name: '', 'ipv4-rdns': '' } },
  local: { spec: { externalTrafficPolicy: 'Local' } },
  detached: { isDetached: true },
  'private-targets': { isPrivate: true },
  selector: { targets: [{ type: 'label_selector', label_selector: { selector: 'role=edge' } }] },
};

let [fixture, server, preview, writesBefore] = [];
const balancers = {};
const writesSinceSetUp = () => fixture.tenant.cloud.log.filter(({ method }) => method !== 'GET').slice(writesBefore);
const writesTo = ({ id }) =>
  writesSinceSetUp().flatMap(({ method, path }) => (path.split('/')[2] === `${id}` ? method : []));

async function leftByHccm(
  name,
  { annotations, spec, listener, uid, isDetached, isPrivate, targets = [], firstTarget },
) {
  const { loadBalancers, networks } = fixture.tenant.cloud;
  await fixture.workload.apply(balancedService(name, annotations, spec));
  const service = await fixture.workload.patch(KubeService, name, { metadata: { finalizers: [SERVICE_FINALIZER] } });
  balancers[name] = loadBalancers.add({
    name,
    labels: { [SERVICE_UID_LABEL]: uid ?? service.metadata.uid },
    network: isDetached ? undefined : networks.list[0].id,
    services: [{ listen_port: 80, destination_port: service.spec.ports[0].nodePort, ...listener }],
    targets: [firstTarget ?? { type: 'server', server: { id: server.id }, use_private_ip: isPrivate }, ...targets],
  });
}

beforeAll(async () => {
  fixture = await CloudProviderFixture.start(sandbox, { mode: 'External' });
  const { tenant, workload } = fixture;
  const machine = await fixture.addCloudMachine('cloud-a');
  server = machine.server;
  await machine.kubelet.register([], `hcloud://${server.id}`);
  const stranger = { type: 'ip', ip: { ip: tenant.listServer().ipv4 } };
  const others = {
    restricted: { spec: { loadBalancerSourceRanges: ['198.51.100.0/24'] } },
    resized: { annotations: { type: 'lb21' } },
    strangers: {
      annotations: { name: 'strangers' },
      uid: crypto.randomUUID(),
      isDetached: true,
      firstTarget: stranger,
    },
  };
  await Promise.all(Object.entries({ ...SETTLED, ...others }).map(([name, left]) => leftByHccm(name, left)));
  await workload.apply(balancedService('new'), balancedService('metallb'), balancedService('twin', { name: 'helm' }));
  await workload.patch(
    KubeService,
    'metallb',
    { status: { loadBalancer: { ingress: [{ ip: '192.0.2.7' }] } } },
    'status',
  );
  await tenant.kube.patch(
    Cluster,
    CLUSTER,
    { status: { initialization: { controlPlaneInitialized: true } } },
    'status',
  );

  writesBefore = tenant.cloud.log.filter(({ method }) => method !== 'GET').length;
  const [{ stdout }] = await Promise.all([
    runToEnd([...BUNDLE, 'doctor', '-o', 'json', '-n', tenant.namespace], sandbox.operatorEnv),
    untilListedTwice(tenant.cloud, '/load_balancers'),
  ]);
  preview = {
    findings: JSON.parse(stdout).filter(({ check }) => check === 'Leaving HCCM'),
    writes: writesSinceSetUp(),
  };
  await fixture.configure({ cloudProvider: { mode: 'Builtin' } });
});
afterAll(() => fixture.end());

test.each(Object.keys(SETTLED))('adopting the load balancer of %s changes only its labels', async (name) => {
  expect(fixture.loadBalancerOf(await untilServed(fixture.workload, name))).toBe(balancers[name]);
  expect(writesTo(balancers[name])).toEqual(['PUT']);
});

test("a name reaches no load balancer that serves others' servers, or another Service", async () => {
  for (const name of ['strangers', 'twin']) await fixture.untilService(name, 'NotAllowed');
  expect(writesTo(balancers.strangers)).toEqual([]);
});

test('a Service that has an address from another controller is left alone', async () => {
  await untilServed(fixture.workload, 'new');
  const service = await fixture.workload.get(KubeService, 'metallb');
  expect(service.status).toEqual({ loadBalancer: { ingress: [{ ip: '192.0.2.7', ipMode: 'VIP' }] } });
  expect([service.metadata.finalizers, fixture.loadBalancerOf(service)]).toEqual([undefined, undefined]);
});

test('a load balancer that is open despite source ranges is closed, and keeps its addresses', async () => {
  await fixture.untilService('restricted', 'SourceRangesNotEnforced');
  expect(balancers.restricted.services).toEqual([]);
  expect(fixture.tenant.cloud.loadBalancers.list).toContain(balancers.restricted);
});

test('a setting that no annotation named stays, and one whose annotation is removed is reset', async () => {
  const { workload } = fixture;
  const listener = () => balancers.proxied.services[0];
  expect((await untilServed(workload, 'proxied')).status.loadBalancer.ingress[0].ipMode).toBe('Proxy');
  await workload.apply(balancedService('proxied', { 'health-check-retries': '5' }));
  await until('the change', () => listener().health_check.retries === 5);
  await workload.apply(balancedService('proxied'));
  await until('the reset', () => listener().health_check.retries === 3);
  expect(listener()).toMatchObject({ proxyprotocol: true, health_check: { interval: 5, timeout: 3 } });
});

test("the targets of a load balancer with an earlier Service's UID follow the nodes", async () => {
  await fixture.metal.kubelet.registerUninitialized();
  await untilTargets(balancers['earlier-uid'], [server.id, fixture.metal.ip]);
});

test('doctor has said beforehand what would be adopted, changed, created and refused, with no write', () => {
  const about = (name) => {
    const found = preview.findings.filter(({ message }) =>
      message.startsWith(`Service ${fixture.tenant.namespace}/${name} `),
    );
    return found.map(({ result, message, cure }) => `${result}: ${message}. ${cure}`).join('\n');
  };
  for (const name of Object.keys(SETTLED))
    expect(about(name)).toMatch(
      `ok: Service ${fixture.tenant.namespace}/${name} would keep load balancer ${balancers[name].id} as it is`,
    );
  expect(about('resized')).toMatch(/^warning: .*change the type of load balancer \d+ to lb21/);
  expect(about('restricted')).toMatch(/^warning: .*delete service 80.*workload-filters-clients/s);
  expect(about('new')).toMatch(/^warning: .*would get a new load balancer/);
  expect(about('strangers')).toMatch(/^warning: .*NotAllowed.*allowedLoadBalancers/);
  expect(about('metallb')).toMatch(/^ok: .*would be left alone/);
  expect(preview.writes).toEqual([]);
});
