import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import { assertSameProject, hasTokenChanged, noteToken } from '../../domain/accounts/same-project.ts';
import { hetznerClusterOf } from '../../domain/clusters/owners.ts';
import { wayOut, withWayOut } from '../../domain/failures/abandon.ts';
import { isFinalRefusal, type Remedy } from '../../domain/failures/cloud-refusals.ts';
import { mayBeServerOf, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { MACHINE_LABEL, shortened } from '../../domain/ownership/labels.ts';
import { find, remove } from '../../domain/ownership/lifecycle.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { SERVER } from '../../domain/resources/server.ts';
import type { Services } from '../../domain/services.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { NoAnswer, Refused } from '../../hetzner/errors.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { asOwner, type Context, openCloud } from './context.ts';
import { listedServer } from './lookup.ts';
import { watchClosely } from './polling.ts';

/** When the power button was pressed. */
const SHUTDOWN_ANNOTATION = 'capi.syself.com/shut-down-at';
const SHUTDOWN_MS = 30_000;
const LEFT = 'any server';
const REFUSED: Remedy = ['ServerDeleteFailed', 'Fix the cause at Hetzner'];

export async function finalize(scope: Scope<HCloudMachine>, services: Services): Promise<void> {
  if (isRequested(scope.object, ABANDON_ANNOTATION)) {
    return scope.warn('ServerAbandoned', `Left ${scope.object.spec.providerID ?? 'any server'} at Hetzner, as asked`);
  }
  try {
    const cluster = hetznerClusterOf(scope);
    if (!cluster)
      throw new Stalled('HetznerClusterNotFound', 'Its HetznerCluster, which names the token, is gone: restore it');
    await removeServer(await openCloud(scope, cluster, services));
  } catch (error) {
    const isFinal = isFinalRefusal(error);
    throw withWayOut(
      isFinal ? new Stalled('ServerDeleteFailed', error.message, services.settings.syncPeriodMs) : error,
      LEFT,
    );
  }
}

async function removeServer(context: Context): Promise<void> {
  const { scope, cluster, project } = context;
  if (await isReleased(context)) return;
  const listed = await listedServer(context);
  if (listed) await waitUntilSettled(context, listed);
  const server = await confirmedServer(context, listed);
  const owner = asOwner(context, (draft) => noteToken(draft, project));
  if (!server && hasTokenChanged(scope.object, project)) await assertSameProject(owner, cluster, CLOUD_KINDS);
  if (!server) return;
  const result = await remove(owner, SERVER, server, { beforeDelete: () => stop(context, server), remedy: REFUSED });
  if (result === 'deleted') return scope.event('HCloudServerDeleted', `Deleted server ${server.id}`);
  scope.warn('ServerProtected', `Server ${server.id} is protected from deletion, so it stays and is still billed`);
}

/** Throws until the server is off, or has had its time to shut down. */
async function stop(context: Context, server: Server): Promise<void> {
  await waitUntilSettled(context, server);
  if (server.status !== 'running' || shutdownTime(context.scope.object)) return;
  await shutDown(context, server);
  await waitUntilSettled(context, server);
}

/** Requests a shutdown, only once. If that fails, the server is deleted after the grace period all the same. */
async function shutDown({ scope, project }: Context, { id }: Server): Promise<void> {
  project.budget.assertRoom('delete');
  await scope.beforeOutsideWrite((draft) => setEntry(draft, 'annotations', SHUTDOWN_ANNOTATION, scope.clock.stamp()));
  await project.servers.shutDown(id).catch((error: unknown) => {
    if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
    scope.warn('ServerShutdownFailed', error.message);
  });
}

/** A list may be minutes old, so it proves neither that the server is gone nor that it is still ours to delete. */
async function confirmedServer(context: Context, listed?: Server): Promise<Server | undefined> {
  const { scope, project } = context;
  const id = listed?.id ?? serverIDOf(scope.object);
  if (!id || !(await project.servers.reread(id))) {
    await find(project.servers, [{ [MACHINE_LABEL]: shortened(scope.object.metadata.name) }]);
  }
  return listedServer(context);
}

function shutdownTime({ metadata }: HCloudMachine): string | undefined {
  return metadata.annotations?.[SHUTDOWN_ANNOTATION];
}

/** Hetzner deletes no server that is busy, and an operating system gets a while to flush its disks. */
async function waitUntilSettled(context: Context, server: Server): Promise<void> {
  const { object, clock } = context.scope;
  const since = shutdownTime(object);
  const graceMs = since && server.status !== 'off' ? SHUTDOWN_MS - clock.since(since) : 0;
  if (!server.locked && !(graceMs > 0)) return;
  await watchClosely(context, server, since ?? object.metadata.deletionTimestamp);
  if (graceMs > 0) throw new Waiting('ServerShuttingDown', `Waiting for server ${server.id} to shut down`, graceMs);
  throw new Waiting('ServerLocked', `Waiting for Hetzner to unlock server ${server.id}. ${wayOut(LEFT)}`);
}

/** An earlier reconcile may have been cut off after it had released a protected server. */
async function isReleased({ scope, cluster, project }: Context): Promise<boolean> {
  const server = await project.servers.get(scope, serverIDOf(scope.object) ?? 0);
  return server !== undefined && server.protection.delete && !mayBeServerOf(cluster, scope.object, server);
}
