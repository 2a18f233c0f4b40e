import { createHash } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Command } from '../../harness/dedicated/confinement.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import type { Reply, Simulator } from '../../harness/simulator.ts';
import type { Tenant } from '../../harness/tenant.ts';

/** One request to Hetzner or one script over SSH, held before it takes effect. */
export interface Step {
  api: 'Cloud' | 'Robot' | 'SSH';
  /** Scripts count as writes, since nothing here looks at what they do. */
  isWrite: boolean;
  /** A repeat of the step has the same name. */
  name: string;
  proceed: () => Promise<Reply>;
}

export type Meet = (step: Step) => Promise<Reply>;

function digest(content: string): string {
  return createHash('sha256').update(content).digest('hex').slice(0, 6);
}

/** Hands everything that the operator asks of this tenant's Hetzner to `meet`. */
export function interceptSteps({ cloud, robot, servers }: Tenant, meet: Meet): void {
  interceptRequests('Cloud', cloud, meet);
  interceptRequests('Robot', robot, meet);
  for (const server of servers) interceptScripts(server, meet);
}

function interceptRequests(api: Step['api'], simulator: Simulator, meet: Meet): void {
  simulator.intercept(({ method, path, body }, proceed) =>
    meet({ api, isWrite: method !== 'GET', name: `${method} ${path} ${digest(body)}`, proceed }),
  );
}

interface Output {
  exitCode?: number;
  stdout?: string;
  stderr?: string;
}

async function runToEnd(command: Command, script: string): Promise<Reply> {
  command.stdin.end(script);
  const [stdout, stderr] = await Promise.all([command.stdout, command.stderr].map((out) => text(out).catch(() => '')));
  return { status: 200, body: { exitCode: await command.exitCode, stdout, stderr } satisfies Output };
}

export function interceptScripts(server: DedicatedServer, meet: Meet): void {
  server.interceptCommand = async (start) => {
    const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
    const answer = async (script: string): Promise<number | undefined> => {
      const name = `script ${digest(script)} on ${server.listing.number} (${server.system?.kind})`;
      const reply = await meet({ api: 'SSH', isWrite: true, name, proceed: () => runToEnd(start(), script) });
      const output = (reply.body ?? {}) as Output;
      stdout.end(output.stdout);
      stderr.end(output.stderr);
      return output.exitCode;
    };
    return { stdin, stdout, stderr, exitCode: text(stdin).then(answer) };
  };
}
