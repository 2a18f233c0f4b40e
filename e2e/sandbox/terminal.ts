import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CAPI_BIN_DIR } from './cluster-api/real.ts';
import { outputOf } from './command.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { BUNDLE } from './operator.ts';

/** A user's shell. It prints what is typed and what comes back, and any failure ends the journey. */
export class Terminal {
  readonly folder: string;
  readonly env: NodeJS.ProcessEnv;

  constructor(folder: string) {
    this.folder = folder;
    const bin = join(folder, 'bin');
    mkdirSync(bin, { recursive: true });
    const program = BUNDLE.map((word) => `'${word}'`).join(' ');
    writeFileSync(join(bin, 'capi-hetzner'), `#!/bin/sh\nexec ${program} "$@"\n`, { mode: 0o755 });
    const PATH = [bin, CAPI_BIN_DIR, process.env.PATH].filter(Boolean).join(':');
    this.env = { PATH, HOME: folder, CLUSTERCTL_DISABLE_VERSIONCHECK: 'true' };
  }

  use({ admin }: ControlPlane): this {
    this.env.KUBECONFIG = admin.kubeconfigPath;
    return this;
  }

  async type(commands: string): Promise<string> {
    console.log(commands.trim().replaceAll(/^/gm, '$ '));
    const script = `cd "$HOME"\nexec 2>&1\n${commands}`;
    const output = await outputOf(['bash', '--norc', '-euo', 'pipefail', '-c', script], this.env);
    console.log(output);
    return output;
  }

  /** Types the commands under a heading of the manual, so that the manual is what is tested. */
  follow(page: string, heading: string): Promise<string> {
    const sections = readFileSync(`docs/${page}.md`, 'utf8').split(/^## /m);
    const commands = /```sh\n([^]*?)```/.exec(sections.find((text) => text.startsWith(`${heading}\n`)) ?? '')?.[1];
    if (!commands) throw new Error(`docs/${page}.md has no commands under "${heading}"`);
    return this.type(commands);
  }
}

export function say(text: string): void {
  console.log(`# ${text}\n`);
}
