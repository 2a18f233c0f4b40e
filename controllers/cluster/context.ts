import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { NotReady } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { Shared } from '../../operator/shared.ts';
import { readCredentials } from '../shared/accounts.ts';
import { assertSameProject, hasTokenChanged, noteToken } from '../shared/same-project.ts';
import type { Services } from '../shared/services.ts';
import { isUntouched } from './record.ts';

export type ClusterPass = Pass<HetznerCluster>;

/** A write that failed. Much can wake a cluster before it is due again, and each try costs requests. */
export interface Setback {
  outcome: NotReady;
  count: number;
  retryAt: number;
}

/** What the steps that use the Cloud API work with. */
export interface Context {
  pass: ClusterPass;
  project: CloudProject;
  syncPeriodMs: number;
  /** By what was tried. A change to the spec or the credentials clears them. */
  setbacks: Map<string, Setback>;
}

const setbacks = new Shared<Context['setbacks']>();

export async function openCloud(pass: ClusterPass, { accounts, settings }: Services): Promise<Context> {
  const { metadata, spec } = pass.object;
  const project = await accounts.cloud(pass, spec.hetznerSecretRef);
  const secret = await readCredentials(pass, spec.hetznerSecretRef);
  const input = `${metadata.uid} ${metadata.generation} ${secret.metadata.resourceVersion}`;
  const { syncPeriodMs } = settings;
  if (hasTokenChanged(pass.object, project) && !isUntouched(pass.object)) {
    await assertSameProject(project, pass.object, syncPeriodMs);
    await pass.update((draft) => noteToken(draft, project));
  }
  return { pass, project, syncPeriodMs, setbacks: setbacks.use(input, () => new Map(), pass.follow) };
}
