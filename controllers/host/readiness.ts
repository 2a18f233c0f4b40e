import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { applyVerdicts, conditionOf } from '../../operator/conditions.ts';
import type { Store } from '../../operator/store.ts';

/** Call before the write that ends a host's rest. The status is a write of its own, and would otherwise lag behind. */
export async function withdrawReady(
  store: Store,
  host: HetznerBareMetalHost,
  reason: string,
  message: string,
): Promise<HetznerBareMetalHost> {
  if (conditionOf(host, 'Ready')?.status !== 'True') return host;
  const verdicts = new Map([['Ready', { isTrue: false, reason, message }]]);
  const withdraw = (draft: HetznerBareMetalHost): void => {
    const conditions = applyVerdicts(draft.status?.conditions ?? [], verdicts, draft.metadata.generation);
    draft.status = { ...draft.status, conditions };
  };
  return store.update(HetznerBareMetalHost, host, withdraw, 'status');
}
