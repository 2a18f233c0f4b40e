import type { Written } from '../kubernetes/kube.ts';

export function schemalessCrd(apiVersion: string, kind: string): Written {
  const [group, version] = apiVersion.split('/');
  const plural = `${kind.toLowerCase().replace(/s$/, 'se')}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, subresources: { status: {} }, schema }],
    },
  };
}

/** Cluster API's kinds with no schema: enough for the stand-in. */
export const CORE_CRDS = ['Cluster', 'Machine', 'MachineDeployment'].map((kind) =>
  schemalessCrd('cluster.x-k8s.io/v1beta2', kind),
);
