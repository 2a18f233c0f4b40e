import { parseAllDocuments } from 'yaml';
import classText from '../../config/templates/clusterclass-hetzner.yaml';
import type { Written } from './manifests.ts';

// The ClusterClass of this release.

interface Schema {
  default?: unknown;
  properties?: object;
}

interface ClassSpec {
  variables?: { name: string; schema: { openAPIV3Schema: Schema } }[];
}

let objects: Written[] | undefined;

/** The class comes last, after its templates. */
export function classObjects(): Written[] {
  objects ??= parseAllDocuments(classText, { version: '1.1' }).map((document): Written => document.toJS());
  return objects;
}

/** Each variable's schema. Cluster API fills in the defaults, and it too refuses an unknown field. */
export function variableSchemas(): Record<string, object> {
  const { variables = [] }: ClassSpec = classObjects().at(-1)?.spec ?? {};
  return Object.fromEntries(
    variables.map(({ name, schema: { openAPIV3Schema: schema } }) => [
      name,
      { ...schema, default: undefined, ...(schema.properties && { additionalProperties: false }) },
    ]),
  );
}
