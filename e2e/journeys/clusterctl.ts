// docs/install.md and docs/first-cluster.md, with the real clusterctl and Cluster API's real controllers.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { CLUSTER_NAME_LABEL } from '../../api/names.ts';
import type { Reconciled } from '../../operator/controller.ts';
import type { Resource } from '../../operator/objects.ts';
import { pretendCertManager, startClusterApi, writeRepositories } from '../sandbox/cluster-api/real.ts';
import type { ControlPlane } from '../sandbox/kubernetes/control-plane.ts';
import type { Kube } from '../sandbox/kubernetes/kube.ts';
import { NodeObject } from '../sandbox/kubernetes/kubelet.ts';
import { CLUSTER, secret } from '../sandbox/manifests.ts';
import { VERSION } from '../sandbox/release.ts';
import { Sandbox } from '../sandbox/sandbox.ts';
import { say, Terminal } from '../sandbox/terminal.ts';
import { until } from '../sandbox/until.ts';
import { tryClusterClass, tryEveryFlavour, validateUserData } from './templates.ts';

const sandbox = new Sandbox();
const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
const step = (heading: string): Promise<string> => terminal.follow('first-cluster', heading);

async function install(plane: ControlPlane): Promise<void> {
  await pretendCertManager(plane);
  await terminal.use(plane).follow('install', 'Install with clusterctl');
  await startClusterApi(sandbox, plane);
}

/** What kubeadm would leave on a real control plane, pointing at the sandbox's workload cluster instead. */
async function lendWorkloadCluster(kube: Kube): Promise<void> {
  const { admin, authority } = sandbox.workload;
  const metadata = { labels: { [CLUSTER_NAME_LABEL]: CLUSTER } };
  await kube.apply(
    secret(`${CLUSTER}-kubeconfig`, { value: readFileSync(admin.kubeconfigPath, 'utf8') }, metadata),
    secret(`${CLUSTER}-ca`, { 'tls.crt': authority.identity.cert, 'tls.key': authority.identity.key }, metadata),
  );
  await admin.in('kube-system').kubectl(['create', 'configmap', 'kubeadm-config']);
}

function untilNodes(kube: Kube, count: number): Promise<unknown> {
  return until(
    `${count} Machines, each with a Node`,
    async () => {
      const machines = await kube.list(Machine);
      if (machines.length === count && machines.every(({ status }) => status?.nodeRef)) return true;
      throw new Error(await kube.kubectl(['get', 'machines,hcloudmachines,hetznerbaremetalmachines', '--output=wide']));
    },
    180_000,
  );
}

async function untilAllReady(kube: Kube): Promise<void> {
  const kinds: Resource<Reconciled>[] = [HetznerCluster, HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];
  for (const kind of kinds)
    for (const { metadata } of await kube.list(kind)) await kube.untilReady(kind, metadata.name);
}

try {
  await writeRepositories(join(terminal.folder, 'out'));
  // A simulated server has no port 22.
  const hybrid = join(terminal.folder, `out/infrastructure-hetzner/v${VERSION}/cluster-template-hybrid.yaml`);
  const port = `portAfterInstallImage: ${sandbox.surroundings.sshPort}`;
  writeFileSync(hybrid, readFileSync(hybrid, 'utf8').replace(/^( +)sshSpec:$/m, `$&\n$1  ${port}`));

  await sandbox.start({ install, hasWorkloadCluster: true, collectsGarbage: true });
  const tenant = await sandbox.addTenant('default');
  const { kube, cloud, robot } = tenant;
  await kube.kubectl(['delete', 'secrets', '--all']);
  await lendWorkloadCluster(kube);
  const server = tenant.addServer();
  tenant.listServer({ name: 'old-database', isCancelled: true });
  cloud.sshKeys.add('admin', tenant.osKey.public);
  sandbox.bootCloudServersAsNodes(tenant);
  const login = { HCLOUD_TOKEN: cloud.token, HETZNER_ROBOT_USER: robot.user, HETZNER_ROBOT_PASSWORD: robot.password };
  Object.assign(terminal.use(sandbox.management).env, sandbox.operatorEnv, login);
  terminal.use(sandbox.management);

  await tryEveryFlavour(terminal);
  await step('Store the credentials');
  await step('Store an SSH key (dedicated)');
  await step('List the hosts (dedicated)');
  await step('Choose the disks (dedicated)');
  await step('Create the cluster');
  // Hetzner's cloud controller would do this.
  await until(
    'the dedicated node',
    () => {
      const spec = { providerID: `hrobot://${server.listing.number}` };
      return sandbox.workload.admin.client.patch(NodeObject, { name: server.listing.name || 'none' }, { spec });
    },
    240_000,
  );
  await untilNodes(kube, 3);
  await untilAllReady(kube);
  await step('Watch it come up');
  await terminal.type('kubectl --kubeconfig demo.kubeconfig get csr');
  await validateUserData(terminal, tenant);
  await sandbox.workload.admin
    .in('kube-system')
    .kubectl(['create', 'deployment', 'hcloud-cloud-controller-manager', '--image=none']);
  await step('Configure the cloud controller');

  await step('Scale');
  await untilNodes(kube, 5);
  assert.equal(cloud.servers.list.length, 4);
  await terminal.type('kubectl get machines\nkubectl scale machinedeployment demo-cloud --replicas 1');
  await untilNodes(kube, 3);
  assert.equal(cloud.servers.list.length, 2);
  await untilAllReady(kube);

  say('A second management cluster');
  const target = await sandbox.startManagement('target', { install, collectsGarbage: true });
  await sandbox.launchOperator({ env: { KUBECONFIG: await sandbox.operatorKubeconfig(target) } });
  cpSync(target.admin.kubeconfigPath, join(terminal.folder, 'target.kubeconfig'));
  const activity = (): unknown => [cloud.writes.length, robot.writes.length, server.history.length];
  const beforeMove = activity();
  terminal.use(sandbox.management);
  await step('Move to another management cluster');
  await untilAllReady(target.admin);
  await untilNodes(target.admin, 3);
  assert.deepEqual(activity(), beforeMove);
  assert.equal((await target.admin.list(HetznerIPAddress)).length, 1);
  assert.equal(
    await kube.kubectl([
      'get',
      'clusters,hetznerclusters,hetznerbaremetalhosts,hetzneripranges,hetzneripaddresses',
      '--output=name',
    ]),
    '',
  );
  say('The move wrote nothing to Hetzner and ran nothing on the host');
  await terminal
    .use(target)
    .type('clusterctl describe cluster demo\nkubectl get hetznerbaremetalhosts,hetzneripaddresses');

  await step('Delete the cluster');
  const left = [cloud.servers, cloud.networks, cloud.loadBalancers, cloud.placementGroups].flatMap(({ list }) =>
    list.map(({ name }) => name),
  );
  assert.deepEqual(left, []);
  assert.deepEqual(
    [...robot.vSwitches.all.values()].map(({ isCancelled }) => isCancelled),
    [true],
  );
  assert.equal((await target.admin.get(HetznerBareMetalHost, 'host-1001')).spec.consumerRef, undefined);
  await terminal.type('kubectl get hetznerbaremetalhosts,secrets');
  say('Nothing is left at Hetzner, and the host is free');

  await tryClusterClass(terminal, target.admin);
} finally {
  await sandbox.stop();
}
