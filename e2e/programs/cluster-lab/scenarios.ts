import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { FAILOVER_IP, GATEWAY, METADATA } from './addresses.ts';
import { leavesByGateways } from './checks/egress.ts';
import { exposesOnly, type Promised } from './checks/exposure.ts';
import { SWITCH_SECONDS, survivesRollout } from './checks/failover.ts';
import { outlastsEtcdMember, replacesDeadWorker, sparesCutOffWorkers } from './checks/failures.ts';
import { comesUp } from './checks/nodes.ts';
import { crossesVSwitch, routesPods } from './checks/pod-traffic.ts';
import { movesAway, movesOntoItself, outlastsRestart, upgradesItself } from './checks/self-management.ts';
import { reachesEveryKindOfService, reachesService } from './checks/services.ts';
import { upgrades } from './checks/upgrade.ts';
import { keepsFile } from './checks/volumes.ts';
import type { LabCluster } from './cluster.ts';
import { CNI_CHART, TUNNEL } from './cni.ts';
import { whyNoNodePlugin } from './csi.ts';
import { NETWORK_MTU } from './hetzner/networks.ts';
import { IMAGE_ARCHIVE } from './images.ts';
import { BINARY_MIRROR, IMAGE_REPOSITORY } from './mirror.ts';

/** The manual's examples have the newer one. images/kubernetes.sh fetches both. */
const VERSIONS = { old: 'v1.33.4', new: 'v1.34.3' };

const LOAD_BALANCERS: Promised = {
  'API load balancer': [6443],
  'API load balancer, IPv6': [6443],
  'Service load balancer': [80],
  'Service load balancer, IPv6': [80],
};

/** What `create` needs to work in the lab. */
const ADD_ONS = `--cni-chart ${CNI_CHART} --csi-chart none`;
const CLASS_VARIABLES = {
  binaryMirror: BINARY_MIRROR,
  imageRepository: IMAGE_REPOSITORY,
  metadataServiceIP: METADATA,
};

/** The manual's commands, for another flavour and size. */
function create(
  cluster: LabCluster,
  flavour: string,
  version: string,
  sizes: [number, number],
  edits = {},
): Promise<string> {
  return cluster.follow('how-to/create-from-a-flavour', 'Create the cluster', {
    ' --flavor hybrid': flavour && ` --flavor ${flavour}`,
    [VERSIONS.new]: version,
    'control-plane-machine-count 1': `control-plane-machine-count ${sizes[0]}`,
    'worker-machine-count 1': `worker-machine-count ${sizes[1]}`,
    ...edits,
  });
}

async function cloud(cluster: LabCluster): Promise<void> {
  await create(cluster, '', VERSIONS.old, [3, 2]);
  if (!(await cluster.check(1, () => comesUp(cluster, TUNNEL, 3, 2)))) return;
  await cluster.check(2, reachesEveryKindOfService);
  await cluster.check(3, () => exposesOnly(cluster, LOAD_BALANCERS));
  await cluster.check(4, () => upgrades(cluster, VERSIONS.new));
  await cluster.check(5, outlastsEtcdMember);
}

async function hybrid(cluster: LabCluster): Promise<void> {
  await cluster.addHost('workers');
  await cluster.follow('how-to/create-from-a-flavour', 'Create the cluster');
  if (!(await cluster.check(1, () => comesUp(cluster, TUNNEL, 1, 2)))) return;
  await cluster.follow('how-to/create-from-a-flavour', 'Watch it come up');
  await cluster.follow('how-to/create-from-a-flavour', 'Check the certificates');
  await cluster.check(6, crossesVSwitch);
  await cluster.check(2, reachesService);
  await cluster.check(3, () => exposesOnly(cluster, { ...LOAD_BALANCERS, 'dedicated worker': [22] }));
  const whyNot = whyNoNodePlugin();
  if (whyNot) cluster.skip(10, whyNot);
  else await cluster.check(10, keepsFile);
}

async function dedicated(cluster: LabCluster): Promise<void> {
  for (const pool of ['control-plane', 'workers']) await cluster.addHost(pool);
  await create(cluster, 'dedicated', VERSIONS.new, [1, 1]);
  if (!(await cluster.check(1, () => comesUp(cluster, TUNNEL, 1, 1)))) return;
  await cluster.check(2, reachesService);
  const promised = { ...LOAD_BALANCERS, 'dedicated control plane': [22], 'dedicated worker': [22] };
  await cluster.check(3, () => exposesOnly(cluster, promised));
}

async function topology(cluster: LabCluster): Promise<void> {
  await create(cluster, 'topology', VERSIONS.new, [1, 1]);
  if (!(await cluster.check(1, () => comesUp(cluster, TUNNEL, 1, 1)))) return;
  await cluster.check(2, reachesService);
  await cluster.check(3, () => exposesOnly(cluster, LOAD_BALANCERS));
}

async function created(cluster: LabCluster): Promise<void> {
  const { number } = cluster.servers.addDedicated().listing;
  await cluster.tenant.kube.kubectl(['delete', 'secrets', '--all']);
  const edits = {
    '1001': String(number),
    'variables:': stringify({ variables: { ...CLASS_VARIABLES, nameServers: [GATEWAY] } }).trim(),
    '--file': `${ADD_ONS} --file`,
  };
  const isUp = await cluster.check(1, async () => {
    cluster.note(await cluster.follow('how-to/create-a-cluster', 'Use a file', edits));
    assert.equal((await cluster.type('kubectl --kubeconfig demo.kubeconfig get nodes')).match(/ Ready /g)?.length, 3);
    await comesUp(cluster, 'delivered', 1, 2);
  });
  if (!isUp) return;
  await cluster.check(6, crossesVSwitch);
  await cluster.check(2, reachesService);
  await cluster.check(3, () => exposesOnly(cluster, { ...LOAD_BALANCERS, 'dedicated worker': [22] }));
}

async function selfManaged(cluster: LabCluster): Promise<void> {
  await cluster.tenant.kube.kubectl(['delete', 'secrets', '--all']);
  const settings = { kubernetesVersion: VERSIONS.old, variables: CLASS_VARIABLES };
  writeFileSync(join(cluster.terminal.folder, 'lab.yaml'), stringify(settings));
  const isUp = await cluster.check(1, async () => {
    const edits = { '--workers 3': `--workers 1 ${ADD_ONS} --file lab.yaml` };
    cluster.note(await cluster.follow('tutorial', 'Create the cluster', edits));
    await comesUp(cluster, 'delivered', 3, 1);
  });
  if (!isUp) return;
  if (!IMAGE_ARCHIVE) return cluster.skip(12, 'IMAGE_ARCHIVE is not set');
  if (!(await cluster.check(12, movesOntoItself))) return;
  await cluster.check(12, () => upgradesItself(cluster, VERSIONS.new));
  await cluster.check(12, outlastsRestart);
  await cluster.check(2, reachesService);
  await cluster.check(3, () => exposesOnly(cluster, LOAD_BALANCERS));
  await cluster.check(12, movesAway);
}

async function routes(cluster: LabCluster): Promise<void> {
  await cluster.type('HCLOUD_POD_ROUTES=true');
  await create(cluster, 'network', VERSIONS.new, [1, 2]);
  if (!(await cluster.check(1, () => comesUp(cluster, { mode: 'routes', mtu: NETWORK_MTU }, 1, 2)))) return;
  await cluster.check(7, routesPods);
  await cluster.check(3, () => exposesOnly(cluster, LOAD_BALANCERS));
  await cluster.check(5, sparesCutOffWorkers);
  await cluster.check(5, replacesDeadWorker);
  await cluster.check(7, routesPods);
}

async function privateNodes(cluster: LabCluster): Promise<void> {
  await cluster.type('export HCLOUD_POD_ROUTES=true');
  await cluster.follow('how-to/run-private-nodes', 'Create the cluster');
  if (!(await cluster.check(1, () => comesUp(cluster, { mode: 'routes', mtu: NETWORK_MTU }, 1, 2)))) return;
  await cluster.check(2, reachesService);
  await cluster.check(3, () => exposesOnly(cluster, LOAD_BALANCERS));
  await cluster.check(7, routesPods);
  await cluster.check(11, leavesByGateways);
}

async function failover(cluster: LabCluster): Promise<void> {
  const { failoverIPs } = cluster.tenant.robot;
  failoverIPs.add(FAILOVER_IP, (await cluster.addHost('control-plane')).listing);
  failoverIPs.switchMs = SWITCH_SECONDS * 1000;
  // Three control planes, and the spare host that a rollout needs.
  for (const pool of ['control-plane', 'control-plane', 'control-plane', 'workers']) await cluster.addHost(pool);
  await cluster.follow('how-to/use-a-failover-address', 'Create the cluster');
  if (!(await cluster.check(1, () => comesUp(cluster, TUNNEL, 3, 1)))) return;
  const promised = { 'dedicated control plane': [22, 6443], 'dedicated worker': [22], 'failover address': [22, 6443] };
  await cluster.check(3, () => exposesOnly(cluster, promised));
  await cluster.check(8, survivesRollout);
}

/** Each makes one cluster, which is then deleted for check 9. */
export const SCENARIOS: Record<string, (cluster: LabCluster) => Promise<void>> = {
  cloud,
  hybrid,
  dedicated,
  topology,
  create: created,
  'self-managed': selfManaged,
  routes,
  private: privateNodes,
  failover,
};

/** The lanes run side by side. `routes` and `private` spend most of their time waiting for failures to be noticed. */
export const LANES = [
  ['cloud', 'failover'],
  ['routes', 'private'],
  ['hybrid', 'dedicated', 'topology', 'create', 'self-managed'],
];
