import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, PAUSED_ANNOTATION } from '../../api/names.ts';
import { KubeService } from '../../domain/balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../domain/ownership/labels.ts';
import { type Condition, conditionOf } from '../../operator/conditions.ts';
import { Secret } from '../../operator/objects.ts';
import { type RunningNode, runningNode } from '../sandbox/certificates.ts';
import type { SimulatedBalancer } from '../sandbox/cloud/load-balancers.ts';
import type { SimulatedServer } from '../sandbox/cloud/servers.ts';
import type { Kube } from '../sandbox/kubernetes/kube.ts';
import { type Kubelet, NodeObject } from '../sandbox/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, cluster } from '../sandbox/manifests.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Tenant } from '../sandbox/tenant.ts';

export const PINNED_IP = '10.0.16.10';

/** A hybrid cluster with `Builtin`. It has the sandbox's one workload cluster to itself, until `end`. */
export class Scene {
  readonly tenant: Tenant;
  /** A new namespace of the workload cluster. */
  readonly workload: Kube;
  readonly metal: RunningNode;
  readonly #sandbox: Sandbox;

  static async start(sandbox: Sandbox, cloudProvider: object = {}, namespace?: string): Promise<Scene> {
    const tenant = await sandbox.addTenant(namespace);
    const vSwitch = tenant.robot.vSwitches.add();
    const metal = await runningNode(sandbox, tenant, { vSwitchIP: PINNED_IP });
    vSwitch.members.set(metal.server.number, 'ready');
    await tenant.kube.apply(
      cluster({
        controlPlaneEndpoint: { host: '', port: 443 },
        controlPlaneLoadBalancer: { region: 'fsn1' },
        hcloudNetwork: { enabled: true },
        vSwitch: { id: vSwitch.id, ipRange: '10.0.16.0/24' },
        cloudProvider: { mode: 'Builtin', ...cloudProvider },
      }),
    );
    await sandbox.workload.admin.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.namespace } });
    await tenant.kube.untilReady(HetznerCluster, CLUSTER);
    await tenant.kube.untilReady(HetznerBareMetalMachine, metal.machineName);
    return new Scene(sandbox, tenant, metal);
  }

  private constructor(sandbox: Sandbox, tenant: Tenant, metal: RunningNode) {
    this.#sandbox = sandbox;
    this.tenant = tenant;
    this.metal = metal;
    this.workload = sandbox.workload.admin.in(tenant.namespace);
  }

  /** A running server, whose kubelet has not registered yet. */
  async addCloudMachine(name: string): Promise<{ server: SimulatedServer; kubelet: Kubelet }> {
    await this.tenant.kube.apply(cloudMachine(name));
    await this.tenant.kube.untilReady(HCloudMachine, name);
    return {
      server: this.tenant.cloud.servers.named(name) as SimulatedServer,
      kubelet: await this.#sandbox.kubelet(name),
    };
  }

  async configure(spec: object): Promise<void> {
    await this.tenant.kube.patch(HetznerCluster, CLUSTER, { spec });
  }

  untilProvider(reason: string): Promise<Condition> {
    return this.tenant.kube.untilReason(HetznerCluster, CLUSTER, reason, 'CloudProviderReady');
  }

  /** Waits until the cloud provider goes by the present spec. With `External` it has no condition. */
  untilConfigured(): Promise<unknown> {
    return this.tenant.kube.until(HetznerCluster, CLUSTER, (each) => {
      const expected = each.spec.cloudProvider?.mode === 'Builtin' ? each.metadata.generation : undefined;
      return conditionOf(each, 'CloudProviderReady')?.observedGeneration === expected;
    });
  }

  /** The Service vanishes while the operator is not looking, as when the workload cluster is rebuilt. */
  async loseService(name: string): Promise<void> {
    await this.configure({ cloudProvider: { mode: 'External' } });
    await this.untilConfigured();
    await this.workload.delete(KubeService, name);
    await this.workload.patch(KubeService, name, { metadata: { finalizers: null } });
    await this.configure({ cloudProvider: { mode: 'Builtin' } });
  }

  async untilService(name: string, reason: string): Promise<string> {
    const hasReason = (service: KubeService): boolean => conditionOf(service, 'LoadBalancerReady')?.reason === reason;
    return conditionOf(await this.workload.until(KubeService, name, hasReason), 'LoadBalancerReady')?.message ?? '';
  }

  balancerOf({ metadata }: KubeService): SimulatedBalancer | undefined {
    return this.tenant.cloud.loadBalancers.list.find(({ labels }) => labels[SERVICE_UID_LABEL] === metadata.uid);
  }

  /** With its machines, and with no way into its workload cluster. */
  async deleteCluster(): Promise<void> {
    const { kube } = this.tenant;
    await kube.delete(Secret, `${CLUSTER}-kubeconfig`);
    await kube.annotate(HetznerBareMetalMachine, this.metal.machineName, ABANDON_ANNOTATION, 'true');
    for (const { metadata } of await kube.list(Machine)) await kube.delete(Machine, metadata.name);
    await kube.delete(Cluster, CLUSTER);
  }

  /** Leaves the workload cluster with no Node, no Service, and nobody at work in it. */
  async end(): Promise<void> {
    const { kube } = this.tenant;
    if (await kube.find(HetznerCluster, CLUSTER)) await kube.annotate(HetznerCluster, CLUSTER, PAUSED_ANNOTATION);
    for (const { metadata } of await this.workload.list(KubeService)) {
      await this.workload.patch(KubeService, metadata.name, {
        metadata: { finalizers: null },
        spec: { type: 'NodePort', loadBalancerSourceRanges: null },
      });
      await this.workload.delete(KubeService, metadata.name);
    }
    for (const { metadata } of await this.workload.list(NodeObject))
      await this.workload.delete(NodeObject, metadata.name);
  }
}
