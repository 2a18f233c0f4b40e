import { createHash } from 'node:crypto';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { assertSameProject, needsProof } from '../../domain/accounts/same-project.ts';
import type { Owners } from '../../domain/clusters/owners.ts';
import { create } from '../../domain/ownership/lifecycle.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { SERVER } from '../../domain/resources/server.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import { type Server, type ServerRequest, SOLD_OUT } from '../../hetzner/cloud/servers.ts';
import { isRefusal, NoAnswer, Refused } from '../../hetzner/errors.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { asOwner, type Context } from './context.ts';
import { noteGivenKeys } from './labels.ts';
import { listedServer } from './lookup.ts';
import { planServer } from './plan.ts';

export async function createServer(context: Context, owners: Owners): Promise<Server> {
  const { scope, cluster, project, creates } = context;
  const owner = asOwner(context, (draft) => noteGivenKeys(draft, true));
  if (needsProof(cluster, project)) await assertSameProject(owner, cluster, CLOUD_KINDS);
  const plan = (): Promise<ServerRequest[]> =>
    planServer(context, owners).catch((error: unknown) => {
      if (error instanceof Stalled) creates.forgetFailures();
      throw error;
    });
  const requests = await plan();
  const { data: credentials } = await readCredentials(scope, cluster.spec.hetznerSecretRef);
  const { name } = scope.object.metadata;
  const namesakes = await project.servers.read(scope, [withName(name)]);
  const attempt = JSON.stringify([requests, credentials, namesakes.map(({ id }) => id)]);
  creates.assertDue(createHash('sha256').update(attempt).digest('hex'));

  // Hetzner refuses a second server of this name, so no request is spent on a search for an earlier one.
  return create(owner, SERVER, { name, duplicates: [], send: () => send(context, requests, plan) });
}

/** A failure goes into the machine's `CreateHistory`, and is thrown as a reason. */
async function send(context: Context, requests: ServerRequest[], plan: () => Promise<unknown>): Promise<Server> {
  const { scope, creates } = context;
  try {
    const server = await createFirstAvailable(context, requests);
    const { id, server_type, location } = server;
    scope.event('SuccessfulCreate', `Created server ${id}, a ${server_type.name} in ${location.name}`);
    return server;
  } catch (error) {
    if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
    // The server that has this name is in the inventory now, and an earlier try of ours may have created it.
    const ours = isRefusal(error, 'uniqueness_error') ? await listedServer(context) : undefined;
    if (ours) return ours;
    const outcome = creates.noteFailure(error);
    // The limit may be that of servers per network. Planning again, on a newer list, then throws NetworkFull.
    if (isRefusal(error, 'resource_limit_exceeded')) await plan();
    throw outcome;
  }
}

/**
 * Only a refusal leads on to the next request. After a lost reply or a restart, the name prevents a second server: it
 * is unique in the project, whatever the location.
 */
async function createFirstAvailable({ project, creates, stock }: Context, requests: ServerRequest[]): Promise<Server> {
  // Hetzner may accept a create and only then find the type sold out. Start at the next type each time that happens.
  const first = creates.lateSellOuts % requests.length;
  let refusal: unknown;
  for (const request of [...requests.slice(first), ...requests.slice(0, first)]) {
    try {
      const { server, actionID } = await stock.order(request, () => project.servers.create(request));
      const { server_type, location, placement_group } = request;
      creates.order = { server_type, location, placement_group };
      creates.actionID = actionID;
      return server;
    } catch (error) {
      if (!isRefusal(error, ...SOLD_OUT)) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}
