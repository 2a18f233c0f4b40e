import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { assertSameProject, hasTokenChanged, noteToken } from '../../domain/accounts/same-project.ts';
import { type WriteBackoff, writeBackoffOf } from '../../domain/failures/write-backoff.ts';
import { isUntouched } from '../../domain/ownership/record.ts';
import type { Services } from '../../domain/services.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Scope } from '../../operator/scope.ts';

export type ClusterScope = Scope<HetznerCluster>;

/** What the steps that use the Cloud API work with. */
export interface Context {
  scope: ClusterScope;
  project: CloudProject;
  syncPeriodMs: number;
  backoff: WriteBackoff;
}

export async function openCloud(scope: ClusterScope, { accounts, settings }: Services): Promise<Context> {
  const { spec } = scope.object;
  const project = await accounts.cloud(scope, spec.hetznerSecretRef);
  const secret = await readCredentials(scope, spec.hetznerSecretRef);
  const { syncPeriodMs } = settings;
  if (hasTokenChanged(scope.object, project) && !isUntouched(scope.object)) {
    await assertSameProject(project, scope.object, syncPeriodMs);
    await scope.update((draft) => noteToken(draft, project));
  }
  return { scope, project, syncPeriodMs, backoff: writeBackoffOf(scope, secret, syncPeriodMs) };
}
