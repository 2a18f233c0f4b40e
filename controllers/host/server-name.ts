import { ACCEPT_SERVER_NAME_ANNOTATION, CLUSTER_NAME_LABEL } from '../../api/names.ts';
import { NODE_NAME_PREFIX, possibleNodeNames } from '../../domain/nodes/names.ts';
import { isRefusal } from '../../hetzner/errors.ts';
import type { Freshness } from '../../hetzner/inventory.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { refreshListing } from './listing.ts';
import type { HostScope } from './scope.ts';

// The server's name in Robot. Hetzner's cloud controller finds a node's server by it, and it is the one sign of a
// running node that another management cluster can read without a reboot.

function isGivenByUs({ state, spec, object, disks }: HostScope, name: string): boolean {
  if (state.serverName) return state.serverName.given.includes(name);
  // For an install whose name is not stored, as after a take-over or `keep-node`.
  const clusterName = object.metadata.labels?.[CLUSTER_NAME_LABEL];
  return disks !== 'clean' && possibleNodeNames(spec.consumerRef?.name, clusterName, spec.serverID).includes(name);
}

function assertServesNoOtherCluster(host: HostScope, { server_name: name }: RobotServer): void {
  // The annotation cannot confirm a constant host name: later nodes on this server get the same name, so an annotation
  // left in Git would accept those too.
  const isConstant = new RegExp(`^${NODE_NAME_PREFIX}.+-${host.spec.serverID}$`).test(name);
  const confirmedName = host.object.metadata.annotations?.[ACCEPT_SERVER_NAME_ANNOTATION]?.trim();
  const accepted = isConstant ? undefined : confirmedName;
  const isKnown = [accepted, host.state.serverName?.original].includes(name) || isGivenByUs(host, name);
  if (isKnown || !name.startsWith(NODE_NAME_PREFIX)) return;
  const cause = `Server ${host.spec.serverID} is called ${name} in Robot, like the running node of another cluster, so it is left alone`;
  const remedy = `If no cluster needs it, rename it in Robot${isConstant ? '' : `, or annotate the host with ${ACCEPT_SERVER_NAME_ANNOTATION}=${name}`}`;
  throw new Stalled('ServesAnotherCluster', `${cause}. ${remedy}`);
}

export async function rename(host: HostScope, name: string): Promise<void> {
  const server = await listingForReboot(host);
  if (!server) return;
  // If the server already has the node's name, that name is restored later without its prefix.
  const present = server.server_name === name ? name.slice(NODE_NAME_PREFIX.length) : server.server_name;
  const { original = present, given = [] } = host.state.serverName ?? {};
  host.stageState({ serverName: { original, given: [...new Set([...given, name])] } });
  await sendName(host, server, name);
}

/**
 * For a name that we gave but that the host state lacks. The original is lost, so releasing the host only drops the
 * prefix.
 */
export async function adoptName(host: HostScope, { server_name: name }: RobotServer): Promise<void> {
  if (host.state.serverName || !isGivenByUs(host, name)) return;
  await host.updateState({ serverName: { original: name.slice(NODE_NAME_PREFIX.length), given: [name] } });
}

/** A name that somebody has given it since is left as it is. */
export async function restoreName(host: HostScope, server: RobotServer | undefined): Promise<void> {
  const { original = '' } = host.state.serverName ?? {};
  if (server && isGivenByUs(host, server.server_name)) {
    await sendName(host, server, original).catch((error: unknown) => {
      // Robot lists names that it may not take, such as the empty one.
      if (!isRefusal(error, 'INVALID_INPUT')) throw error;
      return sendName(host, server, server.server_name.slice(NODE_NAME_PREFIX.length));
    });
  }
  await host.updateState({ serverName: undefined });
}

async function sendName(host: HostScope, server: RobotServer, name: string): Promise<void> {
  if (server.server_name === name) return;
  const { client, servers } = await host.robot();
  await host.beforeOutsideWrite();
  servers.put(await client.renameServer(server.server_number, name));
}

/** Robot's listing, for a step that goes on to reboot the server. Throws if its name is that of another cluster's node. */
export async function listingForReboot(host: HostScope, freshness?: Freshness): Promise<RobotServer | undefined> {
  const server = await refreshListing(host, freshness);
  if (server) assertServesNoOtherCluster(host, server);
  return server;
}
