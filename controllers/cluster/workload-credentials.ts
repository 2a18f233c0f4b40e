import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { assertSameProject } from '../shared/same-project.ts';
import type { Services } from '../shared/services.ts';
import { vSwitchIDOf } from '../vswitch/read.ts';
import type { ClusterPass } from './context.ts';
import { serverIDsOfMembers } from './members.ts';
import { cloudRecordOf, isAbout } from './record.ts';

// What a new credential has to show before it takes the place of one in the workload cluster.

export interface Credential {
  /** Where its parts are in the copies. */
  keys: string[];
  /** Throws unless it works for this cluster. */
  prove(): Promise<unknown>;
}

export function credentialsOf(pass: ClusterPass, services: Services): Credential[] {
  const { hcloudToken, hetznerRobotUser, hetznerRobotPassword } = pass.object.spec.hetznerSecretRef.key;
  return [
    { keys: [hcloudToken, 'token'], prove: () => proveToken(pass, services) },
    {
      keys: [hetznerRobotUser, hetznerRobotPassword, 'robot-user', 'robot-password'],
      prove: () => proveLogin(pass, services),
    },
  ];
}

async function proveToken(pass: ClusterPass, { accounts, settings }: Services): Promise<void> {
  const cluster = pass.object;
  const project = await accounts.cloud(pass, cluster.spec.hetznerSecretRef);
  await project.session.assertAccepted();
  const borrowedID = cluster.spec.hcloudNetwork?.id;
  if (borrowedID) {
    if (await project.networks.reread(borrowedID)) return;
    const cure = "use a token of the cluster's project";
    throw new Stalled('WrongProject', `The token's project has no network ${borrowedID}: ${cure}`);
  }
  const hasResources = [...cloudRecordOf(cluster)].some((entry) =>
    isAbout(entry, 'network', 'balancer', 'placement-groups', 'firewalls'),
  );
  if (hasResources || serverIDsOfMembers(pass).length > 0) {
    await assertSameProject(project, cluster, settings.syncPeriodMs);
  }
}

async function proveLogin(pass: ClusterPass, { accounts }: Services): Promise<void> {
  const cluster = pass.object;
  const account = await accounts.robot(pass, cluster.spec.hetznerSecretRef);
  const hosts = pass.list(HetznerBareMetalHost, ({ spec }) => spec.status?.hetznerClusterRef === cluster.metadata.name);
  const listed = await account.servers.read(pass, (server) =>
    hosts.some(({ spec }) => spec.serverID === server.server_number),
  );
  // A webservice user never changes its account.
  if (listed.length > 0 || hosts.some(({ spec }) => spec.status?.robotLoginDigest === account.loginDigest)) return;
  const vSwitchID = vSwitchIDOf(cluster);
  if (vSwitchID ? await account.vSwitch(vSwitchID).get(pass, vSwitchID) : hosts.length === 0) return;
  const cure = "store a login of the cluster's account";
  throw new Stalled(
    'WrongRobotAccount',
    `Under this login, Robot lists none of the cluster's servers, nor its vSwitch: ${cure}`,
  );
}
