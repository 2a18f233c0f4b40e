import { type Condition, conditionOf } from '../../../operator/conditions.ts';
import type { KubeObject, Resource } from '../../../operator/objects.ts';
import type { Kube } from '../kubernetes/kube.ts';
import { timestamp } from '../timestamp.ts';
import { until } from '../until.ts';

const MARGIN_MS = 3000;

/**
 * Lets the deadline for a silent rescue system run out, by moving an object's conditions back in time. They are moved
 * to just before the deadline, since one that has already passed when the operator first reads it gets a grace period.
 */
export async function outlastSilence(
  kube: Kube,
  resource: Resource<KubeObject & { status?: { conditions?: Condition[] } }>,
  name: string,
  timeoutMs: number,
  isOver: (ready?: Condition) => unknown,
): Promise<void> {
  await until('the deadline for the silent rescue system', async () => {
    const object = await kube.get(resource, name);
    if (isOver(conditionOf(object, 'Ready'))) return true;
    const since = conditionOf(object, 'SSHReachable')?.lastTransitionTime;
    if (!since || Math.abs(Date.parse(since) + timeoutMs - Date.now()) <= 2 * MARGIN_MS) return false;
    const lastTransitionTime = timestamp(new Date(Date.now() - timeoutMs + MARGIN_MS));
    const conditions = object.status?.conditions?.map((condition) => ({ ...condition, lastTransitionTime }));
    const { resourceVersion } = object.metadata;
    await kube.patch(resource, name, { metadata: { resourceVersion }, status: { conditions } }, 'status');
    return false;
  });
}
