import type { Server } from '../../hetzner/cloud/servers.ts';
import { ActionFailed } from '../../hetzner/errors.ts';
import { type Context, changeServer } from './context.ts';

export function powerOn(context: Context, { id }: Server): Promise<void> {
  return changeServer(context, { what: `power on server ${id}` }, async () => {
    const { status } = await context.project.servers.powerOn(id);
    if (status === 'off') throw new ActionFailed('Cloud', 'action_failed', 'Cloud started it, and it is still off');
  });
}
