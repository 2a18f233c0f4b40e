import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Pass } from '../../operator/pass.ts';
import { Shared } from '../../operator/shared.ts';
import { readCredentials } from '../shared/accounts.ts';
import { type Intent, type Setbacks, setbacksOf } from '../shared/cloud-setbacks.ts';
import type { Services, Settings } from '../shared/services.ts';
import { CreateHistory } from './create-history.ts';

/** What every step of a pass over an HCloudMachine works with. */
export interface Context {
  pass: Pass<HCloudMachine>;
  cluster: HetznerCluster;
  project: CloudProject;
  settings: Settings;
  setbacks: Setbacks;
  creates: CreateHistory;
}

const histories = new Shared<CreateHistory>();

export async function openCloud(
  pass: Pass<HCloudMachine>,
  cluster: HetznerCluster,
  { accounts, settings }: Services,
): Promise<Context> {
  const { syncPeriodMs } = settings;
  const creates = histories.use(pass.object.metadata.uid, () => new CreateHistory(syncPeriodMs), pass.follow);
  const project = await accounts.cloud(pass, cluster.spec.hetznerSecretRef);
  const setbacks = setbacksOf(pass, await readCredentials(pass, cluster.spec.hetznerSecretRef), syncPeriodMs);
  return { pass, cluster, project, settings, setbacks, creates };
}

/** Stores `note` on the machine, and then changes its server. One that fails is repeated after a pause. */
export function changeServer<T>(
  { pass, project, setbacks }: Context,
  intent: Intent,
  apply: () => Promise<T>,
  note?: (draft: HCloudMachine) => void,
): Promise<T> {
  return setbacks.attempt(pass, intent, async () => {
    project.budget.assertRoom(intent.effect === 'removes' ? 'delete' : 'change');
    await pass.beforeOutsideWrite(note);
    return apply();
  });
}
