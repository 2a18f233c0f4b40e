import type { Owners } from '../../domain/clusters/owners.ts';
import { hasBooted } from '../../domain/nodes/cloud-servers.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { type Context, powerOn } from './context.ts';
import { installerOf, installImage } from './image-install.ts';
import { watchClosely } from './polling.ts';
import { setBootState } from './status.ts';

/** Returns once the server runs its operating system. */
export async function waitForBoot(context: Context, owners: Owners, server: Server): Promise<void> {
  const { scope } = context;
  const { status } = scope;
  const isNew = !hasBooted(status, owners.machine);
  if (isNew) await installImage(context, owners, server);
  if (isNew && server.status !== 'running') await waitForFirstBoot(context, server);

  setBootState(scope, 'OperatingSystemRunning');
  status.ready = true;
  status.initialization = { provisioned: true };
  if (server.status === 'running') return;
  // Someone may have had a reason to switch it off.
  if (server.status === 'off') {
    throw new Stalled(
      'ServerOff',
      `Server ${server.id} is off: power it on, or delete the Machine to have it replaced`,
    );
  }
  await watchClosely(context, server);
  throw new Waiting('ServerNotRunning', `Server ${server.id} is ${server.status}`);
}

async function waitForFirstBoot(context: Context, server: Server): Promise<never> {
  const { scope, settings } = context;
  setBootState(scope, 'BootingToRealOS');
  await watchClosely(context, server);
  // A server that got its image from rescue is older than this boot.
  const startedAt = (installerOf(scope.object) && scope.status.bootStateSince) || server.created;
  const leftMs = scope.clock.untilDeadline(startedAt, settings.rebootTimeoutMs);
  if (server.status === 'off' && !server.locked) {
    await powerOn(context, server);
  } else if (leftMs <= 0) {
    const remedy = 'delete the Machine to have it replaced';
    throw new Stalled('ServerBootTimedOut', `Server ${server.id} has not started within --reboot-timeout: ${remedy}`);
  }
  throw new Waiting('ServerStarting', `Waiting for server ${server.id} to start`, Math.max(leftMs, 1000));
}
