import { Machine } from '../../api/cluster-api.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { SKIP_REMEDIATION_ANNOTATION } from '../../api/names.ts';
import { machineOf } from '../../domain/clusters/owners.ts';
import { hostStateOf, isUnderRepair } from '../../domain/hosts/state.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { setEntry } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';

/** Our value for the skip-remediation annotation. Any other value was set by a user, and is never removed. */
const FOR_REPAIR = 'host-in-service-mode';

/**
 * Keeps every MachineHealthCheck off the Machine while its host is repaired. Its node has then been silent for long, and
 * would be replaced at once, so it gets `graceMs` to report.
 */
export async function spareFromRemediation(
  scope: BaseScope,
  host: HetznerBareMetalHost,
  graceMs: number,
): Promise<void> {
  const machine = machineOf(scope);
  if (!machine) return;
  const value = machine.metadata.annotations?.[SKIP_REMEDIATION_ANNOTATION];
  const annotate = async (text?: string): Promise<void> => {
    await scope.runtime.store.update(Machine, machine, (draft) =>
      setEntry(draft, 'annotations', SKIP_REMEDIATION_ANNOTATION, text),
    );
  };
  if (isUnderRepair(host)) return annotate(value ?? FOR_REPAIR);
  if (value !== FOR_REPAIR) return;
  const isNodeAwaited = (conditionOf(machine, 'NodeReady')?.status ?? 'True') !== 'True';
  const leftMs = scope.clock.untilDeadline(hostStateOf(host).lastUpdated, graceMs);
  if (isNodeAwaited && leftMs > 0) scope.requeueAfter(leftMs);
  else await annotate();
}
