import { type Column, GROUP, type OwnKind, VERSION } from './kind.ts';
import { MOVE_LABEL } from './names.ts';

const AGE: Column = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

export function crdOf({ kind, plural, shortName, description, spec, status, columns, movesAlone }: OwnKind): object {
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${plural}.${GROUP}`,
      // The key is Cluster API's contract; the value is our API version.
      labels: { 'cluster.x-k8s.io/v1beta2': VERSION, [MOVE_LABEL]: movesAlone ? '' : undefined },
    },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames: [shortName],
        // `kubectl delete cluster-api --all` should spare the inventory.
        categories: movesAlone && !kind.endsWith('Template') ? undefined : ['cluster-api'],
      },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: status && { status: {} },
          additionalPrinterColumns: [...(columns ?? []), AGE].map(({ isWide, type = 'string', ...column }) => ({
            ...column,
            type,
            priority: isWide ? 1 : undefined,
          })),
          schema: {
            openAPIV3Schema: {
              type: 'object',
              description,
              required: ['spec'],
              properties: {
                apiVersion: { type: 'string' },
                kind: { type: 'string' },
                metadata: { type: 'object' },
                spec,
                status,
              },
            },
          },
        },
      ],
    },
  };
  // Drops undefined values and TypeBox's hidden properties.
  return JSON.parse(JSON.stringify(crd));
}
