import { DELETE_FOR_MOVE_ANNOTATION } from '../../api/names.ts';
import { mergePatch } from '../../operator/merge-patch.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { Kube } from './kubernetes/kube.ts';
import { until } from './until.ts';

// What backup tools and people in a hurry do to objects, behind the operator's back.

/** Removes an object with no clean-up. */
export async function lose(kube: Kube, resource: Resource, name: string): Promise<void> {
  const { uid } = (await kube.get(resource, name)).metadata;
  // What the operator needs, it may create again at once.
  await until(`${resource.kind} ${name} to go`, async () => {
    if ((await kube.find(resource, name))?.metadata.uid !== uid) return true;
    await kube.patch(resource, name, { metadata: { uid, annotations: { [DELETE_FOR_MOVE_ANNOTATION]: '' } } });
    await kube.client.delete(resource, { namespace: kube.namespace, name, uid });
    await kube.patch(resource, name, { metadata: { uid, finalizers: null } });
    return false;
  });
}

function backedUpPart({ metadata, ...object }: KubeObject & { spec?: object }): object {
  const { labels, annotations, finalizers, ownerReferences } = metadata;
  return { metadata: { labels, annotations, finalizers, ownerReferences }, spec: object.spec };
}

/** Writes a backup's spec and metadata over the object, or creates it with those. */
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
