import { joinVSwitch } from '../../../domain/addresses/allocation.ts';
import { rescueKey } from '../../../domain/install/rescue-session.ts';
import { assertOnlyHostOfServer } from '../exclusive-use.ts';
import { quarantine } from '../faults.ts';
import { notListed } from '../listing.ts';
import type { HostScope } from '../scope.ts';
import { listingForReboot } from '../server-name.ts';
import { osKey } from '../shells.ts';
import type { Transition } from '../transition.ts';

/** All that must be in place before the first reboot: a fresh listing from Robot, the Secrets, and an address. */
export async function preparing(host: HostScope): Promise<Transition> {
  host.waitForConsumer();
  assertOnlyHostOfServer(host);
  const server = await listingForReboot(host, { notBefore: host.enteredAt });
  if (!server) return quarantine(host, 'ServerNotFound', notListed(host));
  if (!server.server_ip)
    return quarantine(host, 'ServerHasNoIPv4', 'The server has no IPv4 address: order one in Robot');
  await rescueKey(host);
  await osKey(host);
  await host.bootstrapData();
  await joinVSwitch(host.scope, host.cluster, await host.robot());
  return { to: 'registering' };
}
