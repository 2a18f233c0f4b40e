import type { Manifest } from '../parts.ts';

// The words in which a class says where its variables go.

/** Stands where a patch puts the real value. */
export const PATCHED = 'patched';
export const REMOVED = { op: 'remove' };
export const OF_CLUSTER = { infrastructureCluster: true };
export const OF_CONTROL_PLANE = { controlPlane: true };
export const ofWorkers = (...names: string[]): object => ({ machineDeploymentClass: { names } });

export const from = (name: string): object => ({ valueFrom: { variable: name } });
export const rendered = (text: string): object => ({ valueFrom: { template: text } });
/** For `enabledIf`. An empty list or object counts as not set, so a pool can opt out of what its cluster sets. */
export const isSet = (name: string): string => `{{ if .${name} }}true{{ end }}`;
/** Cluster API then changes nothing, and shows the message in the Cluster's condition TopologyReconciled. */
export const failIf = (test: string, message: string): string => `{{ if ${test} }}{{ fail "${message}" }}{{ end }}`;

/** `changes` maps a path under the template's spec to where its value comes from. */
export function patching(
  { apiVersion, kind }: Manifest,
  matchResources: object,
  changes: Record<string, object>,
): object {
  const jsonPatches = Object.entries(changes).map(([path, source]) => ({
    op: 'add',
    path: `/spec/template/spec/${path}`,
    ...source,
  }));
  return { selector: { apiVersion, kind, matchResources }, jsonPatches };
}
