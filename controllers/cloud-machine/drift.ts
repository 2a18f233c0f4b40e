import { isDeepStrictEqual } from 'node:util';
import type { Machine } from '../../api/cluster-api.ts';
import { networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import { perform } from '../../domain/ownership/converge.ts';
import { adoption } from '../../domain/ownership/lifecycle.ts';
import { SERVER } from '../../domain/resources/server.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { asOwner, type Context, changeServer } from './context.ts';
import { noteGivenKeys, wantedLabels } from './labels.ts';

// Corrections of drift on a server. Each resolves to the server as it is afterwards.

/** Also gives a server from CAPH the labels that name its namespace. */
export async function syncLabels(context: Context, machine: Machine, server: Server): Promise<Server> {
  const { scope, cluster } = context;
  const labels = wantedLabels(cluster, scope.object, machine, server.labels);
  let current = server;
  if (!isDeepStrictEqual(labels, server.labels)) {
    const owner = asOwner(context, (draft) => noteGivenKeys(draft, true));
    current = await perform(owner, adoption(owner, SERVER, server, { labels }));
    scope.event('ServerLabelsUpdated', `Set the labels of server ${server.id}`);
  }
  scope.updateAtEnd(noteGivenKeys);
  return current;
}

export async function attachToNetwork(context: Context, server: Server): Promise<Server> {
  const { scope, cluster, project } = context;
  const networkID = networkIDOf(cluster);
  if (!networkID || server.private_net.some(({ network }) => network === networkID)) return server;
  // The create's own attachment may be under way.
  if (server.locked || !['running', 'off'].includes(server.status)) return server;
  const what = `attach server ${server.id} to network ${networkID}`;
  const attached = await changeServer(context, { what }, () => project.servers.attachToNetwork(server.id, networkID));
  scope.event('ServerAttachedToNetwork', `Attached server ${server.id} to network ${networkID}, which it was not in`);
  return attached;
}
