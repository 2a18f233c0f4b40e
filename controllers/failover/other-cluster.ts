import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { diskStateOf } from '../../domain/hosts/lifecycle.ts';
import { listedServerOf } from '../../domain/hosts/listing.ts';
import { hostStateOf, provisioningStateOf } from '../../domain/hosts/state.ts';
import { NODE_NAME_PREFIX } from '../../domain/nodes/names.ts';
import type { Watcher } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { FailoverIP } from '../../hetzner/robot/schemas.ts';

/**
 * The server that has the address, if Robot shows a node's name on it that its host here did not give it. Another
 * management cluster runs it then, however free or freshly claimed the host looks.
 */
export async function serverOfOtherCluster(
  watcher: Watcher,
  robot: RobotAccount,
  { routedTo, owner }: FailoverIP,
  hosts: HetznerBareMetalHost[],
): Promise<number | undefined> {
  const host = hosts.find(
    (each) => (each.spec.serverID === owner.number ? owner.ip : hostStateOf(each).ipv4) === routedTo,
  );
  if (!routedTo || !host) return undefined;
  const state = hostStateOf(host);
  if (diskStateOf(state) !== 'clean' || state.serverName || provisioningStateOf(host) === 'provisioned')
    return undefined;
  const server = await listedServerOf(watcher, robot, host);
  return server?.server_name.startsWith(NODE_NAME_PREFIX) ? server.server_number : undefined;
}
