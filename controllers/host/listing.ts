import { ipv6AddressesOf } from '../../domain/hosts/public-addresses.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { findServer } from './robot-account.ts';
import { showListing } from './robot-status.ts';
import type { HostScope } from './scope.ts';

// The server as Robot lists it. Being listed in the cluster's account is what makes it ours to reboot.

/** Undefined only when Robot confirms that the account has no such server. Keeps the addresses current. */
export async function refreshListing(host: HostScope, freshness?: Freshness): Promise<RobotServer | undefined> {
  const server = await findServer(host, await host.robot(), freshness);
  showListing(host, server);
  if (server?.server_ip) {
    const addresses = { ipv4: server.server_ip, ipv6Subnet: server.server_ipv6_net ?? undefined };
    host.stageState({
      ...addresses,
      ipv6: ipv6AddressesOf({ ...host.state, ...addresses, ipv6: undefined })[0],
    });
  }
  return server;
}

export function notListed({ spec }: HostScope): string {
  return `The Robot account has no server ${spec.serverID}: correct the credentials, or create a host with the right serverID`;
}
