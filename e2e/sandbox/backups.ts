import { DELETE_FOR_MOVE_ANNOTATION } from '../../api/names.ts';
import { hasCode } from '../../operator/client.ts';
import { mergePatch } from '../../operator/merge-patch.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { Kube } from './kubernetes/kube.ts';
import { until } from './until.ts';

// What backup tools and people in a hurry do to objects, behind the operator's back.

/** Removes an object with no clean-up. */
export async function lose(kube: Kube, resource: Resource, name: string): Promise<void> {
  await kube.annotate(resource, name, DELETE_FOR_MOVE_ANNOTATION);
  await kube.delete(resource, name);
  await kube.patch(resource, name, { metadata: { finalizers: null } }).catch((error: unknown) => {
    if (!hasCode(error, 404)) throw error;
  });
  await kube.untilGone(resource, name);
}

function backedUpPart({ metadata, ...object }: KubeObject & { spec?: object }): object {
  const { labels, annotations, finalizers } = metadata;
  return { metadata: { labels, annotations, finalizers }, spec: object.spec };
}

/** Writes a backup's spec, labels, annotations and finalizers over the object, or creates it with those. */
export async function restore(kube: Kube, resource: Resource, backup: KubeObject): Promise<void> {
  const { name, namespace } = backup.metadata;
  await until(`the restore of ${resource.kind} ${name}`, async () => {
    const current = await kube.find(resource, name);
    const wanted = backedUpPart(backup) as KubeObject;
    if (!current) return kube.client.create(resource, { ...wanted, metadata: { ...wanted.metadata, name, namespace } });
    const patch = mergePatch(backedUpPart(current), wanted) ?? {};
    const { resourceVersion } = current.metadata;
    return kube.patch(resource, name, { ...patch, metadata: { ...(patch.metadata as object), resourceVersion } });
  });
}
