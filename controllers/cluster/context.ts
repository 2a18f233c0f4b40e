import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { assertSameProject, needsProof, noteToken } from '../../domain/accounts/same-project.ts';
import { writeBackoffOf } from '../../domain/failures/write-backoff.ts';
import { clusterLabels } from '../../domain/ownership/labels.ts';
import { ledgerOf, ledgerUpdate } from '../../domain/ownership/ledger.ts';
import type { ClusterOwner } from '../../domain/resources/kind.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import type { Services } from '../../domain/services.ts';
import type { Scope } from '../../operator/scope.ts';

export type ClusterScope = Scope<HetznerCluster>;

export async function openCloud(scope: ClusterScope, { accounts, settings }: Services): Promise<ClusterOwner> {
  const { spec } = scope.object;
  const project = await accounts.cloud(scope, spec.hetznerSecretRef);
  const secret = await readCredentials(scope, spec.hetznerSecretRef);
  const { syncPeriodMs } = settings;
  if (needsProof(scope.object, project)) {
    await assertSameProject({ project, syncPeriodMs }, scope.object, CLOUD_KINDS);
    await scope.update((draft) => noteToken(draft, project));
  }
  return {
    scope,
    accounts,
    project,
    syncPeriodMs,
    rebootTimeoutMs: settings.rebootTimeoutMs,
    labels: clusterLabels(scope.object),
    backoff: writeBackoffOf(scope, secret, syncPeriodMs),
    beforeWrite: (entries) => scope.beforeOutsideWrite(ledgerUpdate(entries)),
    ledger: {
      read: () => ledgerOf(scope.object),
      replace: (topics, entries) => scope.update(ledgerUpdate(entries, topics)),
    },
  };
}
