import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HostState } from '../../api/host-state.ts';
import { ABANDON_ANNOTATION } from '../../api/names.ts';
import { diskStateOf, type ProvisioningState, type StateChanges } from '../../domain/hosts/lifecycle.ts';
import { ALL_ENTRIES, type Freshness } from '../../hetzner/inventory.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

// A login for the wrong account makes every server look gone, and Robot does not say which account a login is for. But
// a webservice user never changes its account, so "not found" is believed under the user that has seen the server.

/** The part of a HostScope that the lookup needs. */
interface RobotHost {
  readonly scope: Scope<HetznerBareMetalHost>;
  readonly spec: HetznerBareMetalHost['spec'];
  readonly cluster: HetznerCluster;
  readonly state: HostState;
  readonly provisioningState: ProvisioningState;
  stageState(changes: StateChanges): void;
}

/** Undefined only if a direct read confirms that the server is gone, under a login for the right account. */
export async function findServer(
  host: RobotHost,
  account: RobotAccount,
  freshness?: Freshness,
): Promise<RobotServer | undefined> {
  const { servers, client, loginDigest } = account;
  const listed = await servers.get(host.scope, host.spec.serverID, freshness);
  const server = listed ?? (await client.getServer(host.spec.serverID));
  if (server && !listed) servers.put(server);
  if (server) host.stageState({ robotLoginDigest: loginDigest });
  else if (await isLoginInDoubt(host, account)) throw wrongAccount(host);
  return server;
}

async function isLoginInDoubt(
  { state, scope, provisioningState }: RobotHost,
  { servers, loginDigest }: RobotAccount,
): Promise<boolean> {
  if (state.robotLoginDigest === loginDigest) return false;
  const isLoginNew = state.robotLoginDigest !== undefined;
  // Calling it gone would free a host with a node's credentials on it. A provisioned host only reports what it finds.
  if (diskStateOf(state) !== 'clean') return isLoginNew || provisioningState !== 'provisioned';
  const ours = new Set(scope.list(HetznerBareMetalHost, EVERYTHING).map(({ spec }) => spec.serverID));
  const listed = await servers.read(scope, ALL_ENTRIES);
  if (listed.some(({ server_number }) => ours.has(server_number))) return false;
  return isLoginNew || listed.length > 0 || ours.size > 1;
}

function wrongAccount({ spec, cluster }: RobotHost): Stalled {
  const cause = `Robot does not list server ${spec.serverID} under the login in Secret ${cluster.spec.hetznerSecretRef.name}, which may be another account's`;
  const remedy = `Correct the Secret; or, if the server is gone or spec.serverID is wrong, annotate the HetznerBareMetalMachine with ${ABANDON_ANNOTATION}=true and delete the Machine, then delete the host`;
  return new Stalled('WrongRobotAccount', `${cause}. ${remedy}`);
}
