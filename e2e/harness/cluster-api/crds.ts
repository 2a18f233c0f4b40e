import type { Written } from '../kubernetes/kube.ts';

export function schemalessCrd(apiVersion: string, kind: string, extras: object = {}): Written {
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
      versions: [{ name: version, served: true, storage: true, subresources: { status: {} }, schema, ...extras }],
    },
  };
}

function columns(paths: Record<string, string>, type = 'string'): object {
  return { additionalPrinterColumns: Object.entries(paths).map(([name, jsonPath]) => ({ name, type, jsonPath })) };
}

/** Cluster API's kinds with no schema: enough for the stand-ins, and for kubectl to show and scale them. */
export const CORE_CRDS = Object.entries({
  Cluster: {},
  Machine: columns({
    'Node name': '.status.nodeRef.name',
    'Provider ID': '.spec.providerID',
    Version: '.spec.version',
  }),
  MachineDeployment: {
    ...columns(
      { Desired: '.spec.replicas', Ready: '.status.readyReplicas', 'Up-to-date': '.status.upToDateReplicas' },
      'integer',
    ),
    subresources: { status: {}, scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' } },
  },
}).map(([kind, extras]) => schemalessCrd('cluster.x-k8s.io/v1beta2', kind, extras));
