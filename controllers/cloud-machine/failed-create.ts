import type { Machine } from '../../api/cluster-api.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { failureOf } from '../../hetzner/cloud/actions.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { setEntry } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { hasBooted, isServerOf, serverIDOf } from '../shared/cloud-servers.ts';
import { type Context, changeServer } from './context.ts';

// Hetzner can accept a create and then fail. The server then vanishes, or stays off with no usable disk.

const ACTION_ANNOTATION = 'capi.syself.com/create-action';
const POLL_MS = 5000;

export function noteCreateAction({ creates: { actionID } }: Context, draft: HCloudMachine): void {
  if (actionID) setEntry(draft, 'annotations', ACTION_ANNOTATION, String(actionID));
}

/** Returns unless the create has failed. If it has, the machine starts over after a pause, with no server. */
export async function undoFailedCreate(context: Context, owner: Machine, server?: Server): Promise<void> {
  const { pass, project, creates } = context;
  const actionID = creates.actionID ?? Number(pass.object.metadata.annotations?.[ACTION_ANNOTATION]);
  // Asking after every create would double what a machine costs.
  if (!actionID || hasBooted(pass.status, owner) || (server && !isIdle(server))) return;
  const action = await project.actions.read(actionID);
  const id = server?.id ?? serverIDOf(pass.object);
  if (!action || (id && !action.resources.some((resource) => resource.type === 'server' && resource.id === id))) return;
  if (action.status === 'running') throw new Waiting('ServerStarting', 'Waiting for Hetzner to create it', POLL_MS);
  if (action.status === 'success') return;

  if (server) await removeRemains(context, server);
  await pass.update((draft) => {
    draft.spec.providerID = undefined;
    setEntry(draft, 'annotations', ACTION_ANNOTATION);
  });
  creates.actionID = undefined;
  Object.assign(pass.status, { addresses: undefined, instanceState: undefined });
  const failure = failureOf(action);
  pass.warn('ServerCreateFailed', `${failure.message}. The server is created again after a pause`);
  throw creates.noteFailure(failure);
}

function isIdle({ status, locked }: Server): boolean {
  return !locked && ['off', 'unknown'].includes(status);
}

async function removeRemains(context: Context, { id }: Server): Promise<void> {
  const { pass, cluster, project } = context;
  await changeServer(context, { what: `delete the unfinished server ${id}`, effect: 'removes' }, async () => {
    const current = await project.servers.reread(id);
    if (current && !(isIdle(current) && isServerOf(pass, cluster, pass.object, current))) {
      throw new Waiting('WaitingForHetzner', `Server ${id} has changed; looking again`, 0);
    }
    await project.servers.delete(id);
  });
}
