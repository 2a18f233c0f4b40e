import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import type { Written } from '../kubernetes/kube.ts';

// A ClusterClass's inline patches. Helm has the same Go templates and functions as Cluster API, and evaluates them.

const CHART = resolve('e2e/harness/cluster-api/go-template');

export type Variables = Record<string, unknown>;

/** `infrastructureCluster`, `controlPlane`, or the class of a MachineDeployment. */
export type Role = string;

interface JsonPatch {
  op: 'add' | 'replace' | 'remove';
  path: string;
  value?: unknown;
  valueFrom?: { variable?: string; template?: string };
}

interface Selector {
  kind: string;
  matchResources: Record<string, unknown> & { machineDeploymentClass?: { names: string[] } };
}

export interface ClassPatch {
  enabledIf?: string;
  definitions: { selector: Selector; jsonPatches: JsonPatch[] }[];
}

async function evaluate(template: string, variables: Variables): Promise<unknown> {
  const running = promisify(execFile)('helm', ['template', CHART, '--values=-']);
  running.child.stdin?.end(JSON.stringify({ template, variables }));
  const { stdout } = await running.catch((error: { stderr: string }) => {
    throw new Error(/execution error at .*?: (.*)/.exec(error.stderr)?.[1] ?? error.stderr);
  });
  return parse(parse(stdout).result);
}

function valueOf({ value, valueFrom }: JsonPatch, variables: Variables): unknown {
  if (valueFrom?.template) return evaluate(valueFrom.template, variables);
  return valueFrom?.variable ? variables[valueFrom.variable] : value;
}

function change(object: object, { op, path }: JsonPatch, value: unknown): void {
  const keys = path.split('/').slice(1);
  const last = keys.pop() ?? '';
  const parent: unknown = keys.reduce((inner: object, key) => Reflect.get(inner, key), object);
  if (Array.isArray(parent)) {
    parent.splice(
      last === '-' ? parent.length : Number(last),
      op === 'add' ? 0 : 1,
      ...(op === 'remove' ? [] : [value]),
    );
  } else if (op === 'remove') Reflect.deleteProperty(parent as object, last);
  else Reflect.set(parent as object, last, value);
}

export async function applyPatches(
  template: Written,
  role: Role,
  patches: ClassPatch[],
  variables: Variables,
): Promise<void> {
  const selects = ({ kind, matchResources }: Selector): unknown =>
    kind === template.kind && (matchResources[role] ?? matchResources.machineDeploymentClass?.names.includes(role));
  for (const { enabledIf, definitions } of patches) {
    const changes = definitions.filter(({ selector }) => selects(selector)).flatMap(({ jsonPatches }) => jsonPatches);
    if (changes.length === 0 || (enabledIf && (await evaluate(enabledIf, variables)) !== true)) continue;
    for (const patch of changes) change(template, patch, await valueOf(patch, variables));
  }
}
