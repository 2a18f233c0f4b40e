// The real HCCM serves a hybrid cluster; the manual switches it to the built-in cloud provider, and back.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Cluster } from '../../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../../api/names.ts';
import {
  ANNOTATION_PREFIX,
  KubeService,
  wantsLoadBalancer,
} from '../../../domain/load-balancers/kubernetes-service.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { type RunningNode, runningNode } from '../../harness/certificates.ts';
import type { SimulatedServer } from '../../harness/cloud/model.ts';
import { addressesOfNode } from '../../harness/cloud/nodes.ts';
import { CloudProviderFixture, PINNED_IP } from '../../harness/fixtures/cloud-provider.ts';
import { followHccmDeployment, HCCM_MANIFEST } from '../../harness/hccm.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { type Kubelet, NodeObject, UNINITIALIZED_TAINT } from '../../harness/kubernetes/kubelet.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { repeat } from '../../harness/repeat.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { balancedService } from '../../harness/services.ts';
import { say, Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import {
  ANNOUNCED,
  NAMED_DIFFERENCES,
  type Sample,
  samples,
  UPLOADED_CERTIFICATES,
  WITH_NO_NODE,
} from './hccm/services.ts';
import {
  anonymousServicesIn,
  differences,
  labelsAndAddressTypesOf,
  loadBalancerOf,
  nodesIn,
  type State,
  servicesIn,
} from './hccm/state.ts';

const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';
const SECOND_IP = '10.0.16.11';
const SETTLE_TIMEOUT_MS = 120_000;

const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
let fixture: CloudProviderFixture;
/** The journey goes on past a difference, so that one run shows them all. */
const findings: string[] = [];

function expectNone(what: string, found: string[], named: RegExp[] = []): void {
  const unexpected = found.filter((line) => !named.some((pattern) => pattern.test(line)));
  const missing = named.filter((pattern) => !found.some((line) => pattern.test(line)));
  const lines = [...unexpected, ...missing.map((pattern) => `nothing matches ${pattern}`)];
  for (const line of found)
    console.log(`  ${unexpected.includes(line) ? 'UNEXPECTED' : 'as the manual says'}: ${line}`);
  say(`${what}: ${lines.length} unexpected`);
  findings.push(...lines.map((line) => `${what}: ${line}`));
}

async function addNamespace(name: string): Promise<Kube> {
  await sandbox.workload.admin.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  return sandbox.workload.admin.in(name);
}

async function balancedIn(namespaces: Kube[]): Promise<KubeService[]> {
  return (await Promise.all(namespaces.map((kube) => kube.list(KubeService)))).flat().filter(wantsLoadBalancer);
}

/** Waits until `holds` is true of every Service. Those of which it never is become findings. */
async function untilEach(what: string, namespaces: Kube[], holds: (service: KubeService) => unknown): Promise<void> {
  let behind: KubeService[] = [];
  const isDone = async (): Promise<boolean> => {
    behind = [];
    for (const service of await balancedIn(namespaces)) if (!(await holds(service))) behind.push(service);
    return behind.length === 0;
  };
  await until(what, isDone, SETTLE_TIMEOUT_MS).catch((error: unknown) => {
    if (behind.length === 0) throw error;
  });
  expectNone(
    what,
    behind.map(
      ({ metadata, status }) => `not ${metadata.namespace}/${metadata.name} ${JSON.stringify(status?.conditions)}`,
    ),
  );
}

function sampleOf({ metadata }: KubeService): Sample | undefined {
  return samples(1, 0).find(({ name }) => name === metadata.name);
}

/** HCCM writes no condition, so its Events tell. */
function untilServedByHccm(namespaces: Kube[], since = 0): Promise<void> {
  const served = new Set<string>();
  return untilEach('HCCM serves every Service', namespaces, async (service) => {
    const { namespace, uid } = service.metadata;
    const reason = sampleOf(service)?.stallsHccm ? 'SyncLoadBalancerFailed' : 'EnsuredLoadBalancer';
    const events = served.has(uid) ? [] : await sandbox.workload.admin.in(namespace).events(reason);
    if (events.some((each) => each.involvedObject.uid === uid && Date.parse(each.lastTimestamp) > since - 1000))
      served.add(uid);
    return served.has(uid);
  });
}

function untilServedByUs(namespaces: Kube[]): Promise<void> {
  return untilEach(
    'The operator serves every Service',
    namespaces,
    (service) => conditionOf(service, 'LoadBalancerReady')?.reason === (sampleOf(service)?.reason ?? 'Ready'),
  );
}

/** As a kubelet with `--node-ip` does. Resolves once a provider has initialised the Node. */
async function joinCluster(kubelet: Kubelet, nodeIP = '', labels: object = {}, providerID?: string): Promise<void> {
  await kubelet.registerUninitialized(nodeIP, providerID);
  await fixture.workload.patch(NodeObject, kubelet.name, { metadata: { labels } });
  if (providerID) await kubelet.register([nodeIP]);
  await fixture.workload.until(
    NodeObject,
    kubelet.name,
    ({ spec }) => !spec?.taints?.some(({ key }) => key === UNINITIALIZED_TAINT),
  );
}

async function addCloudNode(name: string, labels: object): Promise<SimulatedServer> {
  const { server, kubelet } = await fixture.addCloudMachine(name);
  await joinCluster(kubelet, addressesOfNode(server)[0], labels);
  return server;
}

async function create(kube: Kube, all: Sample[]): Promise<void> {
  for (const { name, annotations, spec } of all) await kube.apply(balancedService(name, annotations, spec));
}

/** Delete protection keeps a load balancer past its Service, and HCCM then finds it by name for the next one. */
async function recreateUnderHccm(kube: Kube, sample: Sample): Promise<void> {
  const balancer = loadBalancerOf(fixture.tenant.cloud, await kube.get(KubeService, sample.name));
  assert(balancer);
  balancer.protection.delete = true;
  await kube.delete(KubeService, sample.name);
  await kube.untilGone(KubeService, sample.name);
  balancer.protection.delete = false;
  await create(kube, [sample]);
}

/** A switch may make the `allowed` writes, and must leave every Node, Service and load balancer as it is. */
async function harmlessly(
  title: string,
  namespaces: Kube[],
  named: RegExp[],
  allowed: RegExp,
  change: () => Promise<void>,
): Promise<void> {
  const { cloud, robot } = fixture.tenant;
  const observe = async (): Promise<State> => {
    const state = await nodesIn(fixture.workload);
    for (const kube of namespaces)
      for (const [path, value] of await servicesIn(kube, cloud)) state.set(`${kube.namespace}/${path}`, value);
    state.set(
      'load balancers',
      cloud.loadBalancers.list.map(({ id }) => id),
    );
    state.set(
      'certificates',
      cloud.certificates.list.map(({ id }) => id),
    );
    return state.set('writes to Robot', robot.writes.length);
  };
  say(title);
  const [before, writesBefore] = [await observe(), cloud.writes.length];
  await change();
  const changes = differences(before, await observe());
  expectNone(`${title}, changes`, changes, named);

  const services = await balancedIn(namespaces);
  const writes = cloud.writes.slice(writesBefore).flatMap(({ line, path, body, status }) => {
    const service = services.find((each) => path.includes(`/${loadBalancerOf(cloud, each)?.id}`));
    const name = `${service?.metadata.namespace}/${service?.metadata.name}`;
    const part = line.endsWith('_service') ? 'services' : line.endsWith('_target') && 'targets';
    const isExplained = part && changes.some((each) => each.startsWith(`${name}.${part}`));
    const text = `${line} ${Object.keys(JSON.parse(body || '{}')).join()} ${status}`;
    return isExplained || allowed.test(text) ? [] : `${text} for ${name}`;
  });
  expectNone(`${title}, writes`, writes);
}

/** A dedicated server has its node's name in Robot, and its address on the vSwitch. */
function prepare({ server, kubelet }: RunningNode): void {
  server.name = kubelet.name;
  for (const { members } of fixture.tenant.robot.vSwitches.all.values()) members.set(server.number, 'ready');
}

function joinDedicated({ server, kubelet }: RunningNode, vSwitchIP: string): Promise<void> {
  return joinCluster(kubelet, vSwitchIP, {}, `hcloud://bm-${server.number}`);
}

/** A new node becomes a target, and the one that it replaces stops being one when it asks to be left out. */
async function replaceNode(namespaces: Kube[], old: SimulatedServer, name: string): Promise<SimulatedServer> {
  const server = await addCloudNode(name, { pool: 'ingress' });
  await fixture.workload.patch(NodeObject, old.name, { metadata: { labels: { [EXCLUDED]: 'true' } } });
  await untilEach(`${name} replaces ${old.name} as a target`, namespaces, (service) => {
    const ids = loadBalancerOf(fixture.tenant.cloud, service)?.targets.flatMap((target) => target.server?.id ?? []);
    return isDeepStrictEqual(ids, service.metadata.name === WITH_NO_NODE ? [] : [server.id]);
  });
  return server;
}

async function deleteServices(kube: Kube, names: string[]): Promise<void> {
  const { cloud } = fixture.tenant;
  const doomed = (await balancedIn([kube])).filter(({ metadata }) => names.includes(metadata.name));
  const ids = doomed.map((service) => loadBalancerOf(cloud, service)?.id);
  const kept = cloud.loadBalancers.list.map(({ id }) => id).filter((id) => !ids.includes(id));
  await terminal.type(
    `kubectl --kubeconfig demo.kubeconfig -n ${kube.namespace} delete service ${names.join(' ')} --timeout 4m`,
  );
  const left = cloud.loadBalancers.list.map(({ id }) => id);
  expectNone(
    'Their load balancers go, and no other',
    isDeepStrictEqual(left, kept) ? [] : [`${kept.join()} -> ${left.join()}`],
  );
}

try {
  await sandbox.start({ hasWorkloadCluster: true });
  await followHccmDeployment(sandbox);
  fixture = await CloudProviderFixture.start(sandbox, { mode: 'External' }, 'default');
  const { tenant, metal } = fixture;
  const { cloud } = tenant;
  Object.assign(terminal.env, sandbox.operatorEnv);
  terminal.use(sandbox.management);
  writeFileSync(join(terminal.folder, 'ccm.yaml'), HCCM_MANIFEST);
  writeFileSync(join(terminal.folder, 'demo.kubeconfig'), sandbox.workload.adminKubeconfig);
  // Minutes here hold the requests of days.
  cloud.limit = 1_000_000;
  prepare(metal);
  const [certificateID = 0] = UPLOADED_CERTIFICATES.map((name) => cloud.certificates.add({ name }).id);
  repeat(sandbox, 'issuer', async () => {
    for (const { status } of cloud.certificates.list) if (status) status.issuance = 'completed';
  });

  say('HCCM initialises the Nodes, and serves the Services');
  await terminal.follow('how-to/use-hccm', 'Configure and start it');
  await addCloudNode('control-plane', { [EXCLUDED]: '' });
  const worker1 = await addCloudNode('worker-1', { pool: 'ingress', [EXCLUDED]: 'false' });
  await joinDedicated(metal, PINNED_IP);
  const [ofHccm, ofOurs] = [await addNamespace('of-hccm'), await addNamespace('of-ours')];
  const first = samples(1, certificateID);
  await create(ofHccm, first);
  await untilServedByHccm([ofHccm]);
  const madeByHccm = await anonymousServicesIn(ofHccm, cloud);
  for (const sample of first) {
    const balancer = loadBalancerOf(cloud, await ofHccm.get(KubeService, sample.name));
    if (balancer) sample.byHand?.(balancer);
    if (sample.isRecreated) await recreateUnderHccm(ofHccm, sample);
  }
  await untilServedByHccm([ofHccm]);

  const cloudProvider = {
    loadBalancerDefaults: { 'use-private-ip': 'true', location: 'fsn1' },
    maxLoadBalancers: 2 * first.length,
    allowedCertificates: UPLOADED_CERTIFICATES,
  };
  await fixture.configure({ cloudProvider });
  await tenant.kube.patch(
    Cluster,
    CLUSTER,
    { status: { initialization: { controlPlaneInitialized: true } } },
    'status',
  );
  const preview = await terminal.type('capi-hetzner doctor demo || true');
  const announced = [...preview.matchAll(/^Leaving HCCM +(?:warning|problem) +Service of-hccm\/(\S+)/gm)];
  expectNone('Services that doctor warns of', [...new Set(announced.map(([, name]) => `${name}`))], ANNOUNCED);
  await harmlessly('Leaving HCCM', [ofHccm], NAMED_DIFFERENCES.onLeaving, /^PUT \S+ labels 200$/, async () => {
    await terminal.follow('how-to/leave-hccm', 'Switch');
    await untilServedByUs([ofHccm]);
  });

  say('The same Services, created under the built-in cloud provider');
  await create(ofOurs, samples(2, certificateID));
  await untilServedByUs([ofOurs]);
  expectNone(
    'New Services',
    differences(madeByHccm, await anonymousServicesIn(ofOurs, cloud)),
    NAMED_DIFFERENCES.whenNew,
  );
  const beyondHccm = first.filter(({ stallsHccm }) => stallsHccm).map(({ name }) => name);
  await deleteServices(ofHccm, ['plain', 'recreated', 'managed-by-name', ...beyondHccm]);
  await deleteServices(ofOurs, ['restricted', 'no-address', ...beyondHccm]);
  const both = [ofHccm, ofOurs];
  // This refills the cluster's allowance of changes, which would take half an hour.
  await sandbox.operator.restart();
  const worker2 = await replaceNode(both, worker1, 'worker-2');
  const secondMetal = await runningNode(sandbox, tenant, { vSwitchIP: SECOND_IP });
  prepare(secondMetal);
  // It has joined the vSwitch behind the operator's back.
  await sandbox.operator.restart();
  await joinDedicated(secondMetal, SECOND_IP);
  await untilEach('A new dedicated node becomes a target', both, (service) => {
    const count = loadBalancerOf(cloud, service)?.targets.filter(({ ip }) => ip).length;
    return count === (service.metadata.annotations?.[`${ANNOTATION_PREFIX}node-selector`] ? 0 : 2);
  });
  for (const names of [
    [worker1.name, worker2.name],
    [metal.kubelet.name, secondMetal.kubelet.name],
  ]) {
    const [byHccm, byUs] = await Promise.all(names.map((name) => labelsAndAddressTypesOf(fixture.workload, name)));
    assert(byHccm && byUs);
    expectNone(`The Nodes ${names.join(' and ')}`, differences(byHccm, byUs));
  }
  await untilServedByUs(both);

  // HCCM sends every service again as it starts, and asks for every managed certificate again.
  const repeated = /^POST \S+\/update_service \S+ 201$|^POST \/certificates \S+ 409$/;
  await harmlessly('Going back to HCCM', both, NAMED_DIFFERENCES.onGoingBack, repeated, async () => {
    const since = Date.now();
    await terminal.follow('how-to/use-hccm', 'Switch a live cluster');
    await terminal.follow('how-to/use-hccm', 'Configure and start it');
    await untilServedByHccm(both, since);
  });
  await replaceNode(both, worker2, 'worker-3');
  await deleteServices(ofOurs, ['plain', 'recreated', 'managed', 'private']);

  say('The cluster is deleted while HCCM serves it');
  await terminal.type('kubectl --kubeconfig demo.kubeconfig delete -k .');
  await tenant.kube.annotate(HetznerBareMetalMachine, secondMetal.machineName, ABANDON_ANNOTATION, 'true');
  await fixture.deleteCluster();
  await tenant.kube.untilGone(HetznerCluster, CLUSTER);
  expectNone(
    'Left at Hetzner',
    [
      ...cloud.loadBalancers.list,
      ...cloud.networks.list,
      ...cloud.certificates.list.filter(({ type }) => type === 'managed'),
    ].map(({ name }) => `${name}`),
  );
  expectNone("Departures from Hetzner's description of the API", [...cloud.violations]);
  assert.deepEqual(findings, []);
} finally {
  await sandbox.stop();
}
