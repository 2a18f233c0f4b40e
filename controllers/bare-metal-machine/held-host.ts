import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { hostNameOf, namesMachine } from '../../domain/hosts/claims.ts';
import { faultOf } from '../../domain/hosts/faults.ts';
import { isInstallState } from '../../domain/hosts/lifecycle.ts';
import { hostStateOf, isUnderRepair, provisioningStateOf } from '../../domain/hosts/state.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { keyOf } from '../../operator/objects.ts';
import type { Scope } from '../../operator/scope.ts';

/**
 * The part of a host that wakes its machine. An install writes the host many times, and meanwhile the machine only
 * repeats the host's Ready condition and acts on its errors.
 */
function partThatWakes(host: HetznerBareMetalHost | undefined): unknown {
  const state = host ? provisioningStateOf(host) : '';
  const isInstalling = host && (isInstallState(state) || (state === '' && hostStateOf(host).installImage));
  if (!isInstalling) return host?.metadata.resourceVersion;
  const { consumerRef, maintenanceMode } = host.spec;
  const { status, reason, message } = conditionOf(host, 'Ready') ?? {};
  const isStalled = conditionOf(host, 'Stalled') !== undefined;
  return [
    consumerRef,
    maintenanceMode,
    isUnderRepair(host),
    faultOf(host)?.message,
    status,
    reason,
    message,
    isStalled,
  ];
}

/** Like `hostOf`, but the machine is woken less often. */
export function heldHost(scope: Scope<HetznerBareMetalMachine>): HetznerBareMetalHost | undefined {
  const name = hostNameOf(scope.object);
  if (!name) return undefined;
  scope.select(HetznerBareMetalHost, name, partThatWakes);
  const host = scope.runtime.store.cache(HetznerBareMetalHost).get(keyOf({ ...scope.object.metadata, name }));
  return host && namesMachine(host, scope.object) ? host : undefined;
}
