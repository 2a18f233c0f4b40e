import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { assertSameProject } from '../../domain/accounts/same-project.ts';
import { vSwitchIDOf } from '../../domain/addresses/vswitch.ts';
import { byHetznerCluster } from '../../domain/hosts/state.ts';
import { serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { isInLedger } from '../../domain/ownership/ledger.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import type { Services } from '../../domain/services.ts';
import { withID } from '../../hetzner/inventory.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

// What a new credential has to show before it takes the place of one in the workload cluster.

export interface Credential {
  /** Where its parts are in the copies. */
  keys: string[];
  /** Throws unless it works for this cluster. */
  prove(): Promise<unknown>;
}

export function robotKeysOf({ spec }: HetznerCluster): string[] {
  const { hetznerRobotUser, hetznerRobotPassword } = spec.hetznerSecretRef.key;
  return [hetznerRobotUser, hetznerRobotPassword, 'robot-user', 'robot-password'];
}

export function credentialsOf(scope: Scope<HetznerCluster>, services: Services, withRobot: boolean): Credential[] {
  const { hcloudToken } = scope.object.spec.hetznerSecretRef.key;
  return [
    { keys: [hcloudToken, 'token'], prove: () => proveToken(scope, services) },
    ...(withRobot ? [{ keys: robotKeysOf(scope.object), prove: () => proveLogin(scope, services) }] : []),
  ];
}

async function proveToken(scope: Scope<HetznerCluster>, { accounts, settings }: Services): Promise<void> {
  const cluster = scope.object;
  const project = await accounts.cloud(scope, cluster.spec.hetznerSecretRef);
  await project.session.assertAccepted();
  const borrowedID = cluster.spec.hcloudNetwork?.id;
  if (borrowedID) {
    if (await project.networks.reread(borrowedID)) return;
    const remedy = "use a token of the cluster's project";
    throw new Stalled('WrongProject', `The token's project has no network ${borrowedID}: ${remedy}`);
  }
  const hasResources = CLOUD_KINDS.some(({ topic }) => topic && isInLedger(cluster, topic));
  if (hasResources || serverIDsOfMembers(scope).length > 0) {
    await assertSameProject({ project, syncPeriodMs: settings.syncPeriodMs }, cluster, CLOUD_KINDS);
  }
}

async function proveLogin(scope: Scope<HetznerCluster>, { accounts }: Services): Promise<void> {
  const cluster = scope.object;
  const account = await accounts.robot(scope, cluster.spec.hetznerSecretRef);
  const hosts = scope.list(HetznerBareMetalHost, byHetznerCluster(cluster.metadata.name));
  const listed = await account.servers.read(
    scope,
    hosts.map(({ spec }) => withID(spec.serverID)),
  );
  // A webservice user never changes its account.
  if (listed.length > 0 || hosts.some(({ spec }) => spec.status?.robotLoginDigest === account.loginDigest)) return;
  const vSwitchID = vSwitchIDOf(cluster);
  if (vSwitchID ? await account.vSwitch(vSwitchID).get(scope, vSwitchID) : hosts.length === 0) return;
  const remedy = "store a login of the cluster's account";
  throw new Stalled(
    'WrongRobotAccount',
    `Under this login, Robot lists none of the cluster's servers, nor its vSwitch: ${remedy}`,
  );
}
