import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { hasCode } from '../../operator/client.ts';
import type { DedicatedServer } from './dedicated/server.ts';
import type { Written } from './kubernetes/kube.ts';
import { SigningRequest } from './kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, cluster, host } from './manifests.ts';
import type { Sandbox } from './sandbox.ts';
import type { Tenant } from './tenant.ts';
import { until } from './until.ts';

const SSH_RULE = { direction: 'in', protocol: 'tcp', port: '22', sourceIPs: ['198.51.100.0/24'] };

const HYBRID_SPEC = {
  controlPlaneEndpoint: { host: '', port: 6443 },
  controlPlaneLoadBalancer: { region: 'fsn1', publicInterface: false },
  hcloudNetwork: { enabled: true, routes: { enabled: false } },
  hcloudPlacementGroups: [{ name: 'control-plane' }],
  hcloudFirewalls: [{ name: 'ssh', rules: [SSH_RULE] }],
  vSwitch: { vlanID: 4010, ipRange: '10.0.16.0/24' },
};

/**
 * A cloud control plane behind a private load balancer, a cloud worker, and dedicated workers on a vSwitch that the
 * operator creates. Machines are named after the namespace, so that several can share a workload cluster.
 */
export class HybridCluster {
  readonly tenant: Tenant;
  readonly servers: DedicatedServer[];
  readonly cloudMachines: [controlPlane: string, worker: string];
  readonly dedicatedMachines: string[];
  /** For the manifest of each host. */
  hostAnnotations?: Record<string, string>;
  readonly #sandbox: Sandbox;
  #manifests: Written[] = [];

  constructor(sandbox: Sandbox, tenant: Tenant, dedicatedCount = 1) {
    this.#sandbox = sandbox;
    this.tenant = tenant;
    this.servers = Array.from({ length: dedicatedCount }, () => tenant.addServer());
    this.cloudMachines = [`${tenant.namespace}-control-plane`, `${tenant.namespace}-cloud`];
    this.dedicatedMachines = this.servers.map((_, index) => `${tenant.namespace}-metal-${index + 1}`);
    if (sandbox.surroundings.workload) sandbox.bootCloudServersAsNodes(tenant);
  }

  get nodeNames(): string[] {
    return [...this.cloudMachines, ...this.dedicatedMachines.map((name) => `bm-${name}`)];
  }

  /** The arguments replace top-level fields of the HetznerCluster's spec, and of each dedicated machine's. */
  async apply(spec: object = {}, dedicatedSpecs: object[] = []): Promise<void> {
    const { tenant } = this;
    const [controlPlane, worker] = this.cloudMachines;
    const hosts = this.servers.map(({ listing }) => host(listing));
    for (const { metadata } of hosts) metadata.annotations = this.hostAnnotations;
    this.#manifests = [
      cluster({ ...HYBRID_SPEC, ...spec }),
      hosts,
      cloudMachine(controlPlane, { placementGroupName: 'control-plane' }, { isControlPlane: true }),
      cloudMachine(worker),
      this.dedicatedMachines.flatMap((name, index) => tenant.bareMetalMachine(name, dedicatedSpecs[index])),
    ].flat();
    await tenant.kube.apply(this.#manifests);
  }

  /** As a sync from Git does, Secrets included. An object that the API server refuses does not hold up the rest. */
  async applyAgain(): Promise<void> {
    for (const manifest of [...this.tenant.secrets(), ...this.#manifests]) {
      await this.tenant.kube.apply(manifest).catch((error: unknown) => {
        if (!hasCode(error, 422)) throw error;
      });
    }
  }

  async untilReady(): Promise<void> {
    const { kube } = this.tenant;
    for (const name of this.cloudMachines) await kube.untilReady(HCloudMachine, name);
    for (const name of this.dedicatedMachines) await kube.untilReady(HetznerBareMetalMachine, name);
    await kube.untilReady(HetznerCluster, CLUSTER);
  }

  async certificateRequests(): Promise<SigningRequest[]> {
    const users = this.nodeNames.map((name) => `system:node:${name}`);
    const all = await this.#sandbox.workload.admin.client.list(SigningRequest);
    return all.filter(({ spec }) => users.includes(spec.username ?? ''));
  }

  async untilCertified(): Promise<void> {
    await until("every node's certificate", async () => {
      const issued = (await this.certificateRequests()).filter(({ status }) => status?.certificate);
      return new Set(issued.map(({ spec }) => spec.username)).size === this.nodeNames.length;
    });
  }
}
