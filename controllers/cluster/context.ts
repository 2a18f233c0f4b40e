import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Accounts, readCredentials } from '../../domain/accounts/accounts.ts';
import { assertSameProject, hasTokenChanged, noteToken } from '../../domain/accounts/same-project.ts';
import { writeBackoffOf } from '../../domain/failures/write-backoff.ts';
import type { CloudWriter } from '../../domain/ownership/converge.ts';
import { cloudRecordOf, isUntouched, recording } from '../../domain/ownership/record.ts';
import type { Services } from '../../domain/services.ts';
import type { Scope } from '../../operator/scope.ts';

export type ClusterScope = Scope<HetznerCluster>;

/** What the steps that use the Cloud API work with. */
export interface Context extends CloudWriter {
  scope: ClusterScope;
  accounts: Accounts;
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
  const ledger: Context['ledger'] = {
    read: () => cloudRecordOf(scope.object),
    beforeWrite: (entries) => scope.beforeOutsideWrite(recording(entries)),
    replace: (topics, entries) => scope.update(recording(entries, topics)),
  };
  return { scope, accounts, project, syncPeriodMs, ledger, backoff: writeBackoffOf(scope, secret, syncPeriodMs) };
}
