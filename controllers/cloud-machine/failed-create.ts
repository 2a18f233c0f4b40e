import type { Machine } from '../../api/cluster-api.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { hasBooted, isServerOf, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { hasChanged } from '../../domain/ownership/converge.ts';
import { type Action, failureOf } from '../../hetzner/cloud/actions.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { setEntry } from '../../operator/objects.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import { type Context, changeServer } from './context.ts';
import { pollMsAfter } from './polling.ts';

// Hetzner can accept a create and then fail. The server then vanishes, or stays off with no usable disk.

const ACTION_ANNOTATION = 'capi.syself.com/create-action';

export function noteCreateAction({ creates: { actionID } }: Context, draft: HCloudMachine): void {
  if (actionID) setEntry(draft, 'annotations', ACTION_ANNOTATION, String(actionID));
}

/** Returns unless the create has failed. If it has, the machine starts over after a pause, with no server. */
export async function undoFailedCreate(context: Context, owner: Machine, server?: Server): Promise<void> {
  const { scope, creates } = context;
  // Asking after every create would double what a machine costs.
  if (hasBooted(scope.status, owner) || (server && !isIdle(server))) return;
  const action = await createActionOf(context, server);
  if (!action || action.status === 'success') return;
  if (action.status === 'running') throw stillRunning(context, action);

  if (server) await removeRemains(context, server);
  await scope.update((draft) => {
    draft.spec.providerID = undefined;
    setEntry(draft, 'annotations', ACTION_ANNOTATION);
  });
  creates.actionID = undefined;
  Object.assign(scope.status, {
    addresses: undefined,
    instanceState: undefined,
    serverType: undefined,
    monthlyPrice: undefined,
  });
  const failure = failureOf(action);
  if (creates.order) context.stock.noteFailure(creates.order, failure);
  creates.order = undefined;
  scope.warn('ServerCreateFailed', `${failure.message}. The server is created again after a pause`);
  throw creates.noteFailure(failure);
}

/**
 * Hetzner lists a server's actions, even if the reply to its create was lost. For a server that has vanished, only the
 * action ID that we saved can find the action.
 */
async function createActionOf({ scope, project, creates }: Context, server?: Server): Promise<Action | undefined> {
  if (server) return project.actions.creationOf(server.id);
  const actionID = creates.actionID ?? Number(scope.object.metadata.annotations?.[ACTION_ANNOTATION]);
  const action = actionID ? await project.actions.read(actionID) : undefined;
  const id = serverIDOf(scope.object);
  return !id || action?.resources.some((resource) => resource.type === 'server' && resource.id === id)
    ? action
    : undefined;
}

function stillRunning({ scope: { clock }, settings }: Context, { id, started }: Action): NotReady {
  const leftMs = settings.rebootTimeoutMs - clock.since(started);
  const pauseMs = pollMsAfter(clock.since(started));
  if (leftMs > 0) return new Waiting('ServerStarting', 'Waiting for Hetzner to create it', Math.min(pauseMs, leftMs));
  const remedy = 'delete the Machine to have it replaced';
  const cause = `Hetzner has not finished action ${id}, which creates the server, within --reboot-timeout`;
  return new Stalled('ServerBootTimedOut', `${cause}: ${remedy}`, pauseMs);
}

function isIdle({ status, locked }: Server): boolean {
  return !locked && ['off', 'unknown'].includes(status);
}

async function removeRemains(context: Context, { id }: Server): Promise<void> {
  const { scope, cluster, project } = context;
  await changeServer(context, { what: `delete the unfinished server ${id}`, effect: 'removes' }, async () => {
    const current = await project.servers.reread(id);
    if (current && !(isIdle(current) && isServerOf(scope, cluster, scope.object, current)))
      throw hasChanged('server', id);
    await project.servers.delete(id);
  });
}
