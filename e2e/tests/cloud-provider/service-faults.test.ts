import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { KubeService } from '../../../domain/load-balancers/kubernetes-service.ts';
import { CloudProviderFixture } from '../../harness/fixtures/cloud-provider.ts';
import { untilTargets } from '../../harness/fixtures/cluster.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Services that ask for what they cannot have, or that are replaced. They share one cluster.
const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=1s'] } });
let [fixture, workload, cloud, server] = [];

beforeAll(async () => {
  fixture = await CloudProviderFixture.start(sandbox, { allowedCertificates: ['shop'], maxLoadBalancers: 30 });
  [workload, cloud] = [fixture.workload, fixture.tenant.cloud];
  cloud.certificates.add({ name: 'shop' });
  const machine = await fixture.addCloudMachine('cloud-a');
  server = machine.server;
  await machine.kubelet.registerUninitialized();
  await workload.patch(NodeObject, 'cloud-a', { metadata: { labels: { role: 'edge' } } });
});
afterAll(() => fixture.end());

async function serve(name, annotations, spec) {
  await workload.apply(balancedService(name, annotations, spec));
  return fixture.loadBalancerOf(await untilServed(workload, name));
}

const portsOf = ({ services }) => services.map(({ listen_port }) => listen_port);
const ingressOf = async (name) => (await workload.get(KubeService, name)).status.loadBalancer.ingress;

test('source ranges leave no public listener, unless they cover everything or the workload filters', async () => {
  const restricted = { loadBalancerSourceRanges: ['198.51.100.0/24'] };
  await workload.apply(balancedService('office', {}, restricted));
  expect(await fixture.untilService('office', 'SourceRangesNotEnforced')).toContain('workload-filters-clients');
  expect(fixture.loadBalancerOf(await workload.get(KubeService, 'office'))).toBeUndefined();
  await workload.annotate(KubeService, 'office', 'capi.syself.com/workload-filters-clients', 'true');
  expect(portsOf(fixture.loadBalancerOf(await untilServed(workload, 'office')))).toEqual([80]);

  // Not even a bad annotation keeps it open.
  const balancer = await serve('open', {}, { loadBalancerSourceRanges: ['0.0.0.0/0'] });
  await workload.apply(balancedService('open', { protocol: 'udp' }, restricted));
  await fixture.untilService('open', 'SourceRangesNotEnforced');
  expect(portsOf(balancer)).toEqual([]);
  await serve('open', { 'disable-public-network': 'true' }, restricted);
  expect([portsOf(balancer), balancer.public_net.enabled]).toEqual([[80], false]);
  await workload.apply(balancedService('open', { 'disable-public-network': 'false' }, restricted));
  await fixture.untilService('open', 'SourceRangesNotEnforced');
  expect(balancer.public_net.enabled).toBe(false);
});

test('a Service whose type is changed by kubectl replace loses its load balancer', async () => {
  const balancer = await serve('replaced');
  await workload.kubectl(
    ['replace', '-f', '-'],
    JSON.stringify(balancedService('replaced', {}, { type: 'ClusterIP' })),
  );
  await until('the load balancer to go', () => !cloud.loadBalancers.list.includes(balancer));
  await workload.until(KubeService, 'replaced', ({ status }) => !status.conditions?.length);
});

test('so does one that is replaced while its load balancer is being created', async () => {
  let created;
  cloud.interceptOnce(/POST \/load_balancers$/, async (_request, proceed) => {
    await workload.kubectl(['replace', '-f', '-'], JSON.stringify(balancedService('hasty', {}, { type: 'NodePort' })));
    const reply = await proceed();
    created = cloud.loadBalancers.named('hasty');
    return reply;
  });
  await workload.apply(balancedService('hasty', { name: 'hasty' }));
  await until('the load balancer to come and go', () => created && !cloud.loadBalancers.list.includes(created));
});

test('a Service that comes back from a backup with a new UID gets its old load balancer', async () => {
  const balancer = await serve('restored');
  const ingress = await ingressOf('restored');
  await fixture.loseService('restored');
  expect((await fixture.untilProvider('LoadBalancersOrphaned')).message).toContain(String(balancer.id));
  expect(await serve('restored')).toBe(balancer);
  expect(await ingressOf('restored')).toEqual(ingress);
});

test('https with a redirect on ports 80 and 443 serves 443, and explains port 80', async () => {
  const annotations = { protocol: 'https', 'http-certificates': 'shop', 'http-redirect-http': 'true' };
  const ports = [80, 443].map((port) => ({ name: `p${port}`, port }));
  const balancer = await serve('redirect', annotations, { ports });
  expect(balancer.services).toMatchObject([{ listen_port: 443, http: { redirect_http: true } }]);
  expect(await fixture.untilService('redirect', 'Ready')).toMatch(/port 80.*http-redirect-http/i);
});

test('a Service with no address left lists none, and says why', async () => {
  await serve('hidden', { 'disable-private-ingress': 'true' });
  await workload.apply(
    balancedService('hidden', { 'disable-private-ingress': 'true', 'disable-public-network': 'true' }),
  );
  expect(await fixture.untilService('hidden', 'NoAddress')).toContain('disable-private-ingress');
  expect(await ingressOf('hidden')).toBeUndefined();
});

test('a Service is not Ready once it has no port to serve, and lists no address of a deleted load balancer', async () => {
  const balancer = await serve('udp');
  await workload.apply(balancedService('udp', {}, { ports: [{ name: 'dns', port: 53, protocol: 'UDP' }] }));
  await fixture.untilService('udp', 'NoUsablePort');
  cloud.loadBalancers.all.delete(balancer.id);
  await until('the addresses to go', async () => !(await ingressOf('udp')));
});

test('a short check interval shortens the timeout', async () => {
  const { services } = await serve('quick', { 'health-check-interval': '5s' });
  expect(services[0].health_check).toMatchObject({ interval: 5, timeout: 5 });
});

test('a conflict that lasts names the annotation to change', async () => {
  const managed = {
    protocol: 'https',
    'certificate-type': 'managed',
    'http-managed-certificate-domains': 'example.com',
  };
  await workload.apply(
    balancedService('taken-name', { ...managed, 'http-managed-certificate-name': 'shop' }),
    balancedService('taken-ip', { 'private-ipv4': server.private_net[0].ip }),
    balancedService('nowhere', { location: 'xyz1' }),
  );
  expect(await fixture.untilService('taken-name', 'NotAllowed')).toContain('/http-managed-certificate-name');
  expect(await fixture.untilService('taken-ip', 'HCloudChangeRefused')).toContain('/private-ipv4');
  expect(await fixture.untilService('nowhere', 'HCloudChangeRefused')).toContain('/location');
  expect(cloud.log.filter(({ method, path }) => `${method} ${path}` === 'POST /certificates')).toEqual([]);
  for (const name of ['taken-name', 'taken-ip', 'nowhere']) await workload.delete(KubeService, name);
});

test('the targets of a stalled Service go on following the nodes', async () => {
  const stalls = {
    typo: ['AnnotationInvalid', { 'uses-proxyprotocol': 'yes', 'algorithm-type': 'least_connections' }],
    'private-typo': ['AnnotationInvalid', { 'use-private-ip': 'ture' }, { 'use-private-ip': 'true' }],
    'selector-typo': ['AnnotationInvalid', { 'node-selector': 'role in edge' }, { 'node-selector': 'role=edge' }],
    certificate: ['NotAllowed', { protocol: 'https', 'http-certificates': 'missing' }],
    name: ['NotAllowed', { name: cloud.loadBalancers.list[0].name }],
    refused: ['HCloudChangeRefused', { type: 'lb99' }],
  };
  const stall = async ([name, [reason, bad, good]]) => {
    const balancer = await serve(name, good);
    await workload.apply(balancedService(name, bad));
    await fixture.untilService(name, reason);
    return [name, balancer];
  };
  const balancers = Object.fromEntries(await Promise.all(Object.entries(stalls).map(stall)));
  const { server: next, kubelet } = await fixture.addCloudMachine('cloud-b');
  await kubelet.registerUninitialized();
  const { 'selector-typo': selective, ...others } = balancers;
  for (const balancer of Object.values(others)) await untilTargets(balancer, [server.id, next.id]);
  expect(balancers['private-typo'].targets.map(({ use_private_ip }) => use_private_ip)).toEqual([true, true]);
  expect(balancers.typo.algorithm.type).toBe('round_robin');
  await untilTargets(selective, [server.id]);

  await fixture.configure({ cloudProvider: { loadBalancerDefaults: { colour: 'blue' } } });
  await fixture.untilProvider('LoadBalancerDefaultsInvalid');
  await workload.patch(NodeObject, 'cloud-b', { metadata: { labels: { role: 'edge' } } });
  await untilTargets(selective, [server.id, next.id]);
  await fixture.configure({ cloudProvider: { loadBalancerDefaults: null } });
});

test('with loadBalancers: false a new Service is left alone, and an old load balancer still goes with its Service', async () => {
  const old = await serve('old');
  await fixture.configure({ cloudProvider: { loadBalancers: false } });
  await fixture.untilConfigured();
  await workload.apply(balancedService('for-metallb'));
  await workload.delete(KubeService, 'old');
  await workload.untilGone(KubeService, 'old');
  const service = await workload.get(KubeService, 'for-metallb');
  expect([service.metadata.finalizers, service.status]).toEqual([undefined, { loadBalancer: {} }]);
  expect(cloud.loadBalancers.list).not.toContain(old);
});
