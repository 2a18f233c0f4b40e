import assert, { AssertionError } from 'node:assert/strict';
import { Cluster, Machine } from '../../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../../../api/hetzner-ip-range.ts';
import { REBOOT_ANNOTATION } from '../../../../api/names.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import type { Resource } from '../../../../operator/objects.ts';
import type { Reconciled } from '../../../../operator/scope.ts';
import { HybridCluster } from '../../../harness/hybrid.ts';
import { NodeObject } from '../../../harness/kubernetes/kubelet.ts';
import { CLUSTER, SSH_SPEC } from '../../../harness/manifests.ts';
import type { Sandbox } from '../../../harness/sandbox.ts';
import type { Reply } from '../../../harness/simulator.ts';
import { until } from '../../../harness/until.ts';
import { Administrator } from '../administrator.ts';
import type { Fault } from '../faults.ts';
import { Invariants, LIE } from '../invariants.ts';
import { Meddling, type MeddlingPlan } from '../meddling.ts';
import type { Mishap } from '../mishaps.ts';
import { Operators } from '../operators.ts';
import { interceptSteps, type Step } from '../steps.ts';

export interface Plan {
  /** Also its namespace. */
  name: string;
  operatorCount?: number;
  /** Asked once for each distinct step, so a repeat always gets through. `turn` counts from 0. */
  faultFor: (step: Step, turn: number) => Fault | undefined;
  meddling?: MeddlingPlan;
  /** Asked once for each distinct write about a volume or a NAT gateway. */
  mishapFor?: (turn: number) => Mishap | undefined;
}

export const PHASE_TIMEOUT_MS = Number(process.env.PHASE_MINUTES ?? 15) * 60_000;
/** A 429 makes the operator wait until its reserve has refilled, which a large allowance makes short. */
export const CLOUD_LIMIT = 1_000_000;
const DEEDS_IN_SERVICE = 8;
const OUR_KINDS: Resource<Reconciled>[] = [HetznerCluster, HCloudMachine, HetznerBareMetalMachine];

/** A hybrid cluster from nothing to nothing, under faults. */
export class ClusterScenario {
  /** Each fault and action so far, where it struck, and what was done about it. */
  readonly story: string[] = [];
  readonly #sandbox: Sandbox;
  readonly #plan: Plan;
  readonly #met = new Set<string>();
  #hybrid!: HybridCluster;
  #operators!: Operators;
  #invariants!: Invariants;
  #people?: { meddling: Meddling; administrator: Administrator };
  #struckCount = 0;
  #phase = '';
  #violation?: unknown;

  constructor(sandbox: Sandbox, plan: Plan) {
    this.#sandbox = sandbox;
    this.#plan = plan;
  }

  get faultCount(): number {
    return this.#struckCount + (this.#people?.meddling.count ?? 0);
  }

  async run(): Promise<void> {
    const { name, operatorCount = 1 } = this.#plan;
    const tenant = await this.#sandbox.addTenant(name);
    tenant.cloud.limit = tenant.cloud.remaining = CLOUD_LIMIT;
    this.#hybrid = new HybridCluster(this.#sandbox, tenant, 2);
    this.#invariants = new Invariants(this.#hybrid);
    // Nothing announces what people do in Robot.
    const flags = this.#plan.meddling ? ['--sync-period=30s'] : [];
    this.#operators = await Operators.launch(this.#sandbox, name, operatorCount, flags);
    if (this.#plan.meddling) await this.#addPeople(this.#plan.meddling);
    interceptSteps(tenant, (step) => this.#meet(step));
    try {
      await this.#build();
      await this.#certify();
      await this.#meddleInService();
      await this.#delete();
      const { output } = this.#operators;
      assert(!tenant.secretTexts.some((text) => output.includes(text)), 'a secret was logged');
    } finally {
      await this.#operators.stop();
    }
  }

  async #addPeople(plan: MeddlingPlan): Promise<void> {
    const [hybrid, invariants] = [this.#hybrid, this.#invariants];
    // Git asks for a reboot for good. The install is that reboot, so no other may follow.
    hybrid.hostAnnotations = { [REBOOT_ANNOTATION]: 'in Git' };
    hybrid.tenant.kube.keepsManagedFields = true;
    const stranger = await this.#sandbox.addTenant(`${this.#plan.name}-stranger`);
    invariants.guard(stranger);
    this.#people = {
      meddling: new Meddling(plan, { hybrid, invariants, stranger }, this.story),
      administrator: new Administrator(hybrid, invariants, this.story),
    };
  }

  async #build(): Promise<void> {
    const hybrid = this.#hybrid;
    // It is filed before there are any facts, and must not profit from that.
    await this.#lie('early', '10.0.16.200');
    // One host is cleaned up in place, and the other from rescue.
    const noSsh = { sshSpec: { ...SSH_SPEC, noSSHAfterInstallImage: true } };
    await hybrid.apply({ hcloudNetwork: { enabled: true, routes: { enabled: true } } }, [{}, noSsh]);
    await this.#during('build', () => this.#isBuilt());
  }

  async #isBuilt(): Promise<boolean> {
    const { tenant, nodeNames, servers } = this.#hybrid;
    const objects = [...(await this.#objects()), ...(await tenant.kube.list(HetznerBareMetalHost))];
    const waiting = objects.filter((one) => conditionOf(one, 'Ready')?.status !== 'True');
    if (waiting.length > 0) throw new Error(describe(waiting));
    const isWhole = objects.length === 1 + nodeNames.length + servers.length;
    const isLeaving = [...objects, ...(await tenant.kube.list(Machine))].some((one) => one.metadata.deletionTimestamp);
    return isWhole && !isLeaving && tenant.cloud.loadBalancers.list.some(({ targets }) => targets.length > 0);
  }

  /** A cluster in service takes few steps, and has the most to lose. */
  async #meddleInService(): Promise<void> {
    for (let turn = 0; this.#people && turn < DEEDS_IN_SERVICE; turn++) {
      await this.#people.meddling.begin('rest');
      await this.#during('recover', () => this.#isBuilt());
    }
    if (this.#people) await this.#during('recover', () => this.#invariants.checkBuilt().then(() => true));
  }

  async #certify(): Promise<void> {
    const { tenant, cloudMachines, nodeNames, servers } = this.#hybrid;
    await this.#during('certify', async () => {
      const issued = (await this.#hybrid.certificateRequests()).filter(({ status }) => status?.certificate);
      return new Set(issued.map(({ spec }) => spec.username)).size === nodeNames.length;
    });
    await this.#lie('neighbour', tenant.cloud.servers.named(cloudMachines[0])?.private_net[0]?.ip ?? '');
    await this.#sandbox.workload.admin.patch(NodeObject, cloudMachines[1], { spec: { podCIDR: '10.244.1.0/24' } });
    const boots = (): number => servers.flatMap(({ history }) => history.filter((e) => e.startsWith('boot'))).length;
    const bootsBefore = boots();
    await this.#during('serve', async () => {
      const isDecided = (await this.#hybrid.certificateRequests()).every(({ status }) => status?.conditions);
      return isDecided && tenant.cloud.networks.list.some(({ routes }) => routes.length === 1);
    });
    assert.equal(boots(), bootsBefore, 'a node in service was rebooted');
    await this.#surely(() => this.#invariants.checkBuilt());
  }

  async #delete(): Promise<void> {
    const { kube } = this.#hybrid.tenant;
    await this.#during('delete', async () => {
      for (const name of this.#hybrid.dedicatedMachines) this.#invariants.expectReplacement(name);
      await kube.delete(Cluster, CLUSTER);
      return true;
    });
    await this.#during('delete', async () => {
      const left = [...(await this.#objects()), ...(await kube.list(HetznerIPRange))];
      if (left.length > 0) throw new Error(describe(left));
      return true;
    });
    await this.#surely(() => this.#invariants.checkGone());
  }

  async #lie(name: string, address: string): Promise<void> {
    const kubelet = await this.#sandbox.kubelet(`bm-${this.#hybrid.dedicatedMachines[0]}`);
    await kubelet.requestCertificate([address], `${LIE}${this.#plan.name}-${name}`);
  }

  async #objects(): Promise<Reconciled[]> {
    return (await Promise.all(OUR_KINDS.map((kind) => this.#hybrid.tenant.kube.list(kind)))).flat();
  }

  async #meet(step: Step): Promise<Reply> {
    const name = `${this.#phase === 'delete' ? 'delete' : 'build'}: ${step.api} ${step.name}`;
    const fault = this.#met.has(name) ? undefined : this.#plan.faultFor(step, this.#met.size);
    const isNew = !this.#met.has(name);
    this.#met.add(name);
    if (isNew && ['build', 'delete'].includes(this.#phase))
      await this.#people?.meddling.atStep(name, this.#phase === 'delete');
    const isStruck = fault !== undefined && !(fault.isHttpOnly && step.api === 'SSH');
    if (isStruck) {
      this.#struckCount++;
      this.story.push(`${fault.name} at ${name}`);
    }
    const reply = await (isStruck ? fault.strike(step, this.#operators) : step.proceed());
    try {
      this.#invariants.checkHetzner();
    } catch (error) {
      this.#violation ??= error;
    }
    return reply;
  }

  /** Waits for a phase to end, and checks the invariants all the while. */
  #during(phase: string, hasEnded: () => Promise<boolean>): Promise<void> {
    this.#phase = phase;
    return this.#surely(async () => {
      if (this.#violation) throw this.#violation;
      await this.#invariants.checkKubernetes();
      const checkEnded = async (): Promise<void> => {
        await this.#people?.administrator.attend(phase === 'delete');
        if (!(await hasEnded())) throw new Error('it has not ended');
      };
      if (!this.#people) return checkEnded();
      if (!(await this.#people.meddling.whenIdle(checkEnded))) throw new Error('a action is under way');
    });
  }

  /** Repeats `work` until it succeeds, since the API server may be down. A broken invariant ends it at once. */
  async #surely(work: () => Promise<void>): Promise<void> {
    const attempt = (): Promise<true | AssertionError> =>
      work().then(
        () => true,
        (error: unknown) => (error instanceof AssertionError ? error : Promise.reject(error)),
      );
    const outcome = await until(`the phase "${this.#phase}"`, attempt, PHASE_TIMEOUT_MS);
    if (outcome !== true) throw outcome;
  }
}

function describe(objects: Reconciled[]): string {
  return objects.map((o) => `${o.kind} ${o.metadata.name}: ${conditionOf(o, 'Ready')?.message}`).join('; ');
}
