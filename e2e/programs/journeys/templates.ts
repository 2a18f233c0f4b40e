// The flavours that the clusterctl journey leaves out, and the ClusterClass, under Cluster API's real controllers.

import assert from 'node:assert/strict';
import { Cluster } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { postInstallScript } from '../../../tools/templates/parts.ts';
import { activeIn, gatewaysIn } from '../../harness/fixtures/nat.ts';
import { cloudMachine, cluster, host } from '../../harness/manifests.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { leftAtHetzner, Platform, untilAllReady, untilNodes } from './platform.ts';
import { validateUserData } from './user-data.ts';

const platform = new Platform();
const { sandbox, terminal } = platform;

/** By cluster name. */
const FLAVOURS = { public: '', private: 'network', metal: 'dedicated', classy: 'topology' };
const POOLS = ['control-plane', 'workers', 'workers'];
const MIRRORS = {
  UBUNTU_MIRROR: 'http://mirror.example/ubuntu',
  KUBERNETES_BINARY_MIRROR: 'https://mirror.example/release/',
  KUBERNETES_IMAGE_REPOSITORY: 'mirror.example:5000/images',
};

async function create(name: string, flavour: string): Promise<void> {
  await platform.lendWorkloadCluster(name);
  const flags = `--flavor=${flavour} --kubernetes-version v1.34.3 --worker-machine-count 1`;
  await terminal.type(
    `HCLOUD_SSH_KEY=admin clusterctl generate cluster ${name} --config out/clusterctl.yaml --infrastructure hetzner ${flags} > ${name}.yaml`,
  );
  await terminal.type(`kubectl apply --server-side -f ${name}.yaml -o name | wc -l`);
}

/** Cluster API's webhooks and controllers have had their say by now too. `diff` fails on a change or a conflict. */
async function applyAgain(): Promise<void> {
  for (const name of Object.keys(FLAVOURS)) await terminal.type(`kubectl diff --server-side -f ${name}.yaml`);
  say('A second server-side apply would change nothing');
}

function addToTopology(path: string, value: unknown): Promise<string> {
  const patch = JSON.stringify([{ op: 'add', path: `/spec/topology/${path}`, value }]);
  return terminal.type(`kubectl patch cluster classy --type json -p '${patch}'`);
}

async function addDedicatedWorkersToClass(): Promise<void> {
  const { kube } = platform.tenant;
  await addToTopology('workers/machineDeployments/-', { class: 'dedicated', name: 'dedicated', replicas: 1 });
  await kube.until(Cluster, 'classy', ({ status }) => JSON.stringify(status).includes('need the variable vSwitch'));
  await addToTopology('variables/-', { name: 'vSwitch', value: { vlanID: 4000, ipRange: '10.0.16.0/24' } });
}

async function checkMirrorsAndDeadlines(): Promise<void> {
  const { kube, cloud } = platform.tenant;
  const valuesOf = async (kind: string, path: string): Promise<string[]> => {
    const column = await kube.kubectl(['get', kind, '--no-headers', `--output=custom-columns=VALUE:${path}`]);
    return [...new Set(column.trim().split(/\s+/))].sort();
  };
  for (const { userData = '' } of cloud.servers.list) {
    for (const mirror of Object.values(MIRRORS)) assert(userData.includes(`'${mirror}'`));
  }
  for (const { spec } of await kube.list(HetznerBareMetalMachine)) {
    assert.equal(spec.installImage.postInstallScript, postInstallScript(MIRRORS.UBUNTU_MIRROR));
  }
  const repositories = await valuesOf('kcp', '.spec.kubeadmConfigSpec.clusterConfiguration.imageRepository');
  assert.deepEqual(repositories, [MIRRORS.KUBERNETES_IMAGE_REPOSITORY]);
  assert.deepEqual(await valuesOf('kcp', '.spec.rollout.before.certificatesExpiryDays'), ['60']);
  assert.deepEqual(await valuesOf('mhc', '.spec.checks.nodeStartupTimeoutSeconds'), ['10800', '1800']);
  say('Every flavour has its mirrors, its deadlines and its renewal of certificates');
}

/** Cluster API learns from a dry run that the change needs a new template. */
async function changeClassWorkerType(): Promise<void> {
  const { cloud } = platform.tenant;
  await addToTopology('workers/machineDeployments/0/variables', {
    overrides: [{ name: 'workerType', value: 'cpx42' }],
  });
  await until('a server of the new type', () =>
    cloud.servers.list.some(({ server_type }) => server_type.name === 'cpx42'),
  );
  say('A changed variable gave a new template, and a server from it');
}

async function makeClassPrivate(): Promise<void> {
  const { kube, cloud } = platform.tenant;
  await addToTopology('variables/-', { name: 'natGateway', value: { type: 'cpx22' } });
  await kube.until(Cluster, 'classy', ({ status }) =>
    JSON.stringify(status).includes('needs the variable privateNodes'),
  );
  await addToTopology(`variables/${await indexOfVariable('privateNodes')}/value`, true);
  const { userData = '' } = await until(
    'a private server',
    () => cloud.servers.list.find(({ ipv4 }) => !ipv4),
    300_000,
  );
  assert.match(userData, /use-nat-gateway '185.12.64.1,185.12.64.2'/);
  assert.match(userData, /path: \/usr\/local\/sbin\/use-nat-gateway/);
  assert.deepEqual(
    gatewaysIn(cloud).map(({ server_type }) => server_type.name),
    ['cpx22', 'cpx22'],
  );
  assert(activeIn(cloud));
  say('A variable of the class gave a running cluster two gateways, and then a node with no public address');
}

async function indexOfVariable(name: string): Promise<number> {
  const variables = await terminal.type("kubectl get cluster classy -o jsonpath='{.spec.topology.variables[*].name}'");
  return variables.split(' ').indexOf(name);
}

/** The patch that doctor prints must outlast Cluster API's own. */
async function turnClassVolumesOff(): Promise<void> {
  const { kube } = platform.tenant;
  const all = await kube.list(HetznerCluster);
  assert(all.every(({ spec }) => spec.cloudProvider?.volumes?.enabled));
  const name = String(all.find(({ metadata }) => metadata.name.startsWith('classy'))?.metadata.name);
  await kube.patch(HetznerCluster, name, { spec: { cloudProvider: { volumes: { allowed: ['4711'] } } } });
  await addToTopology(`variables/${await indexOfVariable('volumes')}/value`, false);
  const { spec } = await kube.until(HetznerCluster, name, (each) => !each.spec.cloudProvider?.volumes?.enabled);
  assert.deepEqual(spec.cloudProvider?.volumes?.allowed, ['4711']);
  say('Every flavour has volumes, and a variable of the class turns them off');
}

async function tryExternallyManaged(): Promise<void> {
  const { kube } = platform.tenant;
  const [hetznerCluster, ...rest] = cluster({ sshKeys: {} });
  assert(hetznerCluster);
  hetznerCluster.metadata.annotations = { 'cluster.x-k8s.io/managed-by': 'terraform' };
  platform.tenant.joinsUninitialized = false;
  await kube.apply(hetznerCluster, rest, cloudMachine('guest'));
  await terminal.follow('how-to/use-your-own-infrastructure', 'Report the infrastructure as ready');
  await kube.until(Cluster, 'demo', ({ status }) => status?.initialization?.infrastructureProvisioned);
  await kube.untilReady(HCloudMachine, 'guest');
  const { metadata, status } = await kube.get(HetznerCluster, 'demo');
  assert.deepEqual([metadata.finalizers, status?.conditions], [undefined, undefined]);
  say('An externally managed cluster got its server, and its HetznerCluster was left alone');
}

try {
  await platform.start();
  const { tenant } = platform;
  const { kube } = tenant;
  await terminal.follow('how-to/create-from-a-flavour', 'Store the credentials');
  await terminal.follow('how-to/create-from-a-flavour', 'Store an SSH key');
  await kube.apply(POOLS.map((pool) => host(tenant.addServer().listing, {}, { 'baremetal-pool': pool })));

  Object.assign(terminal.env, MIRRORS);
  for (const [name, flavour] of Object.entries(FLAVOURS)) await create(name, flavour);
  await untilNodes(kube, 4, 8);
  await applyAgain();
  await terminal.follow('how-to/use-the-clusterclass', 'Update the class');
  await addDedicatedWorkersToClass();
  await platform.finishKubeadmInit();
  await untilNodes(kube, 9);
  await untilAllReady(kube);
  await terminal.type('kubectl get hetznerclusters,hcloudmachines,hetznerbaremetalhosts');
  await validateUserData(terminal, tenant);
  say('Every flavour gave a control plane and a worker, and kubeadm accepts what each was sent');
  await checkMirrorsAndDeadlines();

  await changeClassWorkerType();
  await turnClassVolumesOff();
  await makeClassPrivate();
  await tryExternallyManaged();
  await terminal.type('kubectl delete clusters --all --timeout=5m');
  assert.deepEqual(leftAtHetzner(tenant), []);
  say('Nothing is left at Hetzner');
} finally {
  await sandbox.stop();
}
