import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Pass } from '../../operator/pass.ts';
import { readCredentials } from '../shared/accounts.ts';
import { type Setbacks, setbacksOf } from '../shared/cloud-setbacks.ts';
import { assertSameProject, hasTokenChanged, noteToken } from '../shared/same-project.ts';
import type { Services } from '../shared/services.ts';
import { isUntouched } from './record.ts';

export type ClusterPass = Pass<HetznerCluster>;

/** What the steps that use the Cloud API work with. */
export interface Context {
  pass: ClusterPass;
  project: CloudProject;
  syncPeriodMs: number;
  setbacks: Setbacks;
}

export async function openCloud(pass: ClusterPass, { accounts, settings }: Services): Promise<Context> {
  const { spec } = pass.object;
  const project = await accounts.cloud(pass, spec.hetznerSecretRef);
  const secret = await readCredentials(pass, spec.hetznerSecretRef);
  const { syncPeriodMs } = settings;
  if (hasTokenChanged(pass.object, project) && !isUntouched(pass.object)) {
    await assertSameProject(project, pass.object, syncPeriodMs);
    await pass.update((draft) => noteToken(draft, project));
  }
  return { pass, project, syncPeriodMs, setbacks: setbacksOf(pass, secret, syncPeriodMs) };
}
