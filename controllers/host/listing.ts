import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { ABANDON_ANNOTATION } from '../../api/names.ts';
import { ipv6AddressesOf } from '../../domain/hosts/public-addresses.ts';
import { ALL_ENTRIES, type Freshness } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { showListing } from './robot-status.ts';
import type { HostScope } from './scope.ts';

// The server as Robot lists it. Being listed in the cluster's account is what makes it ours to reboot.

/** Undefined only when Robot confirms that the account has no such server. Keeps the addresses current. */
export async function refreshListing(host: HostScope, freshness?: Freshness): Promise<RobotServer | undefined> {
  const server = await findServer(host, await host.robot(), freshness);
  showListing(host, server);
  if (server?.server_ip) {
    const addresses = { ipv4: server.server_ip, ipv6Subnet: server.server_ipv6_net ?? undefined };
    await host.updateRecord({
      ...addresses,
      ipv6: ipv6AddressesOf({ ...host.record, ...addresses, ipv6: undefined })[0],
    });
  }
  return server;
}

export function notListed({ spec }: HostScope): string {
  return `The Robot account has no server ${spec.serverID}: correct the credentials, or create a host with the right serverID`;
}

// In another account every server looks cancelled, and Robot does not say which account a login is for. But a
// webservice user never changes its account, so "not found" is true under the user that has seen the server.

/** Undefined only when a direct read confirms it, under a login that there is no cause to doubt. */
export async function findServer(
  host: HostScope,
  account: RobotAccount,
  freshness?: Freshness,
): Promise<RobotServer | undefined> {
  const { servers, client, loginDigest } = account;
  const listed = await servers.get(host.scope, host.spec.serverID, freshness);
  const server = listed ?? (await client.getServer(host.spec.serverID));
  if (server && !listed) servers.put(server);
  if (server) await host.updateRecord({ robotLoginDigest: loginDigest });
  else if (await isLoginInDoubt(host, account)) throw wrongAccount(host);
  return server;
}

async function isLoginInDoubt(
  { record, scope, state }: HostScope,
  { servers, loginDigest }: RobotAccount,
): Promise<boolean> {
  if (record.robotLoginDigest === loginDigest) return false;
  const isLoginNew = record.robotLoginDigest !== undefined;
  // Calling it gone would free a host with a node's credentials on it. A provisioned host only reports what it finds.
  if (record.isClean === false) return isLoginNew || state !== 'provisioned';
  const ours = new Set(scope.list(HetznerBareMetalHost, EVERYTHING).map(({ spec }) => spec.serverID));
  const listed = await servers.read(scope, ALL_ENTRIES);
  if (listed.some(({ server_number }) => ours.has(server_number))) return false;
  return isLoginNew || listed.length > 0 || ours.size > 1;
}

function wrongAccount({ spec, cluster }: HostScope): Stalled {
  const cause = `Robot does not list server ${spec.serverID} under the login in Secret ${cluster.spec.hetznerSecretRef.name}, which may be another account's`;
  const remedy = `Correct the Secret; or, if the server is gone or spec.serverID is wrong, annotate the HetznerBareMetalMachine with ${ABANDON_ANNOTATION}=true and delete the Machine, then delete the host`;
  return new Stalled('WrongRobotAccount', `${cause}. ${remedy}`);
}
