import { inspect } from '../hardware.ts';
import type { Host } from '../host.ts';
import { readListing } from '../listing.ts';
import { orderOf, rootDisksOf } from '../order.ts';
import { inNewRescue } from '../rescue.ts';

/** Boots the rescue system, reads the hardware, and waits until the hints pick disks from it. */
export async function registering(host: Host): Promise<void> {
  orderOf(host);
  await readListing(host);
  await inNewRescue(host, (shell) => inspect(host, shell));
  const disks = rootDisksOf(host);
  await host.enter('pre-provisioning');
  host.pass.event('GetHardwareDetails', `The hardware has been read; the install is to use ${disks.join(', ')}`);
}
