import { joinVSwitch } from '../../../domain/addresses/allocation.ts';
import { examineDisks } from '../../../hetzner/disks.ts';
import { hostKeysOfJoinedInstall, yieldToAnotherNode } from '../disk-owner.ts';
import { inspect } from '../hardware.ts';
import { inNewRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { listingForReboot } from '../server-name.ts';
import type { Transition } from '../transition.ts';

/** Boots the rescue system, reads the hardware, and waits until the hints pick disks from it. */
export async function registering(host: HostScope): Promise<Transition> {
  host.waitForConsumer();
  await listingForReboot(host);
  // Robot takes one change to a vSwitch at a time, so a host that found it busy asks again while its server boots.
  await joinVSwitch(host.scope, host.cluster, await host.robot());
  const hostKeys = await inNewRescue(host, async (shell) => {
    await inspect(host, shell);
    // This comes first: if the disks hold another cluster's node, that node is down until it is booted again.
    const examination = await examineDisks(shell);
    await yieldToAnotherNode(host, shell, examination);
    return hostKeysOfJoinedInstall(host, examination);
  });
  if (hostKeys) return { to: 'ensure-provisioned', changes: { hostKeys } };
  const message = `The hardware has been read; the install is to use ${host.rootDisks().join(', ')}`;
  return { to: 'pre-provisioning', event: { reason: 'GetHardwareDetails', message } };
}
