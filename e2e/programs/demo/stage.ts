import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Sandbox } from '../../harness/sandbox.ts';
import { Terminal } from '../../harness/terminal.ts';

/** How the demo's commands reach the workload cluster. Plain `kubectl` reaches the management cluster. */
export const WORKLOAD = 'kubectl --kubeconfig=workload';

const DECISION = '.status.conditions[0]';
export const SHOW_DECISIONS = `${WORKLOAD} get csr -o custom-columns='NAME:.metadata.name,DECISION:${DECISION}.type,WHY:${DECISION}.message'`;

export function terminalFor(sandbox: Sandbox): Terminal {
  const terminal = new Terminal(join(sandbox.surroundings.folder, 'home'));
  Object.assign(terminal.env, sandbox.operatorEnv);
  terminal.use(sandbox.management);
  copyFileSync(sandbox.workload.admin.kubeconfigPath, join(terminal.folder, 'workload'));
  return terminal;
}
