import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import type { Resource } from '../../../operator/objects.ts';
import type { Reconciled } from '../../../operator/scope.ts';
import { pretendCertManager, startClusterApi, writeRepositories } from '../../harness/cluster-api/real.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import type { ControlPlane } from '../../harness/kubernetes/control-plane.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { joinCluster, NodeObject } from '../../harness/kubernetes/kubelet.ts';
import { secret } from '../../harness/manifests.ts';
import { VERSION } from '../../harness/release.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';

const JOIN_TIMEOUT_MS = 300_000;

/**
 * A management cluster as docs/how-to/install.md leaves it, with Cluster API's real controllers, and a user with Hetzner
 * accounts. No kubeadm runs on a simulated server, so the sandbox's workload cluster stands in for what it would build.
 */
export class Platform {
  readonly sandbox = new Sandbox();
  readonly terminal = new Terminal(join(this.sandbox.surroundings.folder, 'home'));
  tenant!: Tenant;

  async start(): Promise<void> {
    const { sandbox, terminal } = this;
    await writeRepositories(join(terminal.folder, 'out'));
    this.#setSshPortInTemplates();
    await sandbox.start({ install: (plane) => this.#install(plane), hasWorkloadCluster: true, collectsGarbage: true });
    this.tenant = await sandbox.addTenant('default');
    const { kube, cloud, robot, osKey } = this.tenant;
    await kube.kubectl(['delete', 'secrets', '--all']);
    cloud.sshKeys.add('admin', osKey.public);
    this.tenant.joinsUninitialized = true;
    sandbox.bootCloudServersAsNodes(this.tenant);
    const login = { HCLOUD_TOKEN: cloud.token, HETZNER_ROBOT_USER: robot.user, HETZNER_ROBOT_PASSWORD: robot.password };
    Object.assign(terminal.env, sandbox.operatorEnv, login);
    terminal.use(sandbox.management);
  }

  async startAnother(name: string): Promise<ControlPlane> {
    const { sandbox } = this;
    const plane = await sandbox.startManagement(name, { install: (it) => this.#install(it), collectsGarbage: true });
    await sandbox.launchOperator({ env: { KUBECONFIG: await sandbox.operatorKubeconfig(plane) } });
    this.terminal.use(sandbox.management);
    return plane;
  }

  /** Makes the workload cluster a management cluster too. */
  async installInWorkloadCluster(): Promise<void> {
    const { sandbox } = this;
    await this.#install(sandbox.workload);
    await sandbox.launchOperator({ env: { KUBECONFIG: await sandbox.operatorKubeconfig(sandbox.workload) } });
    this.terminal.use(sandbox.management);
  }

  /** Cluster API takes these Secrets for the user's own, and then talks to the sandbox's workload cluster. */
  async lendWorkloadCluster(clusterName: string): Promise<void> {
    const { admin, authority } = this.sandbox.workload;
    const metadata = { labels: { [CLUSTER_NAME_LABEL]: clusterName } };
    await this.tenant.kube.apply(
      secret(`${clusterName}-kubeconfig`, { value: readFileSync(admin.kubeconfigPath, 'utf8') }, metadata),
      secret(`${clusterName}-ca`, { 'tls.crt': authority.identity.cert, 'tls.key': authority.identity.key }, metadata),
    );
  }

  /** Follows the flavour's how-to until its three Machines have their Nodes. Robot must have the server 1001. */
  async buildTutorialCluster(): Promise<void> {
    const { terminal, tenant } = this;
    await terminal.follow('how-to/create-from-a-flavour', 'Store the credentials');
    await terminal.follow('how-to/create-from-a-flavour', 'Store an SSH key');
    await terminal.follow('how-to/create-from-a-flavour', 'List the hosts');
    await terminal.follow('how-to/create-from-a-flavour', 'Choose the disks');
    await terminal.follow('how-to/create-from-a-flavour', 'Create the cluster');
    await untilNodes(tenant.kube, 1, 3);
    await this.finishKubeadmInit();
    await untilNodes(tenant.kube, 3);
  }

  /** Cluster API lets further nodes join once `kubeadm init` has left this. */
  async finishKubeadmInit(): Promise<void> {
    await this.sandbox.workload.admin.in('kube-system').kubectl(['create', 'configmap', 'kubeadm-config']);
  }

  async #install(plane: ControlPlane): Promise<void> {
    await pretendCertManager(plane);
    await this.terminal.use(plane).follow('how-to/install', 'Install with clusterctl');
    await startClusterApi(this.sandbox, plane);
  }

  /** A simulated server has no port 22. */
  #setSshPortInTemplates(): void {
    const release = join(this.terminal.folder, `out/infrastructure-hetzner/v${VERSION}`);
    const port = `portAfterInstallImage: ${this.sandbox.surroundings.sshPort}`;
    for (const name of readdirSync(release).filter((file) => file.startsWith('cluster'))) {
      const path = join(release, name);
      writeFileSync(path, readFileSync(path, 'utf8').replaceAll(/^( +)sshSpec:$/gm, `$&\n$1  ${port}`));
    }
  }
}

/** A dedicated server whose Node gets a provider ID, as from Hetzner's cloud controller. */
export function addServerAsNode({ workload }: Sandbox, tenant: Tenant): DedicatedServer {
  const server = tenant.addServer();
  server.onNodeBooted = async (node) => {
    await joinCluster(workload, node);
    await workload.admin.client.patch(NodeObject, node, { spec: { providerID: `hrobot://${server.listing.number}` } });
  };
  return server;
}

/** Until the namespace has this many Machines, and this many of them have a Node. */
export async function untilNodes(kube: Kube, count: number, machineCount: number = count): Promise<void> {
  const isReached = async (): Promise<boolean> => {
    const machines = await kube.list(Machine);
    return machines.length === machineCount && machines.filter(({ status }) => status?.nodeRef).length === count;
  };
  await until(`${count} Machines with a Node`, isReached, JOIN_TIMEOUT_MS).catch(async (error: unknown) => {
    console.log(await kube.kubectl(['get', 'machines,hetznerclusters,hcloudmachines,hbmm,hbmh', '--output=wide']));
    throw error;
  });
}

export async function untilAllReady(kube: Kube): Promise<void> {
  const kinds: Resource<Reconciled>[] = [HetznerCluster, HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost];
  for (const kind of kinds) {
    for (const { metadata } of await kube.list(kind)) await kube.untilReady(kind, metadata.name);
  }
}

/** What costs money, or is in the way of the next cluster. */
export function leftAtHetzner({ cloud, robot }: Tenant): string[] {
  const stores = [
    cloud.servers,
    cloud.networks,
    cloud.loadBalancers,
    cloud.placementGroups,
    cloud.firewalls,
    cloud.primaryIPs,
  ];
  const vSwitches = [...robot.vSwitches.all.values()].filter(({ isCancelled }) => !isCancelled);
  return [...stores.flatMap(({ list }): { id: number; name: string | null }[] => list), ...vSwitches].map(
    ({ id, name }) => `${name} (${id})`,
  );
}
