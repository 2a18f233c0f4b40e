import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CAPI_BIN_DIR } from './cluster-api/real.ts';
import { outputOf } from './command.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { shellBlocksOf } from './manual.ts';
import { BUNDLE } from './operator.ts';

/** A user's shell. It prints what is typed and what comes back, and any failure ends the journey. */
export class Terminal {
  readonly folder: string;
  readonly env: NodeJS.ProcessEnv;
  isQuiet = false;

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

  /** A variable that the commands set is there for the next ones, as in one shell. */
  async type(commands: string): Promise<string> {
    if (!this.isQuiet) console.log(commands.trim().replaceAll(/^/gm, '$ '));
    const script = `cd "$HOME"\nexec 2>&1\nset -a\n${commands}\nprintf '\\0'; env --null --unset={SHLVL,PWD,OLDPWD,_}`;
    const printed = await outputOf(['bash', '--norc', '-euo', 'pipefail', '-c', script], this.env);
    const [output = '', ...variables] = printed.split('\0').slice(0, -1);
    Object.assign(this.env, Object.fromEntries(variables.map((line) => line.split(/=(.*)/s, 2))));
    if (!this.isQuiet) console.log(output);
    return output;
  }

  /** Types the commands under a heading of the manual, so that the manual is what is tested. */
  follow(page: string, heading: string): Promise<string> {
    const block = shellBlocksOf(page).find((one) => one.heading === heading);
    if (!block) throw new Error(`docs/${page}.md has no commands under "${heading}"`);
    return this.type(block.commands);
  }
}

export function say(text: string): void {
  console.log(`# ${text}\n`);
}
