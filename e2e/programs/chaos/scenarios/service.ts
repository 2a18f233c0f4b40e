import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { KubeService } from '../../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../../domain/ownership/labels.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import type { SimulatedLoadBalancer } from '../../../harness/cloud/model.ts';
import { CloudProviderFixture } from '../../../harness/fixtures/cloud-provider.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { balancedService } from '../../../harness/services.ts';
import type { Reply } from '../../../harness/simulator.ts';
import { interceptSteps, type Step } from '../steps.ts';
import { CLOUD_LIMIT } from './cluster.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: nothing is made twice or left, and another cluster's load balancer does not change.

const SERVICES = {
  plain: {},
  inner: { 'disable-public-network': 'true', 'private-ipv4': '10.0.0.99' },
  secure: { protocol: 'https', 'certificate-type': 'managed', 'http-managed-certificate-domains': 'example.com' },
  borrower: { name: 'spare' },
};
const CHANGES = { type: 'lb21', name: 'renamed', 'use-private-ip': 'true', 'ipv4-rdns': 'example.com' };

/** The load balancers of a cluster's Services, from nothing to nothing, under faults. It needs the workload cluster alone. */
export class ServiceScenario extends SubjectScenario {
  /** Nothing announces that a certificate is issued. */
  protected override readonly flags = ['--sync-period=30s'];
  /** Of each load balancer and certificate that has ever had a Service's label. */
  readonly #everSeen = new Set<number>();
  #fixture!: CloudProviderFixture;

  protected async runScenario(): Promise<void> {
    this.#fixture = await CloudProviderFixture.start(this.sandbox, { allowedLoadBalancers: ['spare'] }, this.plan.name);
    await this.#serve().finally(() => this.#fixture.end());
  }

  async #serve(): Promise<void> {
    const { tenant, metal, workload } = this.#fixture;
    const { cloud } = tenant;
    const { kubelet } = await this.#fixture.addCloudMachine(`${tenant.namespace}-cloud`);
    for (const each of [kubelet, metal.kubelet]) await each.registerUninitialized();
    const stranger = cloud.loadBalancers.add({ name: 'stranger', labels: { [SERVICE_UID_LABEL]: randomUUID() } });
    const [spare, strangerBefore] = [cloud.loadBalancers.add({ name: 'spare' }), JSON.stringify(stranger)];
    cloud.limit = cloud.remaining = CLOUD_LIMIT;
    interceptSteps(tenant, (step) => this.#observe(step));

    for (const [name, annotations] of Object.entries(SERVICES))
      await workload.apply(balancedService(name, annotations));
    for (const name of Object.keys(SERVICES)) await this.#untilServed(name, 80);
    await workload.apply(balancedService('plain', CHANGES, { ports: [{ name: 'web', port: 8080 }] }));
    const changed = await this.#untilServed('plain', 8080);
    await this.until('the new name', async () => changed.name === CHANGES.name);

    for (const name of ['secure', 'borrower']) await workload.delete(KubeService, name);
    await this.until('two Services to go', async () => (await workload.list(KubeService)).length === 2);
    assert.deepEqual([cloud.certificates.list, spare.labels, spare.services], [[], {}, []], 'a Service left something');
    assert.equal(cloud.loadBalancers.list.length, 5, "a deleted Service's load balancer has leaked");

    await this.#fixture.deleteCluster();
    await this.until('the cluster to go', async () => !(await tenant.kube.find(HetznerCluster, CLUSTER)));
    assert.deepEqual(
      cloud.loadBalancers.list,
      [stranger, spare],
      'a load balancer has leaked, or a foreign one has gone',
    );
    assert.equal(JSON.stringify(stranger), strangerBefore, 'a foreign load balancer has changed');
    // One for each Service, the certificate and the stranger.
    assert.equal(this.#everSeen.size, Object.keys(SERVICES).length + 2, 'something was made twice');
  }

  #untilServed(name: string, port: number): Promise<SimulatedLoadBalancer> {
    return this.until(`the load balancer of ${name}`, async () => {
      const service = await this.#fixture.workload.get(KubeService, name);
      const [ready, balancer] = [conditionOf(service, 'LoadBalancerReady'), this.#fixture.loadBalancerOf(service)];
      if (ready?.status !== 'True') throw new Error(ready?.message);
      const ports = balancer?.services.map(({ listen_port }) => listen_port);
      return ports?.join() === String(port) && balancer?.targets.length === 2 && balancer;
    });
  }

  async #observe(step: Step): Promise<Reply> {
    const { loadBalancers, certificates } = this.#fixture.tenant.cloud;
    const isOfServices = /^\w+ \/(load_balancers|certificates)/.test(step.name);
    const reply = await (isOfServices ? this.meet(step) : step.proceed());
    for (const { id, labels } of [...loadBalancers.list, ...certificates.list]) {
      if (SERVICE_UID_LABEL in labels) this.#everSeen.add(id);
    }
    for (const { status } of certificates.list) if (status) status.issuance = 'completed';
    return reply;
  }
}
