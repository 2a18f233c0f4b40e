import { joinVSwitch } from '../../../domain/addresses/allocation.ts';
import { examineDisks } from '../../../hetzner/disks.ts';
import { hostKeysOfJoinedInstall, yieldToAnotherNode } from '../disk-owner.ts';
import { inspect } from '../hardware.ts';
import { inNewRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { listingForReboot } from '../server-name.ts';

/** Boots the rescue system, reads the hardware, and waits until the hints pick disks from it. */
export async function registering(host: HostScope): Promise<void> {
  host.waitForConsumer();
  await listingForReboot(host);
  // Hosts that found the vSwitch busy ask together as soon as it is idle, while their servers boot.
  await joinVSwitch(host.scope, host.cluster, await host.robot());
  const hostKeys = await inNewRescue(host, async (shell) => {
    await inspect(host, shell);
    // Before anything that may wait or run a program, since a node that serves somebody is down meanwhile.
    const examination = await examineDisks(shell);
    await yieldToAnotherNode(host, shell, examination);
    return hostKeysOfJoinedInstall(host, examination);
  });
  if (hostKeys) return host.enter('ensure-provisioned', { hostKeys });
  const disks = host.rootDisks();
  await host.enter('pre-provisioning');
  host.scope.event('GetHardwareDetails', `The hardware has been read; the install is to use ${disks.join(', ')}`);
}
