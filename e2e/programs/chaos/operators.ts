import type { OperatorProcess } from '../../harness/operator.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { until } from '../../harness/until.ts';

/** The operator of one namespace, or two of them under a Lease, and what can befall them. */
export class Operators {
  readonly #sandbox: Sandbox;
  readonly #all: OperatorProcess[];
  #upset?: Promise<void>;

  static async launch(sandbox: Sandbox, namespace: string, count: number, moreFlags: string[]): Promise<Operators> {
    const flags = [`--namespace=${namespace}`, `--leader-elect=${count > 1}`, '--rate-limit=1s', ...moreFlags];
    const all = await Promise.all(Array.from({ length: count }, () => sandbox.launchOperator({ flags })));
    return new Operators(sandbox, all);
  }

  private constructor(sandbox: Sandbox, all: OperatorProcess[]) {
    this.#sandbox = sandbox;
    this.#all = all;
  }

  get output(): string {
    return this.#all.map(({ output }) => output).join();
  }

  /** Resolves once its successor is at work. */
  kill(): Promise<void> {
    return this.#once(async () => {
      for (const operator of this.#all) await operator.restart();
    });
  }

  /** Resolves once it is down. It comes back by itself. */
  async crashApiServer(): Promise<void> {
    const { management } = this.#sandbox;
    await this.#upset;
    const stopped = management.apiServer.stop();
    void this.#once(() => stopped.then(() => management.startApiServer()));
    await stopped;
  }

  /** As a rolling update does. The leader finishes what it has begun, so this must not be waited for. */
  terminateLeader(): void {
    void this.#once(async () => {
      const leader = await this.#leaderAmong(this.#all);
      await leader.stop('SIGTERM');
      await leader.start().untilReady();
    });
  }

  /** As a stalled node does. Resolves when the leader runs again, after the other has taken its Lease. */
  freezeLeader(): Promise<void> {
    return this.#once(async () => {
      const leader = await this.#leaderAmong(this.#all);
      leader.signal('SIGSTOP');
      await this.#leaderAmong(this.#all.filter((other) => other !== leader));
      leader.signal('SIGCONT');
      await until('the former leader to exit', () => !leader.isRunning);
      await leader.start().untilReady();
    });
  }

  async stop(): Promise<void> {
    await this.#upset;
    await Promise.all(this.#all.map((operator) => operator.stop()));
  }

  /** Steps that are in flight together share one upset. */
  #once(upset: () => Promise<void>): Promise<void> {
    this.#upset ??= upset().finally(() => {
      this.#upset = undefined;
    });
    return this.#upset;
  }

  #leaderAmong(operators: OperatorProcess[]): Promise<OperatorProcess> {
    return until('a leader', async () => {
      const leading = await Promise.all(operators.map((operator) => operator.metric('capi_hetzner_leader')));
      return operators[leading.indexOf(1)];
    });
  }
}
