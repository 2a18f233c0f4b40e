import { Stalled } from '../../operator/outcomes.ts';
import { assertSameProject } from '../shared/same-project.ts';
import type { Services } from '../shared/services.ts';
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
  const reference = pass.object.spec.hetznerSecretRef;
  const { hcloudToken, hetznerRobotUser, hetznerRobotPassword } = reference.key;
  return [
    { keys: [hcloudToken, 'token'], prove: () => proveToken(pass, services) },
    {
      keys: [hetznerRobotUser, hetznerRobotPassword, 'robot-user', 'robot-password'],
      prove: async () => (await services.accounts.robot(pass, reference)).servers.read(pass, () => false),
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
