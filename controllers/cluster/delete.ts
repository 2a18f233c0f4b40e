import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import { withWayOut } from '../../domain/failures/abandon.ts';
import { isUntouched } from '../../domain/ownership/ledger.ts';
import type { RegisteredKind } from '../../domain/resources/kind.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { assertNoUnknownServers } from '../../domain/resources/unknown-servers.ts';
import type { Services } from '../../domain/services.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { type ClusterScope, openCloud } from './context.ts';
import { waitForUnrouting } from './failover.ts';
import { deleteVSwitch } from './vswitch.ts';

const CREDENTIAL_REASONS = ['HCloudCredentialsInvalid', 'SecretNotFound', 'SecretKeyMissing', 'SecretValueInvalid'];

/** Call it once the cluster's machines have gone. */
export async function removeCluster(scope: ClusterScope, services: Services): Promise<void> {
  waitForUnrouting(scope);
  await removeAll(scope, services).catch((error: unknown) => Promise.reject(withWayOut(error, 'what remains')));
}

async function removeAll(scope: ClusterScope, services: Services): Promise<void> {
  const kinds = CLOUD_KINDS.filter((kind) => kind.isUsedBy(scope.object) || kind.mayBeLeftBy?.(scope.object)).reverse();
  if (kinds.length > 0 && isRequested(scope.object, ABANDON_ANNOTATION)) {
    scope.warn('ResourcesAbandoned', "Left the cluster's cloud resources at Hetzner, as asked");
  } else if (kinds.length > 0) {
    await removeFromCloud(scope, services, kinds);
  }
  await deleteVSwitch(scope, services.accounts);
}

async function removeFromCloud(scope: ClusterScope, services: Services, kinds: RegisteredKind[]): Promise<void> {
  try {
    const owner = await openCloud(scope, services);
    await assertNoUnknownServers(owner);
    for (const kind of kinds) await kind.onClusterDeletion(owner);
  } catch (error) {
    const known = scope.explain(error);
    if (!(known instanceof Stalled)) throw error;
    // Credentials that never worked have created nothing.
    if (isUntouched(scope.object) && CREDENTIAL_REASONS.includes(known.reason)) return;
    throw new Stalled(known.reason, known.message, known.retryAfterMs ?? services.settings.syncPeriodMs);
  }
}
