import { Stalled } from '../../../operator/outcomes.ts';
import { notListed } from '../listing.ts';
import { inNewRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { adoptName, listingForReboot } from '../server-name.ts';
import { inspectAfterRepair } from '../system-disks.ts';
import type { Transition } from '../transition.ts';
import { isToBeRebuilt } from './rebuilding-after-repair.ts';

/** Reads the hardware of a node's server from a rescue system. Nothing is written to a disk. */
export async function inspectingAfterRepair(host: HostScope): Promise<Transition> {
  host.waitForConsumer();
  const server = await listingForReboot(host, { notBefore: host.enteredAt });
  if (!server) throw new Stalled('ServerNotFound', notListed(host));
  await adoptName(host, server);
  await inNewRescue(host, (shell) => inspectAfterRepair(host, shell));
  return { to: isToBeRebuilt(host) ? 'rebuilding-after-repair' : 'booting-after-repair' };
}
