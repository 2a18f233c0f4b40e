import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import {
  ABANDON_ANNOTATION,
  finalizersOf,
  isRequested,
  PERMANENT_ERROR_ANNOTATION,
  RELEASE_ANNOTATION,
} from '../../api/names.ts';
import { keptAddressOf } from '../../domain/addresses/pool-reader.ts';
import type { Controller } from '../../operator/controller.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

export const ipAddressController: Controller<HetznerIPAddress> = {
  name: 'hetzneripaddress',
  resource: HetznerIPAddress,
  reads: [HetznerBareMetalHost],
  finalizers: finalizersOf(HetznerIPAddress),
  reconcile,
  finalize,
};

function useByHost(scope: Scope<HetznerIPAddress>): 'missing' | 'uses it' | 'keeps it' | 'does not use it' {
  const { vSwitchID, address, hostName } = scope.object.spec;
  return scope.select(HetznerBareMetalHost, hostName, (host) => {
    if (!host) return 'missing';
    const place = host.spec.status?.vSwitch;
    if (place?.id !== vSwitchID || place.ip !== address) return 'does not use it';
    return keptAddressOf(host) ? 'keeps it' : 'uses it';
  });
}

/**
 * Reports whether the host uses the address, but never frees it: `clusterctl move` may not have copied a missing host
 * yet, and its server still has the address.
 */
async function reconcile(scope: Scope<HetznerIPAddress>): Promise<void> {
  await scope.addFinalizer();
  const { hostName } = scope.object.spec;
  const use = useByHost(scope);
  if (use === 'missing') {
    const remedy = 'if no server has the address any more, delete this HetznerIPAddress';
    throw new Waiting('HostNotFound', `HetznerBareMetalHost ${hostName} does not exist: ${remedy}`);
  }
  if (use === 'does not use it') throw new Waiting('WaitingForHost', `Host ${hostName} has not taken up the address`);
  if (use === 'keeps it')
    scope.setCondition('Ready', { isTrue: true, reason: 'KeptForUncleanHost', message: whyKept(hostName) });
}

function whyKept(hostName: string): string {
  return `Host ${hostName} was not cleaned up, and may still use the address: wipe its system, then clear the error by removing the annotation ${PERMANENT_ERROR_ANNOTATION} from the host; or delete the host`;
}

async function finalize(scope: Scope<HetznerIPAddress>): Promise<void> {
  if (isRequested(scope.object, ABANDON_ANNOTATION)) return;
  const [use, { hostName }] = [useByHost(scope), scope.object.spec];
  if (use === 'keeps it') throw new Waiting('AddressInUse', whyKept(hostName));
  if (use === 'uses it') {
    const remedy = `delete the host's Machine or, if the host is held for a pool, annotate it with ${RELEASE_ANNOTATION}=true`;
    throw new Waiting('AddressInUse', `Host ${hostName} keeps the address until the host is released: ${remedy}`);
  }
}
