import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { Watcher } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';

export type RobotStatus = NonNullable<NonNullable<HetznerBareMetalHost['status']>['robot']>;

/** Timestamps have whole seconds. */
const TIMESTAMP_STEP_MS = 1000;

/**
 * Looks the server up in the account's shared listing. A listing that is older than the host may be older than its
 * server too, so it is read again if it lacks the server.
 */
export async function listedServerOf(
  watcher: Watcher,
  account: RobotAccount,
  { metadata, spec }: HetznerBareMetalHost,
): Promise<RobotServer | undefined> {
  const { clock } = account.session;
  const notBefore = Math.min(clock.timeOf(metadata.creationTimestamp) + TIMESTAMP_STEP_MS, clock.now());
  return (
    (await account.servers.get(watcher, spec.serverID)) ??
    (await account.servers.get(watcher, spec.serverID, { notBefore })) ??
    account.confirmAbsence(spec.serverID)
  );
}

/** `fsn1`, for the data centre FSN1-DC7. */
export function locationOf({ dc }: RobotServer): string {
  return dc.toLowerCase().replace(/-.*/s, '');
}

export function robotStatusOf(server: RobotServer | undefined): RobotStatus {
  if (!server) return { listed: false };
  const { product, dc, cancelled, paid_until: paidUntil } = server;
  return { listed: true, product, location: locationOf(server), datacenter: dc.toLowerCase(), cancelled, paidUntil };
}
