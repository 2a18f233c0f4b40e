import { afterEach, expect, test } from '@jest/globals';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, MACHINE_ANNOTATION, PAUSED_ANNOTATION } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { Secret } from '../../../operator/objects.ts';
import { secretText } from '../../../operator/secrets.ts';
import { untilDecided } from '../../harness/certificates.ts';
import { failure } from '../../harness/cloud/replies.ts';
import { CloudProviderFixture, PINNED_IP } from '../../harness/fixtures/cloud-provider.ts';
import { untilListedTwice, untilTargets } from '../../harness/fixtures/cluster.ts';
import { NodeObject, UNINITIALIZED_TAINT } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, hostName, secret } from '../../harness/manifests.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';
import { addressOf, claim } from '../../harness/vswitch.ts';

// Each test has the whole workload cluster, so they run one after another.
const sandbox = useSandbox({ hasWorkloadCluster: true, operator: { flags: ['--sync-period=2s'] } });
let fixture;
afterEach(() => fixture.end());

const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';
const taintsOf = ({ spec }) => (spec.taints ?? []).map(({ key }) => key);
const addressesOn = ({ status }) => (status.addresses ?? []).map(({ type, address }) => `${type} ${address}`);
const untilNode = (name, holds) => fixture.workload.until(NodeObject, name, holds);
const untilInitialized = (name) => untilNode(name, (node) => !taintsOf(node).includes(UNINITIALIZED_TAINT));
const setReady = (name, status) =>
  fixture.workload.patch(NodeObject, name, { status: { conditions: [{ type: 'Ready', status }] } }, 'status');

test("new Nodes get their provider ID, labels and trusted addresses, and never a neighbour's", async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, metal, workload } = fixture;
  const { server, kubelet } = await fixture.addCloudMachine('cloud-a');
  await kubelet.registerUninitialized(PINNED_IP);
  await metal.kubelet.registerUninitialized(PINNED_IP);

  const cloud = await untilInitialized('cloud-a');
  expect(cloud.spec.providerID).toBe(`hcloud://${server.id}`);
  expect(cloud.metadata.labels).toMatchObject({
    'instance.hetzner.cloud/provided-by': 'cloud',
    'node.kubernetes.io/instance-type': 'cx23',
    'topology.kubernetes.io/region': 'fsn1',
    'topology.kubernetes.io/zone': 'fsn1-dc14',
  });
  expect(addressesOn(cloud)).toEqual([
    'Hostname cloud-a',
    `ExternalIP ${server.ipv4}`,
    `InternalIP ${server.private_net[0].ip}`,
  ]);
  expect((await sandbox.workload.admin.untilEvent('NodeIPRefused', 'cloud-a')).message).toContain(PINNED_IP);

  const dedicated = await untilInitialized(metal.kubelet.name);
  expect(dedicated.spec.providerID).toBe(`hcloud://bm-${metal.server.number}`);
  expect(dedicated.metadata.labels['instance.hetzner.cloud/provided-by']).toBe('robot');
  expect(addressesOn(dedicated)).toEqual([
    `InternalIP ${PINNED_IP}`,
    `Hostname ${metal.kubelet.name}`,
    `ExternalIP ${metal.ip}`,
  ]);
  const csr = await metal.kubelet.requestCertificate([PINNED_IP, metal.ip]);
  expect((await untilDecided(workload, csr)).type).toBe('Approved');

  // What a kubelet writes itself is corrected, and addresses follow the facts.
  await kubelet.register([PINNED_IP]);
  await untilNode('cloud-a', (node) => addressesOn(node).join() === addressesOn(cloud).join());
  server.private_net[0].ip = '10.0.0.77';
  await untilNode('cloud-a', (node) => addressesOn(node).includes('InternalIP 10.0.0.77'));
  await fixture.configure({ cloudProvider: { addressFamily: 'dualstack' } });
  await untilNode('cloud-a', (node) => addressesOn(node).includes(`ExternalIP ${server.ipv6Net}1`));

  const stranger = await sandbox.kubelet('stranger');
  await stranger.registerUninitialized();
  const thief = await fixture.addCloudMachine('cloud-b');
  await thief.kubelet.registerUninitialized(undefined, cloud.spec.providerID);
  await sandbox.workload.admin.untilEvent('ProviderIDMismatch', 'cloud-b');
  await tenant.kube.until(HetznerCluster, CLUSTER, (cluster) =>
    conditionOf(cluster, 'CloudProviderReady').message.includes('cloud-b, stranger'),
  );
  for (const name of ['stranger', 'cloud-b']) {
    expect(taintsOf(await workload.get(NodeObject, name))).toContain(UNINITIALIZED_TAINT);
    await workload.delete(NodeObject, name);
  }
  for (const [name, providerID, rightName] of [
    ['cloud-b.example.com', undefined, 'cloud-b'],
    ['static.example.com', `hcloud://${thief.server.id}`, 'cloud-b'],
    ['metal.example.com', `hrobot://${metal.server.number}`, metal.kubelet.name],
  ]) {
    await workload.client.create(NodeObject, { metadata: { name }, spec: { providerID } });
    const { message } = await sandbox.workload.admin.untilEvent('NodeNameMismatch', name);
    expect(message).toContain(`--hostname-override=${rightName}`);
    await workload.delete(NodeObject, name);
  }
  await fixture.untilProvider('Ready');
  expect(await workload.client.list(Secret)).toEqual([]);
});

test('a Node that Cluster API failed to delete goes once its machine and its server have', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, workload } = fixture;
  await fixture.addCloudMachine('cloud-a');
  const running = tenant.cloud.servers.add({ name: 'running' });
  const addNode = (name, serverID, status, annotations = { [MACHINE_ANNOTATION]: name }) =>
    workload.client.create(NodeObject, {
      metadata: { name, annotations },
      spec: { providerID: `hcloud://${serverID}` },
      status: { conditions: [{ type: 'Ready', status }] },
    });
  await addNode('ready', 4711, 'True');
  await addNode('running', running.id, 'Unknown');
  await addNode('joined-by-hand', 4712, 'Unknown', {});
  const recover = tenant.cloud.intercept((request, proceed) =>
    request.path === '/servers/4713' ? failure(503, 'unavailable') : proceed(),
  );
  await addNode('left', 4713, 'Unknown');
  await until('a second read', () => tenant.cloud.requests(/GET \/servers\/4713/).length > 1);
  await workload.get(NodeObject, 'left');

  recover();
  expect((await tenant.kube.untilEvent('NodeDeleted')).message).toContain('Node left');
  await untilListedTwice(tenant.cloud, '/servers');
  const names = (await workload.client.list(NodeObject)).map(({ metadata }) => metadata.name);
  expect(names).toEqual(['joined-by-hand', 'ready', 'running']);
});

test('a server that is off taints its Node, and only one that is confirmed gone deletes it', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, metal, workload } = fixture;
  const { server, kubelet } = await fixture.addCloudMachine('cloud-a');
  for (const each of [kubelet, metal.kubelet]) await each.registerUninitialized();
  const names = ['cloud-a', metal.kubelet.name];
  const untilShutdown = async (isShutdown) => {
    for (const name of names) await untilNode(name, (node) => taintsOf(node).includes(SHUTDOWN_TAINT) === isShutdown);
  };
  for (const name of names) await untilInitialized(name);
  for (const name of names) await setReady(name, 'Unknown');
  server.status = 'off';
  Object.assign(metal.server, { resetTypes: ['power', 'hw'], isOff: true });
  await untilShutdown(true);
  server.status = 'running';
  metal.server.isOff = false;
  await untilShutdown(false);

  const outage = { status: 503, body: 'Service Unavailable' };
  const listAgain = tenant.cloud.listNothing('servers');
  const recover = tenant.cloud.intercept((request, proceed) =>
    request.path === `/servers/${server.id}` ? outage : proceed(),
  );
  await fixture.untilProvider('HCloudKeepsFailing');
  recover();
  await untilListedTwice(tenant.cloud, '/servers');
  listAgain();
  const other = await sandbox.addTenant();
  await tenant.kube.apply(other.credentials());
  await untilListedTwice(other.cloud, '/servers');
  await until(
    "the other account's servers",
    () => other.robot.log.filter(({ path }) => path === '/server').length >= 2,
  );
  expect(await workload.list(NodeObject)).toHaveLength(2);

  await tenant.kube.apply(tenant.credentials());
  tenant.cloud.servers.all.delete(server.id);
  tenant.robot.servers.delete(metal.server.number);
  for (const name of names) await workload.untilGone(NodeObject, name);
});

test("an earlier copy of the credentials is reported, and workloadSecretRef's is copied instead", async () => {
  fixture = await CloudProviderFixture.start(sandbox, { mode: 'External' });
  const { kube, cloud } = fixture.tenant;
  const system = fixture.workload.in('kube-system');
  const untilCopy = (reason) => kube.untilReason(HetznerCluster, CLUSTER, reason, 'TargetClusterSecretReady');
  await untilCopy('Ready');
  expect(conditionOf(await kube.get(HetznerCluster, CLUSTER), 'CloudProviderReady')).toBeUndefined();

  await fixture.configure({ cloudProvider: { mode: 'Builtin' } });
  expect((await untilCopy('CredentialsLeftBehind')).message).toContain('kube-system/hcloud, kube-system/hetzner');
  await kube.apply(secret('csi', { token: `${cloud.token}\n` }));
  await fixture.configure({ workloadSecretRef: { name: 'csi' } });
  await untilCopy('WorkloadSecretInvalid');

  await kube.apply(secret('csi', { token: 'of-the-driver\r\n' }));
  await system.delete(Secret, 'hetzner');
  await untilCopy('Ready');
  const copies = await system.list(Secret);
  expect(copies.map((copy) => [copy.metadata.name, secretText(copy, 'token')])).toEqual([
    ['csi', 'of-the-driver'],
    ['hcloud', 'of-the-driver'],
  ]);
  const texts = copies.flatMap((copy) => Object.keys(copy.data).map((key) => secretText(copy, key)));
  expect(fixture.tenant.secretTexts.filter((text) => texts.includes(text))).toEqual([]);
});

test('the Node of a paused machine is left as it is until that is resumed', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, metal, workload } = fixture;
  const { kubelet } = await fixture.addCloudMachine('cloud-a');
  await tenant.kube.annotate(HCloudMachine, 'cloud-a', PAUSED_ANNOTATION);
  await tenant.kube.untilReason(HCloudMachine, 'cloud-a', 'Paused', 'Paused');
  for (const each of [kubelet, metal.kubelet]) await each.registerUninitialized();
  await untilInitialized(metal.kubelet.name);
  expect(taintsOf(await workload.get(NodeObject, 'cloud-a'))).toContain(UNINITIALIZED_TAINT);
  await tenant.kube.annotate(HCloudMachine, 'cloud-a', PAUSED_ANNOTATION, null);
  await untilInitialized('cloud-a');
});

test('a pod of HCCM stops the provider only once it has started', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const system = fixture.workload.in('kube-system');
  const Pod = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
  const setState = (state) =>
    system.patch(Pod, 'hccm', { status: { containerStatuses: [{ name: 'hccm', state }] } }, 'status');
  await system.apply(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'hccm', labels: { app: 'hcloud-cloud-controller-manager' } },
      spec: { containers: [{ name: 'hccm', image: 'hccm' }] },
    },
  );
  try {
    // A pod is Pending for as long as any of its containers waits.
    await setState({ running: {} });
    await fixture.untilProvider('ExternalCloudProviderRunning');
    await setState({ waiting: { reason: 'CreateContainerConfigError', message: 'secret "hcloud" not found' } });
    await fixture.metal.kubelet.registerUninitialized();
    await untilInitialized(fixture.metal.kubelet.name);
    await fixture.untilProvider('Ready');
  } finally {
    await system.delete(Pod, 'hccm');
  }
});

test('a HetznerCluster that is deleted by mistake goes on serving its machines, old and new', async () => {
  fixture = await CloudProviderFixture.start(sandbox);
  const { tenant, metal, workload } = fixture;
  const { kube, cloud } = tenant;
  await fixture.configure({ hcloudNetwork: { routes: { enabled: true } } });
  await fixture.untilProvider('Ready');
  const [[apiLoadBalancer], [network]] = [cloud.loadBalancers.list, cloud.networks.list];
  await kube.delete(HetznerCluster, CLUSTER);
  await kube.untilReason(HetznerCluster, CLUSTER, 'WaitingForMachineDeletion');

  await kube.apply(cloudMachine('cp', {}, { isControlPlane: true }));
  await kube.untilReady(HCloudMachine, 'cp');
  const [server, kubelet] = [cloud.servers.named('cp'), await sandbox.kubelet('cp')];
  await kubelet.registerUninitialized();
  await untilInitialized('cp');
  await untilTargets(apiLoadBalancer, [server.id]);
  expect((await untilDecided(workload, await kubelet.requestCertificate([server.ipv4]))).type).toBe('Approved');
  await workload.patch(NodeObject, 'cp', { spec: { podCIDRs: ['10.244.1.0/24'] } });
  await until('the route', () => network.routes.length === 1);
  await workload.apply(balancedService('web'));
  await untilTargets(fixture.loadBalancerOf(await untilServed(workload, 'web')), [server.id]);
  const spare = tenant.listServer();
  await kube.apply(claim(spare));
  await addressOf(tenant, spare);

  // Once the machines have gone nothing is served, and no condition says otherwise.
  const resume = cloud.intercept(({ method, path }, proceed) =>
    method === 'DELETE' && path === `/networks/${network.id}` ? failure(503, 'unavailable') : proceed(),
  );
  for (const name of [metal.machineName, hostName(spare)]) {
    await kube.annotate(HetznerBareMetalMachine, name, ABANDON_ANNOTATION, 'true');
  }
  server.status = 'off';
  for (const { metadata } of await kube.list(Machine)) await kube.delete(Machine, metadata.name);
  await kube.until(HetznerCluster, CLUSTER, ({ status }) =>
    status.conditions.every(({ type, status }) => status === 'False' || ['Reconciling', 'Stalled'].includes(type)),
  );
  await until('the load balancers to go', () => cloud.loadBalancers.list.length === 0);
  resume();
  await kube.untilGone(HetznerCluster, CLUSTER);
});
