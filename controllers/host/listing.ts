import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { ipv6AddressesOf } from '../shared/host-addresses.ts';
import type { Host } from './host.ts';
import { findServer } from './robot-account.ts';
import { assertServesNoOtherCluster, giveName } from './server-name.ts';

// The server as Robot lists it. Being listed in the cluster's account is what makes it ours to reboot.

/** Undefined only when Robot confirms that the account has no such server. Keeps the addresses current. */
export async function peekAtListing(host: Host, freshness?: Freshness): Promise<RobotServer | undefined> {
  const server = await findServer(host, await host.robot(), freshness);
  if (server?.server_ip) {
    const addresses = { ipv4: server.server_ip, ipv6Subnet: server.server_ipv6_net ?? undefined };
    await host.note({ ...addresses, ipv6: ipv6AddressesOf({ ...host.record, ...addresses, ipv6: undefined })[0] });
  }
  return server;
}

/** The same, for those that go on to reboot the server: it must show no sign of serving another cluster. */
export async function readListing(host: Host, freshness?: Freshness): Promise<RobotServer | undefined> {
  const server = await peekAtListing(host, freshness);
  if (server) assertServesNoOtherCluster(host, server);
  return server;
}

export function notListed({ spec }: Host): string {
  return `The Robot account has no server ${spec.serverID}: correct the credentials, or create a host with the right serverID`;
}

export async function rename(host: Host, name: string): Promise<void> {
  const server = await readListing(host);
  if (server) await giveName(host, server, name);
}
