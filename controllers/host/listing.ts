import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { ABANDON_ANNOTATION } from '../../api/names.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Host } from './host.ts';
import { recordOf, stateOf } from './record.ts';

// The server as Robot lists it. Being listed in the cluster's account is what makes it ours to reboot.

/** Undefined only when a direct read confirms that the account has no such server. Keeps the addresses current. */
export async function readListing(host: Host, freshness?: Freshness): Promise<RobotServer | undefined> {
  const { servers, client } = await host.robot();
  const { serverID } = host.spec;
  const listed = await servers.get(host.pass, serverID, freshness);
  const server = listed ?? (await client.getServer(serverID));
  if (server && !listed) servers.put(server);
  const ipv6 = server?.server_ipv6_net ? `${server.server_ipv6_net}1` : undefined;
  if (server?.server_ip) await host.note({ ipv4: server.server_ip, ipv6 });
  return server;
}

export function notListed({ spec }: Host): string {
  return `The Robot account has no server ${spec.serverID}: correct the credentials, or create a host with the right serverID`;
}

/** Hetzner's cloud controller finds a node's server by this name. */
export async function rename(host: Host, nameFor: (current: string) => string): Promise<void> {
  const server = await readListing(host);
  if (!server || nameFor(server.server_name) === server.server_name) return;
  const { client, servers } = await host.robot();
  await host.intend();
  servers.put(await client.renameServer(server.server_number, nameFor(server.server_name)));
}

/** Of two hosts for one server, the one that got there first keeps it. */
export function assertOnlyHostOfServer({ pass, spec }: Host): void {
  const rank = (host: HetznerBareMetalHost): string => {
    const { rebootMethod, isClean } = recordOf(host);
    const hasBegun = !['preparing', 'inspecting'].includes(stateOf(host)) || rebootMethod || isClean === false;
    return `${hasBegun ? 0 : 1} ${host.metadata.creationTimestamp} ${keyOf(host.metadata)}`;
  };
  const isRival = (other: HetznerBareMetalHost): boolean =>
    other.spec.serverID === spec.serverID && other.metadata.uid !== pass.object.metadata.uid && stateOf(other) !== '';
  const holder = pass
    .list(HetznerBareMetalHost, isRival, 'everywhere')
    .find((other) => rank(other) < rank(pass.object));
  if (!holder) return;
  const cure = `delete this one, annotated with ${ABANDON_ANNOTATION} if it is claimed`;
  throw new Stalled('DuplicateServer', `Host ${keyOf(holder.metadata)} uses server ${spec.serverID} too: ${cure}`);
}
