import { type Resource, setEntry } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Clock } from '../../time/clock.ts';
import type { InfrastructureMachine } from './target.ts';

/** On a machine: a copy of `status.lastRemediatedAt`, since `clusterctl move` drops the status. */
const LAST_RECOVERY_ANNOTATION = 'capi.syself.com/last-remediated-at';

export function lastRecoveryOf({ metadata, status }: InfrastructureMachine, clock: Clock): number | undefined {
  return clock.timeOf(metadata.annotations?.[LAST_RECOVERY_ANNOTATION] ?? status?.lastRemediatedAt) || undefined;
}

export async function startCooldown<M extends InfrastructureMachine>(
  { clock, runtime: { store } }: BaseScope,
  resource: Resource<M>,
  machine: M,
): Promise<void> {
  const now = clock.stamp();
  const noted = await store.update(resource, machine, (draft) =>
    setEntry(draft, 'annotations', LAST_RECOVERY_ANNOTATION, now),
  );
  await store.update(resource, noted, (draft) => (draft.status = { ...draft.status, lastRemediatedAt: now }), 'status');
}
