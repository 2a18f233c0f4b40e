import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse, stringify } from 'yaml';
import { Machine } from '../../api/cluster-api.ts';
import { crdOf } from '../../api/crd.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { KINDS } from '../../api/kinds.ts';
import { isNatGateway } from './cloud/nat-gateways.ts';
import { addressesOfNode } from './cloud/nodes.ts';
import { schemalessCrd } from './cluster-api/crds.ts';
import type { Pools } from './cluster-api/pools.ts';
import type { MachineName, Workloads } from './cluster-api/workloads.ts';
import { openDataCentre } from './data-centre.ts';
import { writeTree } from './dedicated/files.ts';
import type { DedicatedServer } from './dedicated/server.ts';
import { HCCM_MANIFEST } from './hccm.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import type { Written } from './kubernetes/kube.ts';
import { type BootedNode, joinCluster, NodeObject } from './kubernetes/kubelet.ts';
import { CLUSTER, host, wwnOf } from './manifests.ts';
import { FLAVOUR_VARIABLES, fillTemplate } from './release.ts';
import type { Sandbox } from './sandbox.ts';
import { sshSecret, type Tenant } from './tenant.ts';
import { Terminal } from './terminal.ts';
import { until } from './until.ts';

/** Ours, and those of other projects that the manual's cluster and the how-tos use. */
export const REHEARSAL_CRDS = [
  ...(KINDS.map(crdOf) as Written[]),
  schemalessCrd('cluster.x-k8s.io/v1beta2', 'MachineHealthCheck'),
  schemalessCrd('bootstrap.cluster.x-k8s.io/v1beta2', 'KubeadmConfigTemplate'),
  schemalessCrd('controlplane.cluster.x-k8s.io/v1beta2', 'KubeadmControlPlane'),
  ...['PodMonitor', 'PrometheusRule'].map((kind) => schemalessCrd('monitoring.coreos.com/v1', kind)),
];

const BUILD_TIMEOUT_MS = 300_000;

const toYaml = (objects: Written[]): string => objects.map((one) => stringify(one, { version: '1.1' })).join('---\n');

/** A reader at the end of the flavour's how-to, with its cluster and its files, in the sandbox's latest workload cluster. */
export class Rehearsal {
  readonly tenant: Tenant;
  readonly terminal: Terminal;
  /** Called when a Node has registered. */
  onJoined?: (workload: ControlPlane, nodeName: string) => Promise<void>;
  readonly #sandbox: Sandbox;
  readonly #workloads: Workloads;

  constructor(sandbox: Sandbox, pools: Pools, tenant: Tenant) {
    const { cloud, robot, namespace } = tenant;
    [this.#sandbox, this.tenant, this.#workloads] = [sandbox, tenant, pools.workloads];
    this.#workloads.lend(namespace, CLUSTER, sandbox.workload);
    this.#workloads.listeners.set(namespace, (name, plane) =>
      writeTree(this.terminal.folder, { [`${name}.kubeconfig`]: plane.adminKubeconfig }),
    );
    cloud.sshKeys.add('admin', tenant.osKey.public);
    cloud.servers.onBoot = (server) => {
      const { name } = server;
      if (!isNatGateway(server))
        this.#join({ name, addresses: addressesOfNode(server).slice(0, 1) }, async () => ({ name }));
    };

    this.terminal = new Terminal(join(sandbox.surroundings.folder, `home-${namespace}`));
    this.terminal.isQuiet = true;
    Object.assign(this.terminal.env, sandbox.operatorEnv, {
      KUBECONFIG: join(this.terminal.folder, 'management.kubeconfig'),
      KUBECACHEDIR: join(sandbox.surroundings.folder, 'kubectl-cache'),
      HCLOUD_TOKEN: cloud.token,
      HETZNER_ROBOT_USER: robot.user,
      HETZNER_ROBOT_PASSWORD: robot.password,
    });
  }

  /** That of the cluster `demo`. */
  get workload(): ControlPlane {
    return this.#workloads.of(this.tenant.namespace, CLUSTER) ?? this.#sandbox.workload;
  }

  /** Builds the flavour `hybrid` with so many workers, and waits for their Nodes. */
  async build({ cloud = 0, dedicated = 0 } = {}): Promise<this> {
    const { tenant, terminal } = this;
    const hosts = Array.from({ length: dedicated }, () => {
      const server = this.deliverServer();
      writeTree(server.disk(wwnOf(server.listing, 2)), { signature: 'xfs', 'root/records': 'to be kept' });
      return host(server.listing, { rootDeviceHints: { rotational: false } }, { 'baremetal-pool': 'workers' });
    });
    const cluster = fillTemplate('cluster-template-hybrid.yaml', {
      ...FLAVOUR_VARIABLES,
      CONTROL_PLANE_MACHINE_COUNT: '1',
      WORKER_MACHINE_COUNT: `${cloud}`,
      HETZNER_DEDICATED_MACHINE_COUNT: `${dedicated}`,
      HETZNER_SWRAID: '1',
    });
    const second = fillTemplate('cluster-template.yaml', {
      ...FLAVOUR_VARIABLES,
      CLUSTER_NAME: 'staging',
      CONTROL_PLANE_MACHINE_COUNT: '1',
      WORKER_MACHINE_COUNT: '1',
    });
    const kubeconfig = parse(this.#sandbox.management.adminKubeconfig);
    kubeconfig.contexts[0].context.namespace = tenant.namespace;
    // A simulated server has no port 22.
    const port = `portAfterInstallImage: ${this.#sandbox.surroundings.sshPort}`;
    writeTree(terminal.folder, {
      'demo.yaml': toYaml(cluster).replace(/^( +)sshSpec:$/m, `$&\n$1  ${port}`),
      'staging.yaml': toYaml(second),
      'hosts.yaml': toYaml(hosts),
      'ccm.yaml': HCCM_MANIFEST,
      'management.kubeconfig': stringify(kubeconfig),
      'demo.kubeconfig': this.workload.adminKubeconfig,
    });
    symlinkSync(resolve('config'), join(terminal.folder, 'config'));
    await openDataCentre(this.#sandbox, this);

    await tenant.kube.apply(sshSecret('robot-ssh', tenant.osKey));
    await terminal.type(`kubectl apply --validate=false -f demo.yaml ${dedicated > 0 ? '-f hosts.yaml' : ''}`);
    await this.untilNodes(1 + cloud + dedicated);
    return this;
  }

  /** A server in Robot with two SSDs and a hard disk, and no host. */
  deliverServer(): DedicatedServer {
    const server = this.tenant.addServer({ resetTypes: ['sw', 'hw', 'power'] });
    server.hardware.disks.push({ wwn: wwnOf(server.listing, 2), model: 'ST4000NM', sizeGB: 4000, isRotational: true });
    const machineOfServer = async (): Promise<MachineName> => {
      const hosts = await this.#sandbox.management.admin.client.list(HetznerBareMetalHost);
      const { metadata, spec } = hosts.find((one) => one.spec.serverID === server.listing.number) ?? {};
      return { name: spec?.consumerRef?.name, namespace: metadata?.namespace };
    };
    server.onNodeBooted = async (node) => this.#join(node, machineOfServer);
    return server;
  }

  /** Until there are just so many Machines, each with its Node. */
  untilNodes(count: number): Promise<Machine[]> {
    return until(
      `${count} Machines with a Node`,
      async () => {
        const machines = await this.tenant.kube.list(Machine);
        const isUp = ({ metadata, status }: Machine): unknown => status?.nodeRef && !metadata.deletionTimestamp;
        return machines.length === count && machines.every(isUp) && machines;
      },
      BUILD_TIMEOUT_MS,
    );
  }

  /** A node that has only rebooted has its Node. One that nothing initialises gives up, and shows as a Machine with none. */
  #join(node: BootedNode, findMachine: () => Promise<MachineName>): void {
    const register = async (): Promise<void> => {
      const workload = await this.#workloads.ofMachine(await findMachine());
      if (!workload || (await workload.admin.find(NodeObject, node.name))) return;
      await joinCluster(workload, node, true);
      await this.onJoined?.(workload, node.name);
    };
    register().catch(() => {});
  }
}
