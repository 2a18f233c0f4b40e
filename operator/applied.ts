import type { KubeObject, ManagedFields } from './objects.ts';

// Which annotations come from a manifest that is applied, and so would come back if they were removed.

const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

/** All of `managedFields` that is worth keeping in memory. */
export function appliedAnnotationFields(managedFields: ManagedFields[] = []): ManagedFields[] {
  return managedFields.flatMap(({ operation, fieldsV1 }) => {
    const annotations = operation === 'Apply' && fieldsV1?.['f:metadata']?.['f:annotations'];
    return annotations ? { operation, fieldsV1: { 'f:metadata': { 'f:annotations': annotations } } } : [];
  });
}

export function isAppliedAnnotation(
  { metadata: { annotations = {}, managedFields } }: KubeObject,
  key: string,
): boolean {
  const isOwned = ({ fieldsV1 }: ManagedFields): boolean =>
    fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${key}`] !== undefined;
  if (annotations[key] === undefined) return false;
  return (
    appliedAnnotationFields(managedFields).some(isOwned) || lastAppliedValue(annotations, key) === annotations[key]
  );
}

function lastAppliedValue(annotations: Record<string, string>, key: string): string | undefined {
  try {
    return JSON.parse(annotations[LAST_APPLIED_ANNOTATION] ?? '{}').metadata?.annotations?.[key];
  } catch {
    // Someone has mangled it, and kubectl apply cannot use it either.
    return undefined;
  }
}
