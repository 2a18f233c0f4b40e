import { isDeepStrictEqual } from 'node:util';
import type { Machine } from '../../api/cluster-api.ts';
import { isServerOf, networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { Waiting } from '../../operator/outcomes.ts';
import { type Context, changeServer } from './context.ts';
import { recordGivenKeys, wantedLabels } from './labels.ts';

// Corrections of drift on a running server. Each resolves to the server as it is afterwards.

/** Also gives a server from CAPH the labels that name its namespace. */
export async function syncLabels(context: Context, owner: Machine, server: Server): Promise<Server> {
  const { scope, cluster, project } = context;
  const wantedFor = ({ labels }: Server): Server['labels'] => wantedLabels(cluster, scope.object, owner, labels);
  let current = server;
  if (!isDeepStrictEqual(wantedFor(server), server.labels)) {
    const relabel = async (): Promise<Server> => {
      // The write replaces all labels, so it must not start from a list that is minutes old.
      const fresh = await project.servers.reread(server.id);
      if (fresh && isServerOf(scope, cluster, scope.object, fresh)) {
        return project.servers.update(server.id, { labels: wantedFor(fresh) });
      }
      throw new Waiting('WaitingForHetzner', `Server ${server.id} has changed; looking again`, 0);
    };
    const what = `set the labels of server ${server.id}`;
    current = await changeServer(context, { what }, relabel, (draft) => recordGivenKeys(draft, true));
    scope.event('ServerLabelsUpdated', `Set the labels of server ${server.id}`);
  }
  scope.updateAtEnd(recordGivenKeys);
  return current;
}

export async function attachToNetwork(context: Context, server: Server): Promise<Server> {
  const { scope, cluster, project } = context;
  const networkID = networkIDOf(cluster);
  if (!networkID || server.private_net.some(({ network }) => network === networkID)) return server;
  const what = `attach server ${server.id} to network ${networkID}`;
  const attached = await changeServer(context, { what }, () => project.servers.attachToNetwork(server.id, networkID));
  scope.event('ServerAttachedToNetwork', `Attached server ${server.id} to network ${networkID}, which it was not in`);
  return attached;
}
