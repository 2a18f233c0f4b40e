import { joinVSwitch } from '../../vswitch/host.ts';
import { assertOnlyHostOfServer } from '../exclusive-use.ts';
import { setAside } from '../faults.ts';
import type { Host } from '../host.ts';
import { notListed, readListing } from '../listing.ts';
import { bootstrapDataOf, orderOf } from '../order.ts';
import { osKey, rescueKey } from '../shells.ts';

/** All that must be in place before the first reboot: Robot's record afresh, the Secrets, and an address. */
export async function preparing(host: Host): Promise<void> {
  orderOf(host);
  assertOnlyHostOfServer(host);
  const server = await readListing(host, { notBefore: host.enteredAt });
  if (!server) return setAside(host, 'ServerNotFound', notListed(host));
  if (!server.server_ip) return setAside(host, 'ServerHasNoIPv4', 'The server has no IPv4 address: order one in Robot');
  await rescueKey(host);
  await osKey(host);
  await bootstrapDataOf(host);
  await joinVSwitch(host.pass, host.cluster, await host.robot());
  await host.enter('registering');
}
