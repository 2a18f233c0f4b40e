import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Accounts, readCredentials } from '../../domain/accounts/accounts.ts';
import { type CloudWrite, type WriteBackoff, writeBackoffOf } from '../../domain/failures/write-backoff.ts';
import { perform } from '../../domain/ownership/converge.ts';
import type { Owner } from '../../domain/ownership/lifecycle.ts';
import type { Services, Settings } from '../../domain/services.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { ActionFailed } from '../../hetzner/errors.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { Scope } from '../../operator/scope.ts';
import { CreateHistory } from './create-history.ts';
import { hasSetLabel, identityLabels } from './labels.ts';
import { Stock } from './stock.ts';

/** What every step of a reconcile over an HCloudMachine works with. */
export interface Context {
  scope: Scope<HCloudMachine>;
  cluster: HetznerCluster;
  accounts: Accounts;
  project: CloudProject;
  settings: Settings;
  backoff: WriteBackoff;
  creates: CreateHistory;
  stock: Stock;
}

const histories = new RefCounted<CreateHistory>();
const stocks = new WeakMap<CloudProject, Stock>();

export async function openCloud(
  scope: Scope<HCloudMachine>,
  cluster: HetznerCluster,
  { accounts, settings }: Services,
): Promise<Context> {
  const { syncPeriodMs } = settings;
  const creates = histories.use(
    scope.object.metadata.uid,
    () => new CreateHistory(scope.clock, syncPeriodMs),
    scope.watch,
  );
  const project = await accounts.cloud(scope, cluster.spec.hetznerSecretRef);
  const backoff = writeBackoffOf(scope, await readCredentials(scope, cluster.spec.hetznerSecretRef), syncPeriodMs);
  const stock = stocks.get(project) ?? new Stock(scope.clock, syncPeriodMs);
  stocks.set(project, stock);
  return { scope, cluster, accounts, project, settings, backoff, creates, stock };
}

type Note = (draft: HCloudMachine) => void;

/** The machine as the owner of its server. Its write fence stores `note` on it. */
export function asOwner({ scope, cluster, project, settings, backoff }: Context, note?: Note): Owner {
  return {
    scope,
    project,
    backoff,
    syncPeriodMs: settings.syncPeriodMs,
    labels: identityLabels(cluster, scope.object),
    hasSetLabel: (key) => hasSetLabel(scope.object, key),
    beforeWrite: () => scope.beforeOutsideWrite(note),
  };
}

/** Stores `note` on the machine, and then changes its server. A change that fails is repeated after a pause. */
export function changeServer<T>(
  context: Context,
  intent: CloudWrite,
  apply: () => Promise<T>,
  note?: Note,
): Promise<T> {
  return perform(asOwner(context, note), { ...intent, apply });
}

export function powerOn(context: Context, { id }: Server): Promise<void> {
  return changeServer(context, { what: `power on server ${id}` }, async () => {
    const { status } = await context.project.servers.powerOn(id);
    if (status === 'off') throw new ActionFailed('Cloud', 'action_failed', 'Cloud started it, and it is still off');
  });
}
