import assert from 'node:assert/strict';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { KubeService } from '../../../../domain/load-balancers/kubernetes-service.ts';
import { SERVICE_UID_LABEL } from '../../../../domain/ownership/labels.ts';
import { FailoverFixture, type Plane } from '../../../harness/fixtures/failover.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import type { Sandbox } from '../../../harness/sandbox.ts';
import { balancedService, untilServed } from '../../../harness/services.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { until } from '../../../harness/until.ts';

/** A Service that the release serves, and a second cluster whose failover address it has moved once. */
export class ServiceAndFailover {
  readonly #sandbox: Sandbox;
  readonly #tenant: Tenant;
  #service!: KubeService;
  #failover!: FailoverFixture;
  #planes!: [Plane, Plane];

  constructor(sandbox: Sandbox, tenant: Tenant) {
    this.#sandbox = sandbox;
    this.#tenant = tenant;
  }

  /** Resolves to the cluster with the failover address. */
  async setUp(): Promise<HetznerCluster> {
    const { admin } = this.#sandbox.workload;
    await admin.apply(balancedService('web', { 'uses-proxyprotocol': 'true' }));
    this.#service = await untilServed(admin, 'web');
    this.#failover = await FailoverFixture.set(this.#sandbox, 'failover');
    const [first, second] = (this.#planes = (await this.#failover.run(2)) as [Plane, Plane]);
    first.api.state = 'refusing';
    await this.#failover.untilWith(second);
    first.api.state = 'answering';
    return this.#failover.kube.get(HetznerCluster, CLUSTER);
  }

  /** The same load balancer serves it, and has gained the nodes that the new build has finished. */
  async assertServiceKept(targetCount: number): Promise<void> {
    const { metadata, status } = this.#service;
    const balancers = (): { targets: unknown[] }[] =>
      this.#tenant.cloud.loadBalancers.list.filter(({ labels }) => labels[SERVICE_UID_LABEL] === metadata.uid);
    await until(`${targetCount} targets`, () => balancers()[0]?.targets.length === targetCount);
    assert.equal(balancers().length, 1);
    const now = await this.#sandbox.workload.admin.get(KubeService, metadata.name);
    assert.deepEqual(now.status?.loadBalancer, status?.loadBalancer);
  }

  /** It has stayed where the release put it, and moves on when that control plane fails. */
  async assertFailoverKept(): Promise<void> {
    const [first, second] = this.#planes;
    assert.deepEqual(this.#failover.failoverIP.history, [second.ip]);
    await this.#failover.ageCalls(3_600_000);
    second.api.state = 'refusing';
    await this.#failover.untilWith(first);
  }
}
