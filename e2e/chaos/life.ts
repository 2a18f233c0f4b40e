import assert, { AssertionError } from 'node:assert/strict';
import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Reconciled } from '../../operator/controller.ts';
import type { Resource } from '../../operator/objects.ts';
import { HybridCluster } from '../sandbox/hybrid.ts';
import { NodeObject } from '../sandbox/kubernetes/kubelet.ts';
import { CLUSTER, SSH_SPEC } from '../sandbox/manifests.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Reply } from '../sandbox/simulator.ts';
import { until } from '../sandbox/until.ts';
import type { Fault } from './faults.ts';
import { Invariants, LIE } from './invariants.ts';
import { Operators } from './operators.ts';
import { interceptSteps, type Step } from './steps.ts';

export interface Plan {
  /** Also its namespace. */
  name: string;
  operatorCount?: number;
  /** Asked once for each distinct step, so a repeat always gets through. `turn` counts from 0. */
  faultFor: (step: Step, turn: number) => Fault | undefined;
}

const PHASE_TIMEOUT_MS = 15 * 60_000;
/** A 429 makes the operator wait until its reserve has refilled, which a large allowance makes short. */
const CLOUD_LIMIT = 1_000_000;
const OUR_KINDS: Resource<Reconciled>[] = [HetznerCluster, HCloudMachine, HetznerBareMetalMachine];

/** A hybrid cluster from nothing to nothing, under faults. */
export class Life {
  /** Each fault so far, and where it struck. */
  readonly struck: string[] = [];
  readonly #sandbox: Sandbox;
  readonly #plan: Plan;
  readonly #met = new Set<string>();
  #hybrid!: HybridCluster;
  #operators!: Operators;
  #invariants!: Invariants;
  #phase = '';
  #violation?: unknown;

  constructor(sandbox: Sandbox, plan: Plan) {
    this.#sandbox = sandbox;
    this.#plan = plan;
  }

  async run(): Promise<void> {
    const { name, operatorCount = 1 } = this.#plan;
    const tenant = await this.#sandbox.addTenant(name);
    tenant.cloud.limit = tenant.cloud.remaining = CLOUD_LIMIT;
    this.#hybrid = new HybridCluster(this.#sandbox, tenant, 2);
    this.#invariants = new Invariants(this.#hybrid);
    this.#operators = await Operators.launch(this.#sandbox, name, operatorCount);
    interceptSteps(tenant, (step) => this.#meet(step));
    try {
      await this.#build();
      await this.#certify();
      await this.#delete();
      const { output } = this.#operators;
      assert(!tenant.secretTexts.some((text) => output.includes(text)), 'a secret was logged');
    } finally {
      await this.#operators.stop();
    }
  }

  async #build(): Promise<void> {
    const hybrid = this.#hybrid;
    // It is filed before there are any facts, and must not profit from that.
    await this.#lie('early', '10.0.16.200');
    // One host is cleaned up in place, and the other from rescue.
    const noSsh = { sshSpec: { ...SSH_SPEC, noSSHAfterInstallImage: true } };
    await hybrid.apply({ hcloudNetwork: { enabled: true, routes: { enabled: true } } }, [{}, noSsh]);
    await this.#during('build', async () => {
      const waiting = (await this.#objects()).filter((object) => conditionOf(object, 'Ready')?.status !== 'True');
      if (waiting.length > 0) throw new Error(describe(waiting));
      return hybrid.tenant.cloud.loadBalancers.list.some(({ targets }) => targets.length > 0);
    });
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
    this.#phase = 'delete';
    await this.#surely(() => kube.delete(Cluster, CLUSTER));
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
    this.#met.add(name);
    const isStruck = fault !== undefined && !(fault.isHttpOnly && step.api === 'SSH');
    if (isStruck) this.struck.push(`${fault.name} at ${name}`);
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
      if (!(await hasEnded())) throw new Error('it has not ended');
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
