import { resolve } from 'node:path';
import { Child, freePort } from './child.ts';
import { until } from './until.ts';

export interface OperatorOptions {
  flags?: string[];
  env?: NodeJS.ProcessEnv;
  /** Default: the bundle in this checkout. */
  program?: string[];
}

export const BUNDLE = [process.execPath, resolve('dist/capi-hetzner.js')];

/** The built operator, in a process of its own. */
export class OperatorProcess extends Child {
  readonly metricsUrl: string;
  readonly probesUrl: string;

  static async launch(address: string, logPath: string, options: OperatorOptions): Promise<OperatorProcess> {
    const listeners = await Promise.all([freePort(address), freePort(address)]);
    const operator = new OperatorProcess(`${address}:${listeners[0]}`, `${address}:${listeners[1]}`, logPath, options);
    await operator.start().untilReady();
    return operator;
  }

  private constructor(metrics: string, probes: string, logPath: string, options: OperatorOptions) {
    const { program = BUNDLE, flags = [], env } = options;
    const listeners = [`--metrics-bind-address=${metrics}`, `--health-probe-bind-address=${probes}`];
    super([...program, 'run', ...listeners, ...flags], logPath, env);
    this.metricsUrl = `http://${metrics}/metrics`;
    this.probesUrl = `http://${probes}`;
  }

  get logLines(): Record<string, unknown>[] {
    return this.output
      .split('\n')
      .filter((line) => line.startsWith('{') && line.endsWith('}'))
      .map((line) => JSON.parse(line));
  }

  async untilReady(): Promise<void> {
    await until('the operator', async () => {
      if (!this.isRunning) throw new Error(`it has exited: ${this.output.slice(-2000)}`);
      return (await fetch(`${this.probesUrl}/readyz`)).ok;
    });
  }

  /** Kills it with no warning, and starts it again. */
  async restart(): Promise<void> {
    await this.stop();
    await this.start().untilReady();
  }

  /** The sum of a metric's series whose labels contain each of these texts, such as `result="done"`. */
  async metric(name: string, ...labels: string[]): Promise<number> {
    const lines = (await (await fetch(this.metricsUrl)).text()).split('\n');
    return lines
      .filter((line) => line.split(/[{ ]/)[0] === name && labels.every((label) => line.includes(label)))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }
}
