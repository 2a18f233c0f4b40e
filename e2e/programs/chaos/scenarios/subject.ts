import { conditionOf } from '../../../../operator/conditions.ts';
import type { Resource } from '../../../../operator/objects.ts';
import type { Reconciled } from '../../../../operator/scope.ts';
import type { Kube } from '../../../harness/kubernetes/kube.ts';
import type { Sandbox } from '../../../harness/sandbox.ts';
import type { Reply } from '../../../harness/simulator.ts';
import { until } from '../../../harness/until.ts';
import { Operators } from '../operators.ts';
import type { Step } from '../steps.ts';
import { PHASE_TIMEOUT_MS, type Plan } from './cluster.ts';

/** The scenario of one part of a cluster: its operator, and the faults that it has met. */
export abstract class SubjectScenario {
  /** Each fault so far, and where it struck. */
  readonly story: string[] = [];
  protected readonly sandbox: Sandbox;
  protected readonly plan: Plan;
  protected operators!: Operators;
  /** A step that comes again in another phase is struck again. */
  protected phase = 'start';
  /** For the operator. */
  protected readonly flags: string[] = [];
  readonly #met = new Set<string>();

  constructor(sandbox: Sandbox, plan: Plan) {
    this.sandbox = sandbox;
    this.plan = plan;
  }

  get faultCount(): number {
    return this.story.length;
  }

  async run(): Promise<void> {
    this.operators = await Operators.launch(this.sandbox, this.plan.name, 1, this.flags);
    await this.runScenario().finally(() => this.operators.stop());
  }

  /** In the namespace that the plan names. Faults begin once it hands its steps to `meet`. */
  protected abstract runScenario(): Promise<void>;

  /** Lets the plan strike a step, the first time that it is tried. */
  protected async meet(step: Step): Promise<Reply> {
    const name = `${this.phase}: ${step.api} ${step.name}`;
    const fault = this.#met.has(name) ? undefined : this.plan.faultFor(step, this.#met.size);
    this.#met.add(name);
    if (!fault || (fault.isHttpOnly && step.api === 'SSH')) return step.proceed();
    this.story.push(`${fault.name} at ${name}`);
    return fault.strike(step, this.operators);
  }

  protected until<T>(what: string, check: () => T | false | undefined | Promise<T | false | undefined>): Promise<T> {
    return until(`${what}, in the phase "${this.phase}"`, check, PHASE_TIMEOUT_MS);
  }

  /** Waits until the object's Ready condition gives this reason for its present spec. */
  protected async untilReason(kube: Kube, kind: Resource<Reconciled>, name: string, reason: string): Promise<void> {
    await this.until(`${name} to say ${reason}`, async () => {
      const object = await kube.get(kind, name);
      const ready = conditionOf(object, 'Ready');
      if (ready?.reason === reason && ready.observedGeneration === object.metadata.generation) return true;
      throw new Error(`${ready?.reason}: ${ready?.message}`);
    });
  }
}
