import type { Machine } from '../../api/cluster-api.ts';
import { isContested } from '../../domain/accounts/namesakes.ts';
import { isProjectOf } from '../../domain/accounts/same-project.ts';
import { hasAskedForServer, isServerOf, mayBeServerOf, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { askForReplacement, nodeConditionOf } from '../../domain/nodes/replacement.ts';
import { claimOf, selectorOf, withMachineName } from '../../domain/ownership/labels.ts';
import type { Server } from '../../hetzner/cloud/servers.ts';
import { withID } from '../../hetzner/inventory.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Context } from './context.ts';
import { undoFailedCreate } from './failed-create.ts';
import { identityLabels } from './labels.ts';

/** The machine's server, as far as the inventory knows. Throws if there is one that may or may not be ours. */
export async function listedServer(context: Context): Promise<Server | undefined> {
  const { scope, cluster, project } = context;
  const machine = scope.object;
  const id = serverIDOf(machine);
  if (machine.spec.providerID && id === undefined) {
    throw new Stalled('ProviderIDInvalid', 'spec.providerID must read hcloud://<server ID>: correct it, or remove it');
  }
  const isCandidate = (server: Server): boolean => server.id === id || mayBeServerOf(cluster, machine, server);
  const candidates = (await project.servers.read(scope, [withID(id), withMachineName(machine.metadata.name)])).filter(
    isCandidate,
  );
  const [server, ...twins] = candidates.filter((candidate) => isServerOf(scope, cluster, machine, candidate));
  if (twins.length > 0) {
    const ids = candidates.map((candidate) => candidate.id).join(', ');
    const remedy = 'set spec.providerID to the right one, or take the labels off the others';
    throw new Stalled('MultipleInstances', `The servers ${ids} all have this machine's labels: ${remedy}`);
  }
  const [doubtful] = candidates;
  if (server || !doubtful) return server;
  const isSoleCandidate = id === undefined && candidates.length === 1;
  if (isSoleCandidate && !(await isContested(context, cluster, ({ servers }) => servers, doubtful.id))) return doubtful;
  const labels = selectorOf(identityLabels(cluster, machine));
  const remedy = `if it is this machine's, give it the labels ${labels} and set spec.providerID to hcloud://${doubtful.id}`;
  throw new Stalled(
    'ServerNotOwned',
    `Nothing proves that server ${doubtful.id} is ours, so it is left alone: ${remedy}`,
  );
}

/** Undefined means that the machine needs a server. One whose server was once complete never gets a second. */
export async function existingServer(context: Context, owner: Machine): Promise<Server | undefined> {
  const { scope, cluster, project } = context;
  const id = serverIDOf(scope.object);
  const server = await listedServer(context);
  if (server && id === undefined) {
    assertMayAdopt(context, owner, server);
    scope.event('AdoptedExistingServer', `Adopted server ${server.id}, which has this machine's labels`);
  }
  if (!server && id !== undefined && (await project.servers.reread(id))) return existingServer(context, owner);
  await undoFailedCreate(context, owner, server);
  if (server || id === undefined) return server;

  scope.status.instanceState = undefined;
  // A server that is really gone takes its Node with it within a minute.
  const isGone = nodeConditionOf(owner)?.status !== 'True' && (await isProjectOf(project, cluster, scope.object));
  const held = isGone ? await askForReplacement(scope, owner, `Server ${id} is gone`) : '';
  const remedy = "delete the Machine to have it replaced, or check that the token is for the cluster's project";
  throw new Stalled('ServerNotFound', `Hetzner has no server ${id}: ${remedy}${held}`);
}

/**
 * The same manifests give a server the same labels in every management cluster, so labels alone are not enough to adopt
 * a server that is older than the machine.
 */
function assertMayAdopt({ scope: { object: machine }, cluster }: Context, owner: Machine, server: Server): void {
  const isOlder = Date.parse(server.created) < Date.parse(machine.metadata.creationTimestamp);
  const isNamed = hasAskedForServer(machine) || serverIDOf(owner) === server.id;
  if (!isOlder || isNamed || claimOf(cluster, server) !== 'ours') return;
  const cause = `Server ${server.id} has this machine's labels, but is older than it and may be another management cluster's`;
  const remedy = `if it is this machine's, set spec.providerID to hcloud://${server.id}; if not, delete this Machine`;
  throw new Stalled('ServerNotOwned', `${cause}, so it is left alone: ${remedy}`);
}
