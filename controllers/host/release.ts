import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { ABANDON_ANNOTATION, isRequested, RELEASE_ANNOTATION } from '../../api/names.ts';
import { outdatedHostStateOf } from '../../domain/hosts/claims.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { poolToHoldFor } from './hold.ts';
import { knownInstallOf } from './outdated-state.ts';
import type { HostScope } from './scope.ts';
import type { Transition } from './transition.ts';

/** A host is freed only by its machine's deletion, or by a user's `release` or `abandon` annotation. */
export async function beginRelease(host: HostScope): Promise<Transition | undefined> {
  if (!(await isToBeReleased(host))) return undefined;
  const { scope, machine, object } = host;
  const isOutdated = Boolean(machine && outdatedHostStateOf(scope, object, machine));
  const heldFor = poolToHoldFor(host, isOutdated || host.provisioningState === 'provisioned');
  return { to: 'deprovisioning', changes: { ...(isOutdated && knownInstallOf(host)), heldFor } };
}

async function isToBeReleased(host: HostScope): Promise<boolean> {
  const { provisioningState, spec, machine, object, scope } = host;
  if (['deprovisioning', 'inspecting', 'erasing'].includes(provisioningState)) return false;
  if (provisioningState === '' && !spec.consumerRef) return false;
  if (machine) return machine.metadata.deletionTimestamp !== undefined;
  const { deletionTimestamp, namespace } = object.metadata;
  const isAbandoned = deletionTimestamp && isRequested(object, ABANDON_ANNOTATION);
  if (!isAbandoned && !host.isAskedTo(RELEASE_ANNOTATION)) return false;
  // The machine may be missing only from the cache. Its arrival there then wakes the host.
  const name = spec.consumerRef?.name;
  const stored = name ? await scope.runtime.store.client.get(HetznerBareMetalMachine, { namespace, name }) : undefined;
  if (!stored || scope.get(HetznerBareMetalMachine, stored.metadata.name)?.metadata.uid === stored.metadata.uid)
    return true;
  throw new Waiting('WaitingForMachine', `Waiting for the HetznerBareMetalMachine ${name}`);
}
