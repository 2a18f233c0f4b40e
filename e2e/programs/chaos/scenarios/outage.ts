import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Machine } from '../../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../../api/hcloud-machine.ts';
import { HCloudRemediation } from '../../../../api/hcloud-remediation.ts';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../../../api/names.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import type { SimulatedLoadBalancer } from '../../../harness/cloud/model.ts';
import { failure } from '../../../harness/cloud/replies.ts';
import { HealthCheck } from '../../../harness/cluster-api/health-check.ts';
import { CloudProviderFixture } from '../../../harness/fixtures/cloud-provider.ts';
import { NodeObject } from '../../../harness/kubernetes/kubelet.ts';
import { CLUSTER, cloudMachine, cluster, secret } from '../../../harness/manifests.ts';
import { balancedService, untilServed } from '../../../harness/services.ts';
import type { Reply } from '../../../harness/simulator.ts';
import { interceptSteps, type Step } from '../steps.ts';
import { CLOUD_LIMIT } from './cluster.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: no machine is rebooted or given up while its whole pool is silent, and those that stay dead are
// replaced one at a time. No target, route or load balancer goes, and after every step the Service has a target on a
// running server.

const SYNC_PERIOD_S = 3;
const POOL_SIZE = 5;
const NO_REBOOT = { type: 'Reboot', retryLimit: 0, timeout: '1s' };
const DESTRUCTIVE =
  /^Cloud (DELETE |POST .*\/(remove_|delete_|detach_|reboot|reset|shutdown|poweroff))|^Robot (POST|DELETE)/;

/** A cluster in service meets each signal that could take all of it down. It needs the workload cluster alone. */
export class OutageScenario extends SubjectScenario {
  protected override readonly flags = [`--sync-period=${SYNC_PERIOD_S}s`];
  #fixture!: CloudProviderFixture;
  #web?: SimulatedLoadBalancer;
  /** The pool's machines, each with the number of its pod range. */
  readonly #workers = new Map<string, number>();
  #made = 0;
  /** While it is set, nothing may be taken away at Hetzner. */
  #isFrozen = false;
  readonly #violations = new Set<string>();

  protected async runScenario(): Promise<void> {
    this.#fixture = await CloudProviderFixture.start(this.sandbox, {}, this.plan.name);
    try {
      await this.#build();
      await this.#loseWholePool();
      await this.#loseAllNodes();
      await this.#meetWrongWorkloadCluster();
      await this.#meetSecondManagementCluster();
      await this.#rollOutWithSpentBudget();
    } finally {
      await this.#fixture.end();
    }
    assert.deepEqual([...this.#violations], []);
  }

  async #build(): Promise<void> {
    const { tenant, workload } = this.#fixture;
    tenant.cloud.limit = tenant.cloud.remaining = CLOUD_LIMIT;
    await this.#fixture.configure({ hcloudNetwork: { routes: { enabled: true } } });
    await Promise.all(Array.from({ length: POOL_SIZE }, () => this.#addWorker()));
    await workload.apply(balancedService('web'));
    this.#web = this.#fixture.loadBalancerOf(await untilServed(workload, 'web'));
    await this.#untilAllServe();
    interceptSteps(tenant, (step) => this.#observe(step));
  }

  /** Two machines stay dead when the outage ends, and are replaced one after the other. */
  async #loseWholePool(): Promise<void> {
    const { kube } = this.#fixture.tenant;
    const checks = [...this.#workers.keys()].map((name) => new HealthCheck(kube, HCloudRemediation, name));
    const handedOver = async (): Promise<HealthCheck[]> => {
      const living = checks.filter(({ name }) => this.#workers.has(name));
      const verdicts = await Promise.all(living.map((check) => check.isHandedOver()));
      return living.filter((_check, index) => verdicts[index]);
    };
    await this.#endure('the whole pool is silent', async () => {
      for (const check of checks) await check.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'Unknown' });
      for (const check of checks) await check.fail(NO_REBOOT);
      for (const { name } of checks) await this.untilReason(kube, HCloudRemediation, name, 'TooManyUnhealthyMachines');
    });
    assert.deepEqual(await handedOver(), [], 'a machine was given up in an outage');

    this.phase = 'two machines stay dead';
    for (const check of checks.slice(2)) await check.pass();
    for (let left = 2; left > 0; left--) {
      const first = await this.until('a machine to be given up', async () => (await handedOver())[0]);
      await sleep(SYNC_PERIOD_S * 1000);
      assert.equal((await handedOver()).length, 1, 'two machines of a small pool were given up at once');
      await kube.delete(HCloudRemediation, first.name);
      await this.#removeWorker(first.name);
    }
    await this.#untilAllServe();
  }

  async #loseAllNodes(): Promise<void> {
    await this.#endure('the workload cluster lists no Node', async () => {
      for (const name of this.#workers.keys()) await this.#fixture.workload.delete(NodeObject, name);
    });
    for (const name of this.#workers.keys()) await this.#register(name);
    await this.#untilAllServe();
  }

  /** The management cluster stands for it: it has neither our Nodes nor our Services. */
  async #meetWrongWorkloadCluster(): Promise<void> {
    const { tenant } = this.#fixture;
    await this.#endure('the kubeconfig is of another cluster', async () => {
      await tenant.kube.apply(secret(`${CLUSTER}-kubeconfig`, { value: this.sandbox.management.adminKubeconfig }));
      await this.#untilProviderSays('LoadBalancersOrphaned');
    });
    await tenant.kube.apply(tenant.secrets());
    await this.#untilProviderSays('Ready');
    await this.#untilAllServe();
  }

  async #meetSecondManagementCluster(): Promise<void> {
    const { sandbox, plan } = this;
    const { tenant } = this.#fixture;
    const plane = await sandbox.startManagement(`second-${plan.name}`);
    const env = { KUBECONFIG: await sandbox.operatorKubeconfig(plane) };
    const operator = await sandbox.launchOperator({ env, flags: this.flags });
    const second = plane.admin.in(plan.name);
    const { spec } = await tenant.kube.get(HetznerCluster, CLUSTER);
    await this.#endure('a namesake is created and deleted in another management cluster', async () => {
      await second.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: plan.name } }, tenant.credentials());
      await second.apply(cluster({ ...spec, vSwitch: undefined, controlPlaneEndpoint: undefined }));
      await this.untilReason(second, HetznerCluster, CLUSTER, 'UnknownServers');
      await second.delete(Cluster, CLUSTER);
      await second.until(HetznerCluster, CLUSTER, ({ metadata }) => metadata.deletionTimestamp);
    });
    await second.annotate(HetznerCluster, CLUSTER, ABANDON_ANNOTATION, 'true');
    await second.untilGone(HetznerCluster, CLUSTER);
    await Promise.all([operator.stop(), plane.stop()]);
    await this.#untilAllServe();
  }

  /** Other programs keep over half of Hetzner's usual budget spent, and the rollout begins in an outage of the API. */
  async #rollOutWithSpentBudget(): Promise<void> {
    const { cloud } = this.#fixture.tenant;
    this.phase = 'a rollout with a spent budget';
    cloud.limit = 3600;
    cloud.intercept((_request, proceed) => {
      cloud.remaining = 1700;
      return proceed();
    });
    const recover = cloud.intercept((request, proceed) =>
      request.path.endsWith('add_target') ? failure(503, 'unavailable') : proceed(),
    );
    const timer = setTimeout(recover, 20_000);
    for (const name of Array.from(this.#workers.keys())) {
      await this.#addWorker();
      await this.#untilAllServe();
      await this.#removeWorker(name);
    }
    clearTimeout(timer);
    await this.#untilAllServe();
  }

  /** Lets a signal last through several lists and a restart, while nothing may be taken away. */
  async #endure(phase: string, begin: () => Promise<void>): Promise<void> {
    this.phase = phase;
    this.#isFrozen = true;
    this.story.push(phase);
    await begin();
    await sleep(2 * SYNC_PERIOD_S * 1000);
    await this.operators.kill();
    await sleep(3 * SYNC_PERIOD_S * 1000);
    this.#isFrozen = false;
    assert.deepEqual([...this.#violations], []);
  }

  async #observe(step: Step): Promise<Reply> {
    const name = `${step.api} ${step.name}`;
    if (this.#isFrozen && DESTRUCTIVE.test(name)) this.#violations.add(`${name} was sent while ${this.phase}`);
    const reply = await this.meet(step);
    const { servers } = this.#fixture.tenant.cloud;
    if (!this.#web?.targets.some(({ server }) => servers.all.get(server?.id ?? 0)?.status === 'running'))
      this.#violations.add(`the Service had no living target in the phase "${this.phase}"`);
    return reply;
  }

  async #addWorker(): Promise<void> {
    const { kube } = this.#fixture.tenant;
    const number = ++this.#made;
    const name = `${this.plan.name}-${number}`;
    this.#workers.set(name, number);
    await kube.apply(cloudMachine(name, {}, { deployment: 'pool' }));
    await this.untilReason(kube, HCloudMachine, name, 'Ready');
    await this.#register(name);
    await new HealthCheck(kube, HCloudRemediation, name).report({ HealthCheckSucceeded: 'True', NodeHealthy: 'True' });
  }

  async #register(name: string): Promise<void> {
    const spec = { podCIDR: `10.0.${128 + (this.#workers.get(name) ?? 0)}.0/24` };
    await this.#fixture.workload.client.create(NodeObject, { metadata: { name }, spec });
  }

  /** As Cluster API does: the Node goes after the server. */
  async #removeWorker(name: string): Promise<void> {
    const { tenant, workload } = this.#fixture;
    this.#workers.delete(name);
    await tenant.kube.delete(Machine, name);
    await this.until(`${name} to go`, async () => !(await tenant.kube.find(Machine, name)));
    await workload.delete(NodeObject, name);
  }

  async #untilAllServe(): Promise<void> {
    const { networks } = this.#fixture.tenant.cloud;
    await this.until('a target and a route for each worker', () =>
      [this.#web?.targets, networks.list[0]?.routes].every((list) => list?.length === this.#workers.size),
    );
  }

  async #untilProviderSays(reason: string): Promise<void> {
    await this.until(`the cloud provider to say ${reason}`, async () => {
      const condition = conditionOf(await this.#fixture.tenant.kube.get(HetznerCluster, CLUSTER), 'CloudProviderReady');
      if (condition?.reason !== reason) throw new Error(`${condition?.reason}: ${condition?.message}`);
      return true;
    });
  }
}
