import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';

export async function freePort(host: string): Promise<number> {
  const server = createServer().listen(0, host);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** A program that can be stopped and started again. It dies with this process, however that ends. */
export class Child {
  readonly logPath: string;
  readonly #command: string[];
  readonly #env: NodeJS.ProcessEnv;
  #process?: ChildProcess;

  /** It inherits only PATH, so it can never pick up the developer's credentials or proxy. */
  constructor(command: string[], logPath: string, env: NodeJS.ProcessEnv = {}) {
    this.#command = command;
    this.logPath = logPath;
    this.#env = { PATH: process.env.PATH, ...env };
  }

  get isRunning(): boolean {
    return this.#process?.exitCode === null && this.#process.signalCode === null;
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  get exitCode(): number | undefined {
    return this.#process?.exitCode ?? undefined;
  }

  /** Everything that it has printed, over all its runs. */
  get output(): string {
    return readFileSync(this.logPath, 'utf8');
  }

  start(): this {
    const log = openSync(this.logPath, 'a');
    const stdio: ['ignore', number, number] = ['ignore', log, log];
    this.#process = spawn('setpriv', ['--pdeathsig=KILL', ...this.#command], { env: this.#env, stdio });
    closeSync(log);
    return this;
  }

  /** Lets go of its process, which runs on until another Child takes it over or this process ends. */
  handOver(): ChildProcess | undefined {
    const running = this.#process;
    this.#process = undefined;
    running?.unref();
    return running;
  }

  /** Starts anew unless that process is still running. */
  takeOver(running: ChildProcess | undefined): this {
    running?.ref();
    this.#process = running;
    return this.isRunning ? this : this.start();
  }

  signal(signal: NodeJS.Signals): void {
    this.#process?.kill(signal);
  }

  async exited(): Promise<void> {
    if (this.#process && this.isRunning) await once(this.#process, 'exit');
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.signal(signal);
    await this.exited();
  }
}
