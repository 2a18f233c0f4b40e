// What the ClusterClasses' variables give, under Cluster API's real controllers.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { parse } from 'yaml';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../../api/hcloud-machine-template.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL, DEPLOYMENT_NAME_LABEL } from '../../../api/names.ts';
import type { Topology } from '../../../cli/create/manifests.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { host } from '../../harness/manifests.ts';
import { objectsIn, VERSION } from '../../harness/release.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { leftAtHetzner, Platform, untilNodes } from './platform.ts';
import { validateUserData } from './user-data.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;

const WAIT_MS = 180_000;
const FAILOVER_IP = '203.0.113.200';
const GAINED_VARIABLES = [
  'typeRequirements',
  'fallbackTypes',
  'fallbackLocations',
  'controlPlaneFallbackTypes',
  'flatcar',
  'allowRescue',
];
/** None is at its default. */
const SETTINGS = {
  HCLOUD_SSH_KEY: 'admin',
  HCLOUD_REGION: 'hel1',
  HETZNER_FAILOVER_IP: FAILOVER_IP,
  HETZNER_CONTROL_PLANE_POOL: 'first',
  HETZNER_WORKER_POOL: 'second',
  HETZNER_SWRAID: '1',
  HETZNER_PUBLIC_PORTS: '443,30000-32767',
  SSH_SOURCE_RANGES: '198.51.100.0/24',
  OPERATOR_SOURCE_RANGES: '192.0.2.7/32',
  METADATA_SERVICE_IP: '192.0.2.254',
  UBUNTU_MIRROR: 'http://mirror.example/ubuntu',
  KUBERNETES_BINARY_MIRROR: 'https://mirror.example/release',
  KUBERNETES_IMAGE_REPOSITORY: 'mirror.example:5000/images',
};
/** By the flavour that each stands for, which is its cluster's name too. */
const VSWITCHES = {
  dedicated: { HETZNER_VLAN_ID: '4001', HETZNER_VSWITCH_RANGE: '10.0.64.0/22' },
  failover: { HETZNER_VLAN_ID: '4002', HETZNER_VSWITCH_RANGE: '10.0.68.0/22' },
};

interface Item {
  kind: string;
  spec: Record<string, object | undefined> & { template?: { spec: object } };
}

const generate = (name: string, flavour: string): string =>
  `clusterctl generate cluster ${name} --config out/clusterctl.yaml --infrastructure hetzner --flavor ${flavour} --kubernetes-version v1.34.3 --worker-machine-count 1`;

async function create(name: string, flavour: string): Promise<void> {
  await platform.lendWorkloadCluster(name);
  await terminal.type(`${generate(name, flavour)} | kubectl apply -f - -o name`);
}

async function itemsOf(cluster: string, kinds: string): Promise<Item[]> {
  const selector = `--selector=${CLUSTER_NAME_LABEL}=${cluster}`;
  return JSON.parse(await platform.tenant.kube.kubectl(['get', kinds, selector, '--output=json'])).items;
}

function changeTopology(cluster: string, op: string, path: string, value?: unknown): Promise<string> {
  const patch = JSON.stringify([{ op, path: `/spec/topology/${path}`, value }]);
  return terminal.type(`kubectl patch cluster ${cluster} --type json -p '${patch}'`);
}

async function variablePath(cluster: string, name: string): Promise<string> {
  const path = '--output=jsonpath={.spec.topology.variables[*].name}';
  const names = await platform.tenant.kube.kubectl(['get', 'cluster', cluster, path]);
  return `variables/${names.split(' ').indexOf(name)}`;
}

async function untilRefused(cluster: string, message: string): Promise<void> {
  const isRefused = async (): Promise<boolean | undefined> =>
    conditionOf(await platform.tenant.kube.get(Cluster, cluster), 'TopologyReconciled')?.message?.includes(message);
  await until(`the message "${message}"`, isRefused, WAIT_MS);
}

/** What decides a server's setup, with no names. */
function setupOf(items: Item[]): Record<string, Set<object | undefined>> {
  const of = (kind: string, part: (spec: Item['spec']) => object | undefined): Set<object | undefined> =>
    new Set(items.filter((item) => item.kind === kind).map(({ spec }) => part(spec)));
  return {
    cluster: of('HetznerCluster', (spec) => ({
      ...spec,
      controlPlaneEndpoint: undefined,
      // The class spells this default out.
      hcloudNetwork: { routes: { enabled: false }, ...spec.hcloudNetwork },
    })),
    controlPlane: of('KubeadmControlPlane', ({ kubeadmConfigSpec, rollout }) => ({ kubeadmConfigSpec, rollout })),
    cloudMachines: of('HCloudMachineTemplate', ({ template }) => template?.spec),
    machines: of('HetznerBareMetalMachineTemplate', ({ template }) => template?.spec),
    workers: of('KubeadmConfigTemplate', ({ template }) => template?.spec),
  };
}

async function compareWithFlavour(flavour: string, counts: number[]): Promise<void> {
  await terminal.type(`${generate('twin', flavour)} | kubectl apply --dry-run=server -f - -o json > twin.json`);
  const { items } = JSON.parse(readFileSync(`${terminal.folder}/twin.json`, 'utf8'));
  const kinds =
    'hetznerclusters,kubeadmcontrolplanes,hcloudmachinetemplates,hetznerbaremetalmachinetemplates,kubeadmconfigtemplates';
  const setup = setupOf(await itemsOf(flavour, kinds));
  assert.deepEqual(
    Object.values(setup).map(({ size }) => size),
    counts,
  );
  assert.deepEqual(setup, setupOf(items));
  say(`The class gave what the flavour ${flavour} gives`);
}

async function checkFailoverAddress(): Promise<void> {
  const { kube } = platform.tenant;
  const [{ spec }] = (await itemsOf('failover', HetznerCluster.plural)) as [Item];
  assert.deepEqual(spec.controlPlaneEndpoint, { host: FAILOVER_IP, port: 6443 });
  await kube.untilEvent('FailoverIPMoved');
  const path = `${await variablePath('failover', 'failoverIP')}/value`;
  await assert.rejects(changeTopology('failover', 'replace', path, '203.0.113.201'), /is immutable/);
  await changeTopology('failover', 'add', 'variables/-', { name: 'region', value: 'nbg1' });
  await untilRefused('failover', 'remove the variables region and networkZone');
  say('The failover address went to the control plane. Another address, and a region, were refused');
}

async function applyClassWithout(names: string[]): Promise<void> {
  const path = `${terminal.folder}/out/infrastructure-hetzner/v${VERSION}/clusterclass-hetzner.yaml`;
  const objects = objectsIn(readFileSync(path, 'utf8'));
  const spec = objects.at(-1)?.spec as Record<'variables' | 'patches', { name: string }[]>;
  spec.variables = spec.variables.filter(({ name }) => !names.includes(name));
  spec.patches = spec.patches.filter(({ name }) => !names.includes(name));
  await platform.tenant.kube.kubectl(
    ['apply', '--filename=-'],
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }),
  );
}

/** The pools that are added afterwards show that Cluster API has worked with the new class. */
async function updateClassAndAddPools(): Promise<void> {
  const { kube } = platform.tenant;
  const versions = async (): Promise<string[]> => {
    const columns = '--output=custom-columns=UID:.metadata.uid,SPEC:.metadata.generation';
    const kinds = 'kubeadmcontrolplanes,machinedeployments,machines';
    const table = await kube.kubectl(['get', kinds, `--selector=${CLUSTER_NAME_LABEL}=cloud`, '--no-headers', columns]);
    return table.trim().replaceAll(/ +/g, ' ').split('\n');
  };
  const before = await versions();
  assert.equal(before.length, 4);
  await terminal.follow('how-to/use-the-clusterclass', 'Update the class');
  await terminal.type(
    `kubectl wait clusterclass/hetzner --timeout=3m --for jsonpath='{.status.variables[?(@.name=="fallbackTypes")].name}'`,
  );

  const page = readFileSync('docs/how-to/use-the-clusterclass.md', 'utf8');
  const pools = [...page.matchAll(/```yaml\n(- class: cloud\n[^]*?)```/g)].flatMap(([, text = '']) => parse(text));
  for (const pool of pools) await changeTopology('cloud', 'add', 'workers/machineDeployments/-', pool);
  await untilNodes(kube, 8);
  const after = await versions();
  assert.deepEqual(
    before.filter((line) => !after.includes(line)),
    [],
  );
  say('Variables that the class gained changed neither the control plane, nor the pool, nor their machines');
}

async function checkPools(): Promise<void> {
  const { kube } = platform.tenant;
  const machineOf = async (pool: string): Promise<HCloudMachine | undefined> =>
    (await kube.list(HCloudMachine)).find(({ metadata }) => metadata.labels?.[DEPLOYMENT_NAME_LABEL]?.includes(pool));
  const [cheapest, listed] = [await machineOf('cheapest'), await machineOf('listed')];
  assert.deepEqual(cheapest?.spec.typeRequirements, { minCores: 4, minMemoryGB: 8, architecture: 'x86' });
  assert.deepEqual([cheapest?.spec.type, cheapest?.spec.fallbackLocations], [undefined, ['nbg1', 'hel1']]);
  assert.deepEqual([listed?.spec.type, listed?.spec.fallbackTypes], ['cpx42', ['cpx32']]);
  const limits = (await itemsOf('cloud', 'machinehealthchecks')).map(({ spec }) => JSON.stringify(spec.remediation));
  assert.equal(limits.filter((text) => text.includes('40%') && text.includes('HCloudRemediationTemplate')).length, 1);
  await terminal.type('kubectl get hcloudmachines');
  say("The manual's pools got their servers, and one its own limit on remediation");
}

async function setVariablesForAllPools(): Promise<void> {
  await changeTopology('cloud', 'add', 'variables/-', { name: 'fallbackTypes', value: ['cpx22'] });
  await untilRefused('cloud', 'override it with [] for this pool');
  const optOut = { name: 'fallbackTypes', value: [] };
  await changeTopology('cloud', 'add', 'workers/machineDeployments/1/variables/overrides/-', optOut);
  await changeTopology('cloud', 'add', 'variables/-', { name: 'controlPlaneFallbackTypes', value: ['cpx42'] });
  const wanted = new Set([['cpx42'], ['cpx22'], undefined, ['cpx32']]);
  const isReached = async (): Promise<boolean> => {
    const templates = await platform.tenant.kube.list(HCloudMachineTemplate);
    const ours = templates.filter(({ metadata }) => metadata.labels?.[CLUSTER_NAME_LABEL] === 'cloud');
    return isDeepStrictEqual(new Set(ours.map(({ spec }) => spec.template.spec.fallbackTypes)), wanted);
  };
  await until('templates with the fallback types', isReached, WAIT_MS);
  say("The cluster's fallback types reached its control plane, and the pool that has none of its own");
}

/** No image is offered, so its servers get no further than the rescue system. */
async function compareFlatcar(): Promise<void> {
  const image = { url: 'https://example.com/flatcar_production_image.bin.bz2', sha256: 'a'.repeat(64) };
  const vSwitch = { vlanID: 4003, ipRange: '10.0.72.0/22', onLinkRange: '10.0.72.0/22' };
  Object.assign(terminal.env, {
    FLATCAR_IMAGE_URL: image.url,
    FLATCAR_IMAGE_SHA256: image.sha256,
    HETZNER_VLAN_ID: `${vSwitch.vlanID}`,
    HETZNER_VSWITCH_RANGE: vSwitch.ipRange,
    HETZNER_SWRAID: '0',
    UBUNTU_MIRROR: undefined,
  });
  await terminal.type(`${generate('flatcar', 'topology')} > flatcar.yaml`);
  const cluster = objectsIn(readFileSync(`${terminal.folder}/flatcar.yaml`, 'utf8')).find(
    ({ kind }) => kind === 'Cluster',
  );
  assert.ok(cluster);
  const { topology } = cluster.spec as { topology: Topology };
  const variables = { flatcar: image, vSwitch, hostPool: 'second', publicPorts: [443, '30000-32767'] };
  topology.variables.push(...Object.entries(variables).map(([name, value]) => ({ name, value })));
  topology.workers?.machineDeployments.push({ class: 'dedicated', name: 'dedicated', replicas: 0 });
  await platform.tenant.kube.kubectl(['apply', '--filename=-'], JSON.stringify(cluster));
  await untilRefused('flatcar', 'flatcar on cloud servers needs allowRescue');
  await changeTopology('flatcar', 'add', 'variables/-', { name: 'allowRescue', value: true });
  await until('its pools', async () => (await itemsOf('flatcar', 'machinedeployments')).length === 2, WAIT_MS);
  await compareWithFlavour('flatcar', [1, 1, 2, 1, 2]);
  await changeTopology('flatcar', 'replace', `${await variablePath('flatcar', 'privateNodes')}/value`, true);
  await untilRefused('flatcar', 'flatcar does not work with privateNodes');

  await changeTopology('cloud', 'add', 'workers/machineDeployments/2/variables/overrides/-', {
    name: 'flatcar',
    value: image,
  });
  await untilRefused('cloud', 'needs allowRescue');
}

try {
  await platform.start();
  const { tenant } = platform;
  const { kube, robot } = tenant;
  await terminal.follow('how-to/create-from-a-flavour', 'Store the credentials');
  await terminal.follow('how-to/create-from-a-flavour', 'Store an SSH key');
  robot.failoverIPs.add(FAILOVER_IP, tenant.listServer(), { routedTo: null });
  for (const pool of ['first', 'first', 'second', 'second']) {
    const { listing, hardware } = tenant.addServer();
    const rootDeviceHints = { raid: { wwn: hardware.disks.map(({ wwn }) => wwn) } };
    await kube.apply(host(listing, { rootDeviceHints }, { 'baremetal-pool': pool }));
  }

  Object.assign(terminal.env, SETTINGS);
  await applyClassWithout(GAINED_VARIABLES);
  await create('cloud', 'topology');
  for (const [flavour, vSwitch] of Object.entries(VSWITCHES)) {
    Object.assign(terminal.env, vSwitch);
    await create(flavour, `topology-${flavour}`);
    await until('its Machines', async () => (await itemsOf(flavour, Machine.plural)).length === 2, WAIT_MS);
    await compareWithFlavour(flavour, [1, 1, 0, 2, 1]);
  }
  await untilNodes(kube, 3, 6);
  await platform.finishKubeadmInit();
  await untilNodes(kube, 6);
  await validateUserData(terminal, tenant);
  say('Every cluster has a control plane and a worker, and kubeadm accepts what each was sent');

  await updateClassAndAddPools();
  await checkPools();
  await setVariablesForAllPools();
  await checkFailoverAddress();
  await compareFlatcar();
  await terminal.type('kubectl delete clusters --all --timeout=5m');
  assert.deepEqual(leftAtHetzner(tenant), []);
  say('Nothing is left at Hetzner');
} finally {
  await sandbox.stop();
}
