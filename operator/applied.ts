import type { KubeObject, ManagedFields } from './objects.ts';

// Which annotations come from a manifest that is applied, and so would come back if they were removed.

const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

/** All of `managedFields` that is worth keeping in memory: the annotations of appliers, and of the object's creator. */
export function annotationOwners(managedFields: ManagedFields[] = []): ManagedFields[] {
  return managedFields.flatMap((entry): ManagedFields[] => {
    const annotations = entry.fieldsV1?.['f:metadata']?.['f:annotations'];
    if (!annotations || !(isApplier(entry) || isCreator(entry))) return [];
    const spec = isCreator(entry) && { 'f:spec': { '.': {} } };
    return [{ operation: entry.operation, fieldsV1: { 'f:metadata': { 'f:annotations': annotations }, ...spec } }];
  });
}

export function isAppliedAnnotation(object: KubeObject, key: string): boolean {
  const { annotations = {} } = object.metadata;
  if (annotations[key] === undefined) return false;
  return ownersOf(object, key).some(isApplier) || lastAppliedValue(annotations, key) === annotations[key];
}

/** A restore creates the object anew, and may forget who had applied its annotations. */
export function cameWithObject(object: KubeObject, key: string): boolean {
  return ownersOf(object, key).some(isCreator);
}

/** The annotation has had its value since this time at the latest. It takes an object that no cache has trimmed. */
export function writtenAt(object: KubeObject, key: string): string | undefined {
  return ownersOf(object, key)
    .flatMap(({ time }) => time ?? [])
    .sort()[0];
}

function ownersOf({ metadata: { managedFields = [] } }: KubeObject, key: string): ManagedFields[] {
  return managedFields.filter(({ fieldsV1 }) => fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${key}`]);
}

function isApplier({ operation }: ManagedFields): boolean {
  return operation === 'Apply';
}

function isCreator({ fieldsV1 }: ManagedFields): boolean {
  return fieldsV1?.['f:spec']?.['.'] !== undefined;
}

function lastAppliedValue(annotations: Record<string, string>, key: string): string | undefined {
  try {
    return JSON.parse(annotations[LAST_APPLIED_ANNOTATION] ?? '{}').metadata?.annotations?.[key];
  } catch {
    // Someone has mangled it, and kubectl apply cannot use it either.
    return undefined;
  }
}
