import type { Written } from '../kubernetes/kube.ts';

/** Cluster API's kinds with no schema: enough for the stand-in. */
export const CORE_CRDS: Written[] = ['Cluster', 'Machine'].map((kind) => {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.cluster.x-k8s.io` },
    spec: {
      group: 'cluster.x-k8s.io',
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1beta2', served: true, storage: true, subresources: { status: {} }, schema }],
    },
  };
});
