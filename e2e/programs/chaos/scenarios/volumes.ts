import assert from 'node:assert/strict';
import { Cluster, Machine } from '../../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import type { Resource } from '../../../../operator/objects.ts';
import { lose } from '../../../harness/backups.ts';
import type { SimulatedVolume } from '../../../harness/cloud/model.ts';
import { AT_ONCE, staticVolume, VolumeFixture } from '../../../harness/fixtures/volumes.ts';
import type { Kube } from '../../../harness/kubernetes/kube.ts';
import { NodeObject } from '../../../harness/kubernetes/kubelet.ts';
import {
  Claim,
  claim,
  PersistentVolume,
  Pod,
  StatefulSet,
  statefulSet,
  storageClass,
  VolumeAttachment,
} from '../../../harness/kubernetes/storage.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import type { Reply } from '../../../harness/simulator.ts';
import { Mishaps } from '../mishaps.ts';
import { interceptSteps, type Step } from '../steps.ts';
import { claimNameOf, VolumeInvariants } from '../volume-invariants.ts';
import { CLOUD_LIMIT } from './cluster.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: a volume is deleted only when released under the policy Delete, and detached only from a Node with
// no pod on it. No claim has two volumes, no write names another cluster's, and just the retained one and the one in
// use are left.

const SYNC_PERIOD_S = 3;
/** Long enough for an action to outlast a retry, or a quick restart. */
const ACTION_MS = 1500;
const [POD, CLAIM] = ['db-0', 'data-db-0'];
const OUT_OF_SERVICE = { key: 'node.kubernetes.io/out-of-service', effect: 'NoExecute' };

/** A StatefulSet's volume and three others, from nothing to the cluster's deletion. It needs the workload cluster alone. */
export class VolumeScenario extends SubjectScenario {
  protected override readonly flags = [`--sync-period=${SYNC_PERIOD_S}s`];
  #fixture!: VolumeFixture;
  #invariants!: VolumeInvariants;
  #mishaps?: Mishaps;

  protected async runScenario(): Promise<void> {
    this.#fixture = await VolumeFixture.start(this.sandbox, {}, this.plan.name);
    try {
      await this.#prepare();
      await this.#provision();
      await this.#grow();
      await this.#move();
      await this.#replaceMachine();
      await this.#loseServer();
      await this.#deleteClaims();
      await this.#deleteCluster();
    } finally {
      await this.#mishaps?.calm.catch(() => {});
      await this.#fixture.end();
    }
  }

  async #prepare(): Promise<void> {
    const { tenant } = this.#fixture;
    const stranger = await this.sandbox.addTenant();
    await this.#fixture.addNode('c');
    const backups = [await tenant.kube.get(HetznerCluster, CLUSTER), ...(await tenant.kube.list(HCloudMachine))];
    const fixture = { tenant, stranger, operators: this.operators, backups };
    this.#mishaps = new Mishaps(this.plan, fixture, this.story, SYNC_PERIOD_S * 1000);
    this.#invariants = new VolumeInvariants(this.#fixture, stranger);
    tenant.cloud.limit = tenant.cloud.remaining = CLOUD_LIMIT;
    tenant.cloud.actions.durationMs = ACTION_MS;
    // The claim `brief` is deleted just as its volume is asked for.
    tenant.cloud.intercept(async ({ body }, proceed) => {
      if (body.includes('"pvc-name":"brief"')) await this.#fixture.workload.delete(Claim, 'brief');
      return proceed();
    });
    interceptSteps(tenant, (step) => this.#observe(step));
  }

  /** `logs` stays in use to the end, `kept` has the policy Retain, and `foreign` names the bystander's volume. */
  async #provision(): Promise<void> {
    const { workload, tenant } = this.#fixture;
    this.phase = 'provision';
    await this.#scheduleOnlyOn('a');
    await workload.apply(
      storageClass('retain', { volumeBindingMode: 'Immediate', reclaimPolicy: 'Retain' }),
      statefulSet('db'),
      claim('kept', { storageClassName: 'retain' }),
      ['brief', 'logs'].map((name) => claim(name, { storageClassName: AT_ONCE })),
      staticVolume('foreign', this.#invariants.bystander.id, tenant.namespace, {
        persistentVolumeReclaimPolicy: 'Delete',
      }),
      claim('foreign', { storageClassName: '' }),
    );
    await this.#untilRunsOn('a');
    await this.#untilPhase(Claim, 'kept', 'Bound');
    await this.#untilGone(workload, Claim, 'brief');
  }

  async #grow(): Promise<void> {
    this.phase = 'grow';
    await this.#fixture.grow(CLAIM, '20Gi');
    await this.#untilTrue('the new size', async () => {
      const { status } = await this.#fixture.workload.get(Claim, CLAIM);
      return status.capacity?.storage === '20Gi';
    });
    assert.equal(this.#volumeOf(CLAIM)?.size, 20);
  }

  async #move(): Promise<void> {
    this.phase = 'move';
    await this.#scheduleOnlyOn('b');
    await this.#fixture.workload.delete(Pod, POD);
    await this.#untilRunsOn('b');
  }

  /** The drain does not wait for the detach, so that races the server's deletion. */
  async #replaceMachine(): Promise<void> {
    const { workload } = this.#fixture;
    this.phase = 'a machine is replaced';
    await this.#scheduleOnlyOn('c');
    await workload.delete(Pod, POD);
    await this.#untilTrue('the drain', async () => (await workload.get(Pod, POD)).spec.nodeName === 'c');
    await this.#deleteMachines('b');
    await this.#untilRunsOn('c');
  }

  /** With Kubernetes' procedure for a node that has shut down, which saves its wait of six minutes. */
  async #loseServer(): Promise<void> {
    const { workload, pods } = this.#fixture;
    this.phase = 'a server dies';
    await this.#scheduleOnlyOn('a');
    this.#fixture.server('c').status = 'off';
    await pods.stopNode('c');
    await workload.patch(NodeObject, 'c', { spec: { taints: [OUT_OF_SERVICE] } });
    await workload.kubectl(['delete', 'pod', POD, '--force', '--wait=false']);
    await this.#fixture.place('logs', 'a');
    await this.#untilRunsOn('a');
    await this.#untilPhase(Pod, 'logs', 'Running');
  }

  async #deleteClaims(): Promise<void> {
    const { workload, tenant } = this.#fixture;
    this.phase = 'delete';
    await workload.delete(StatefulSet, 'db');
    for (const name of [CLAIM, 'kept', 'foreign']) await workload.delete(Claim, name);
    await this.#untilPhase(PersistentVolume, 'foreign', 'Released');
    await this.#untilTrue('all but the retained and the used to go', async () => {
      const left = await workload.client.list(PersistentVolume);
      return left.length === 3 && (await workload.client.list(VolumeAttachment)).length === 1;
    });
    await lose(workload, PersistentVolume, 'foreign');
    await this.#mishaps?.calm;
    await this.#untilTrue('VolumesReady', async () => {
      const condition = conditionOf(await tenant.kube.get(HetznerCluster, CLUSTER), 'VolumesReady');
      if (condition?.status !== 'True') throw new Error(`${condition?.reason}: ${condition?.message}`);
      return true;
    });
  }

  async #deleteCluster(): Promise<void> {
    const { kube, cloud } = this.#fixture.tenant;
    this.phase = 'the cluster is deleted';
    await this.#deleteMachines('a', 'c');
    await this.#mishaps?.calm;
    await kube.delete(Cluster, CLUSTER);
    await this.#untilGone(kube, HetznerCluster, CLUSTER);
    const left = cloud.volumes.list.map(
      (one) => `${claimNameOf(one) ?? one.name} ${one.labels['capi.syself.com/role']}`,
    );
    const expected = ['bystander volume', 'kept retained-volume', 'logs retained-volume'];
    assert.deepEqual(left.sort(), expected, `a volume has leaked or gone, which leaves: ${left.join(', ')}`);
  }

  /** As Cluster API does: the Node goes after the server. */
  async #deleteMachines(...names: string[]): Promise<void> {
    const { tenant, workload } = this.#fixture;
    await this.#mishaps?.calm;
    for (const name of names) await tenant.kube.delete(Machine, name);
    for (const name of names) {
      await this.#untilGone(tenant.kube, Machine, name);
      await workload.delete(NodeObject, name);
    }
  }

  async #scheduleOnlyOn(nodeName: string): Promise<void> {
    const { workload } = this.#fixture;
    for (const { metadata } of await workload.list(NodeObject))
      await workload.patch(NodeObject, metadata.name, { spec: { unschedulable: metadata.name !== nodeName } });
  }

  async #observe(step: Step): Promise<Reply> {
    if (!/^(\w+ \/volumes|GET \/(actions|servers))/.test(step.name)) return step.proceed();
    await this.#invariants.checkBefore(step);
    await this.#mishaps?.strike(step, this.phase);
    return this.meet(step).finally(() => this.#invariants.observe());
  }

  /** It ends early once an invariant is broken. */
  async #untilTrue(what: string, check: () => Promise<boolean>): Promise<void> {
    await this.until(what, async () => !this.#invariants.areKept || (await check()));
    this.#invariants.assertKept();
  }

  #volumeOf(claimName: string): SimulatedVolume | undefined {
    return this.#fixture.tenant.cloud.volumes.list.find((volume) => claimNameOf(volume) === claimName);
  }

  async #untilRunsOn(nodeName: string): Promise<void> {
    await this.#untilTrue(`${POD} to run on ${nodeName}`, async () => {
      const { spec, status } = await this.#fixture.workload.get(Pod, POD);
      return spec.nodeName === nodeName && status.phase === 'Running';
    });
  }

  #untilPhase(resource: Resource<Pod | Claim | PersistentVolume>, name: string, phase: string): Promise<void> {
    const { workload } = this.#fixture;
    return this.#untilTrue(
      `${name} to be ${phase}`,
      async () => (await workload.get(resource, name)).status.phase === phase,
    );
  }

  #untilGone(kube: Kube, resource: Resource, name: string): Promise<void> {
    return this.#untilTrue(`${resource.kind} ${name} to go`, async () => !(await kube.find(resource, name)));
  }
}
