import { afterEach, expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../../api/names.ts';
import { KubeService, SERVICE_FINALIZER } from '../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../domain/ownership/labels.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { Secret } from '../../../operator/objects.ts';
import { CloudProviderFixture, PINNED_IP } from '../../harness/fixtures/cloud-provider.ts';
import { counts, untilListedTwice, untilTargets } from '../../harness/fixtures/cluster.ts';
import { NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Each test has the whole workload cluster, so they run one after another.
const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=2s'] } });
let fixture;
afterEach(() => fixture.end());

const writesOf = ({ log }) => log.filter(({ method }) => method !== 'GET');

async function serve(name, annotations, spec) {
  await fixture.workload.apply(balancedService(name, annotations, spec));
  return untilServed(fixture.workload, name);
}

async function remove(name) {
  await fixture.workload.delete(KubeService, name);
  await fixture.workload.untilGone(KubeService, name);
}

test('a Service gets a load balancer that follows it and its nodes, costs nothing at rest, and goes with it', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, metal, workload } = fixture;
  const { server, kubelet } = await fixture.addCloudMachine('cloud-a');
  for (const each of [kubelet, metal.kubelet]) await each.registerUninitialized();
  await (await sandbox.kubelet('stranger')).register(['198.51.100.1']);
  await workload.apply(balancedService('classy', {}, { loadBalancerClass: 'example.com/other' }));

  const service = await serve('web');
  const balancer = fixture.loadBalancerOf(service);
  const { ipv4, ipv6 } = balancer.public_net;
  expect(service.status.loadBalancer.ingress.map(({ ip }) => ip)).toEqual([
    ipv4.ip,
    ipv6.ip,
    balancer.private_net[0].ip,
  ]);
  expect(service.metadata.finalizers).toEqual([SERVICE_FINALIZER]);
  expect(balancer.services).toMatchObject([
    { protocol: 'tcp', listen_port: 80, destination_port: service.spec.ports[0].nodePort },
  ]);
  await untilTargets(balancer, [server.id, metal.ip]);
  await workload.untilEvent('CreatedLoadBalancer', 'web');

  const annotations = {
    'use-private-ip': 'True',
    'disable-public-network': 'true\n',
    type: 'LB21',
    'algorithm-type': 'least_connections',
    name: 'shop front',
    protocol: 'http',
    'http-sticky-sessions': 'true',
    'http-cookie-lifetime': '10m',
    'ipv4-rdns': 'Shop.example.com',
    colour: 'blue',
  };
  const ports = [
    { name: 'web', port: 8080 },
    { name: 'dns', port: 53, protocol: 'UDP' },
  ];
  await workload.apply(
    balancedService('web', annotations, {
      ports,
      externalTrafficPolicy: 'Local',
      loadBalancerSourceRanges: ['198.51.100.0/24'],
    }),
  );
  const changed = await workload.until(KubeService, 'web', (each) =>
    conditionOf(each, 'LoadBalancerReady').message.includes('colour'),
  );
  await untilTargets(balancer, [server.id, PINNED_IP]);
  await untilServed(workload, 'web');
  expect(balancer).toMatchObject({
    name: 'shop front',
    load_balancer_type: { name: 'lb21' },
    algorithm: { type: 'least_connections' },
    public_net: { enabled: false, ipv4: { dns_ptr: 'shop.example.com' } },
    services: [
      {
        listen_port: 8080,
        protocol: 'http',
        http: { sticky_sessions: true, cookie_lifetime: 600 },
        health_check: { port: changed.spec.healthCheckNodePort, http: { path: '/healthz' } },
      },
    ],
  });
  expect(balancer.targets.find((target) => target.server).use_private_ip).toBe(true);
  expect((await workload.get(KubeService, 'web')).status.loadBalancer.ingress).toEqual([
    { ip: balancer.private_net[0].ip, ipMode: 'VIP' },
  ]);
  expect((await workload.untilEvent('AnnotationIgnored', 'web')).message).toContain(
    'load-balancer.hetzner.cloud/colour',
  );
  await until('both Warnings', async () =>
    /53\/UDP.*source ranges|source ranges.*53\/UDP/.test(
      (await workload.events('FieldIgnored')).map(({ message }) => message).join(),
    ),
  );

  const before = tenant.cloud.log.length;
  await untilListedTwice(tenant.cloud, '/load_balancers');
  expect(tenant.cloud.log.slice(before).filter(({ method, path }) => method !== 'GET' || /\d/.test(path))).toEqual([]);

  await workload.patch(NodeObject, 'cloud-a', {
    metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': '' } },
  });
  await untilTargets(balancer, [PINNED_IP]);
  await workload.apply(balancedService('web', { ...annotations, 'disable-public-network': 'flase' }, { ports }));
  expect(await fixture.untilService('web', 'AnnotationInvalid')).toContain(
    'disable-public-network must be true or false',
  );
  expect(balancer.public_net.enabled).toBe(false);

  await workload.patch(KubeService, 'web', { spec: { type: 'NodePort' } });
  await workload.until(KubeService, 'web', ({ metadata }) => !metadata.finalizers);
  expect(tenant.cloud.loadBalancers.list.map(({ name }) => name)).toEqual([expect.stringContaining('kube-apiserver')]);
  await tenant.kube.untilReady(HetznerCluster, CLUSTER);
});

test("no annotation reaches a load balancer, certificate or address that is not the cluster's, unless it is allowed", async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, workload } = fixture;
  await fixture.metal.kubelet.registerUninitialized();
  const { loadBalancers, certificates } = tenant.cloud;
  const [api] = loadBalancers.list;
  const spare = loadBalancers.add({ name: 'spare', labels: { team: 'a' } });
  const certificate = certificates.add({ name: 'wildcard', domain_names: ['*.example.com'] });
  const requests = {
    api: { name: api.name },
    spare: { name: 'spare' },
    secure: { protocol: 'https', 'http-certificates': 'wildcard' },
    placed: { 'private-ipv4': '10.0.1.9' },
  };
  await untilListedTwice(tenant.cloud, '/load_balancers');
  const before = writesOf(tenant.cloud).length;
  for (const [name, annotations] of Object.entries(requests)) await workload.apply(balancedService(name, annotations));
  for (const name of Object.keys(requests)) await fixture.untilService(name, 'NotAllowed');
  expect(writesOf(tenant.cloud).slice(before)).toEqual([]);

  await fixture.configure({
    cloudProvider: { allowedLoadBalancers: ['spare', api.name], allowedCertificates: ['wildcard'] },
  });
  expect(fixture.loadBalancerOf(await untilServed(workload, 'spare'))).toBe(spare);
  expect(fixture.loadBalancerOf(await untilServed(workload, 'secure')).services[0].http.certificates).toEqual([
    certificate.id,
  ]);
  await fixture.untilService('api', 'NotAllowed');
  const placed = await serve('placed', { 'private-ipv4': '10.0.0.99', 'disable-public-network': 'true' });
  expect(placed.status.loadBalancer.ingress).toMatchObject([{ ip: '10.0.0.99' }]);

  const managed = {
    protocol: 'https',
    'certificate-type': 'managed',
    'http-managed-certificate-domains': 'a.example.com, b.example.com',
  };
  await workload.apply(balancedService('managed', managed));
  await fixture.untilService('managed', 'CertificateNotIssued');
  const issued = certificates.list.at(-1);
  expect(issued.domain_names).toEqual(['a.example.com', 'b.example.com']);
  issued.status.issuance = 'completed';
  expect(fixture.loadBalancerOf(await untilServed(workload, 'managed')).services[0].http.certificates).toEqual([
    issued.id,
  ]);

  await workload.apply(balancedService('spare', { name: 'mine' }));
  expect((await workload.untilEvent('AnnotationIgnored', 'spare')).message).toContain('/name');

  const { name: orphanName } = fixture.loadBalancerOf(await workload.get(KubeService, 'managed'));
  await fixture.loseService('managed');
  await fixture.configure({ cloudProvider: { allowedLoadBalancers: ['spare', orphanName] } });
  await serve('heir', { ...managed, name: orphanName });
  // It is still the cluster's own, and so is kept only for as long as it is listed.
  await fixture.configure({ cloudProvider: { allowedLoadBalancers: ['spare'] } });
  await fixture.untilConfigured();

  for (const name of [...Object.keys(requests), 'heir']) await remove(name);
  expect([spare.name, spare.private_net]).toEqual(['spare', []]);
  expect([loadBalancers.list, certificates.list]).toEqual([[api, spare], [certificate]]);
  expect([spare.labels, spare.services, api.services.length]).toEqual([{ team: 'a' }, [], 1]);
});

test('a flood of Services, or one edited in a loop, stays within its limits', async () => {
  fixture = await CloudProviderFixture.start(sandbox, { maxLoadBalancers: 2 });
  const { tenant, workload } = fixture;
  await fixture.metal.kubelet.registerUninitialized();
  const first = await serve('first');
  const before = writesOf(tenant.cloud).length;
  const names = Array.from({ length: 40 }, (_, index) => `flood-${index}`);
  await Promise.all(names.map((name) => workload.apply(balancedService(name))));
  const countWith = async (reason) =>
    (await workload.list(KubeService)).filter((each) => conditionOf(each, 'LoadBalancerReady')?.reason === reason)
      .length;
  await until(
    'all to be decided',
    async () => (await countWith('TooManyLoadBalancers')) === 39 && (await countWith('Ready')) === 2,
  );
  expect(writesOf(tenant.cloud).length - before).toBe(3);

  // A Service that vanishes wins no room, and the load balancer is not taken from under its users.
  const orphan = fixture.loadBalancerOf(first);
  await fixture.loseService('first');
  expect((await fixture.untilProvider('LoadBalancersOrphaned')).message).toContain(String(orphan.id));
  expect(fixture.loadBalancerOf(await serve('heir', { name: orphan.name }))).toBe(orphan);

  tenant.cloud.remaining = 1000;
  await untilListedTwice(tenant.cloud, '/load_balancers');
  await workload.apply(balancedService('heir', { name: 'renamed' }));
  await fixture.untilService('heir', 'RateLimitExceeded');
  await fixture.addCloudMachine('machines-go-on');
  tenant.cloud.remaining = 3600;
  await untilListedTwice(tenant.cloud, '/load_balancers');

  const start = writesOf(tenant.cloud).length;
  const isThrottled = async () =>
    conditionOf(await workload.get(KubeService, 'heir'), 'LoadBalancerReady').reason === 'ChangesThrottled';
  for (let round = 0; !(await isThrottled()); round++) {
    await workload.apply(balancedService('heir', { name: `round-${round}` }));
    await until('the change', async () => orphan.name === `round-${round}` || (await isThrottled()));
  }
  expect(writesOf(tenant.cloud).length - start).toBeLessThan(70);
});

test("Hetzner's cloud controller is waited for, its load balancers are adopted, and the cluster's deletion removes them", async () => {
  fixture = await CloudProviderFixture.start(sandbox, { mode: 'External' });
  const { tenant, workload } = fixture;
  const { loadBalancers, networks } = tenant.cloud;
  const system = workload.in('kube-system');
  const { server, kubelet } = await fixture.addCloudMachine('cloud-a');
  const addresses = [
    { type: 'InternalIP', address: server.private_net[0].ip },
    { type: 'Hostname', address: 'cloud-a' },
    { type: 'ExternalIP', address: server.ipv4 },
  ];
  await kubelet.register([], `hcloud://${server.id}`);
  const node = await workload.patch(NodeObject, 'cloud-a', { status: { addresses } }, 'status');
  await workload.apply(balancedService('web'));
  const { metadata, spec } = await workload.patch(KubeService, 'web', {
    metadata: { finalizers: [SERVICE_FINALIZER] },
  });
  const inherited = loadBalancers.add({
    name: 'of-hccm',
    labels: { [SERVICE_UID_LABEL]: metadata.uid },
    network: networks.list[0].id,
    services: [{ protocol: 'tcp', listen_port: 80, destination_port: spec.ports[0].nodePort }],
    targets: [{ type: 'server', server: { id: server.id } }],
  });
  const stranger = loadBalancers.add({
    name: 'of-another-cluster',
    labels: { [SERVICE_UID_LABEL]: crypto.randomUUID() },
  });

  const lease = (holderIdentity) => ({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { name: 'cloud-controller-manager' },
    spec: { holderIdentity, leaseDurationSeconds: 3600, renewTime: new Date().toISOString().replace('Z', '000Z') },
  });
  const Pod = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
  await system.apply(
    lease('hccm'),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'hccm', labels: { 'app.kubernetes.io/name': 'hcloud-cloud-controller-manager' } },
      spec: { containers: [{ name: 'hccm', image: 'hccm' }] },
    },
  );
  await system.patch(Pod, 'hccm', { status: { phase: 'Running' } }, 'status');
  const before = writesOf(tenant.cloud).length;
  await fixture.configure({ cloudProvider: { mode: 'Builtin' } });
  expect((await fixture.untilProvider('ExternalCloudProviderRunning')).message).toContain('Lease');
  await system.apply(lease(''));
  await tenant.kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, 'CloudProviderReady').message.includes('kube-system/hccm'),
  );
  expect(writesOf(tenant.cloud).slice(before)).toEqual([]);

  await system.apply({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'of-manifests', labels: { app: 'hcloud-cloud-controller-manager' } },
    spec: { containers: [{ name: 'hccm', image: 'hccm' }] },
  });
  await system.patch(Pod, 'of-manifests', { status: { phase: 'Running' } }, 'status');
  await system.delete(Pod, 'hccm');
  await tenant.kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, 'CloudProviderReady').message.includes('kube-system/of-manifests'),
  );
  await system.delete(Pod, 'of-manifests');
  expect(fixture.loadBalancerOf(await untilServed(workload, 'web'))).toBe(inherited);
  expect(
    writesOf(tenant.cloud)
      .slice(before)
      .map(({ method, path }) => `${method} ${path}`),
  ).toEqual([`PUT /load_balancers/${inherited.id}`]);
  expect((await workload.get(NodeObject, 'cloud-a')).metadata.resourceVersion).toBe(node.metadata.resourceVersion);

  await fixture.deleteCluster();
  await tenant.kube.untilGone(HetznerCluster, CLUSTER);
  expect([counts(tenant.cloud), loadBalancers.list]).toEqual([[0, 1, 0, 0], [stranger]]);
});

test("a stalled Service's load balancer is adopted and loses a host that has left, and a stranger's hosts bar adoption", async () => {
  fixture = await CloudProviderFixture.start(sandbox, { mode: 'External' });
  const { tenant, workload, metal } = fixture;
  const leftByHccm = async (name, annotations, ip) => {
    await workload.apply(balancedService(name, annotations));
    const labels = { [SERVICE_UID_LABEL]: (await workload.get(KubeService, name)).metadata.uid };
    return tenant.cloud.loadBalancers.add({ name, labels, targets: [{ type: 'ip', ip: { ip } }] });
  };
  const stalled = await leftByHccm('stalled', { type: 'no such type' }, metal.ip);
  await leftByHccm('foreign', {}, tenant.listServer().ipv4);
  await untilListedTwice(tenant.cloud, '/load_balancers');
  await fixture.configure({ cloudProvider: { mode: 'Builtin' } });
  await fixture.untilService('foreign', 'NotAllowed');
  await fixture.untilService('stalled', 'AnnotationInvalid');
  expect(stalled.labels).toHaveProperty(['capi.syself.com/role'], 'service');

  await tenant.kube.annotate(HetznerBareMetalMachine, metal.machineName, ABANDON_ANNOTATION);
  await tenant.kube.delete(Machine, metal.machineName);
  await untilTargets(stalled, []);
});

test('a Node with no machine keeps a target for as long as it has that address', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, workload } = fixture;
  await (await sandbox.kubelet('stranger')).register(['198.51.100.1']);
  await workload.apply(balancedService('web'));
  await fixture.untilService('web', 'NoTargets');
  const balancer = fixture.loadBalancerOf(await workload.get(KubeService, 'web'));
  const target = { type: 'ip', ip: { ip: '198.51.100.1' } };
  balancer.targets.push(target);
  await untilListedTwice(tenant.cloud, '/load_balancers');
  expect(balancer.targets).toEqual([target]);

  const addresses = [{ type: 'ExternalIP', address: '198.51.100.2' }];
  await workload.patch(NodeObject, 'stranger', { status: { addresses } }, 'status');
  await untilTargets(balancer, []);
});

test('a new connection sees new Nodes while a reconcile of the old one still waits for Hetzner', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, metal, workload } = fixture;
  const { server, kubelet } = await fixture.addCloudMachine('cloud-a');
  await kubelet.registerUninitialized();
  const other = fixture.loadBalancerOf(await serve('other'));
  await serve('slow');
  let release;
  tenant.cloud.interceptOnce(/change_algorithm/, async (_request, proceed) => {
    await new Promise((resolve) => (release = resolve));
    return proceed();
  });
  await workload.apply(balancedService('slow', { 'algorithm-type': 'least_connections' }));
  await until('the change to reach Hetzner', () => release);

  await tenant.kube.delete(Secret, `${CLUSTER}-kubeconfig`);
  await fixture.untilProvider('WaitingForKubeconfig');
  await workload.patch(KubeService, 'slow', { metadata: { finalizers: null }, spec: { type: 'NodePort' } });
  await tenant.kube.apply(tenant.secrets());
  await metal.kubelet.registerUninitialized();
  await untilTargets(other, [server.id, metal.ip]);
  release();
});
