import { chooseFrom } from '../../domain/catalogue/choices.ts';
import { chooseImage } from '../../domain/catalogue/images.ts';
import { checkPlacementGroup } from '../../domain/catalogue/placement.ts';
import { unknownFallback } from '../../domain/catalogue/server-types.ts';
import { readBootstrapSecret } from '../../domain/clusters/bootstrap-data.ts';
import { type Owners, waitForBootstrapSecret } from '../../domain/clusters/owners.ts';
import { networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import { MAX_SERVERS_PER_NETWORK } from '../../hetzner/cloud/networks.ts';
import { MAX_SERVERS_PER_GROUP } from '../../hetzner/cloud/placement-groups.ts';
import { inNetwork, inPlacementGroup, type ServerRequest } from '../../hetzner/cloud/servers.ts';
import { NO_WATCH, type Watcher } from '../../hetzner/inventory.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { chooseCandidates, chooseLocations, chooseName, choosePublicNet, keepUsable } from './choices.ts';
import type { Context } from './context.ts';
import { blankServer, installerOf, PLACEHOLDER_IMAGE } from './image-install.ts';
import { wantedLabels } from './labels.ts';
import { sshKeysFor } from './ssh-keys.ts';
import { checkImageReads, userDataOf } from './user-data.ts';
import { waitForWayOut } from './way-out.ts';

/** One request for each type and location to try, in order. Whatever can be refused is refused before any is sent. */
export async function planServer(context: Context, owners: Owners): Promise<ServerRequest[]> {
  const { scope, cluster, project, settings } = context;
  const machine = scope.object;
  const name = chooseName(machine);
  const locations = chooseLocations(machine, owners.machine, cluster);
  const common = {
    name,
    labels: wantedLabels(cluster, machine, owners.machine),
    public_net: choosePublicNet(machine, owners.machine, cluster),
    networks: await networksFor(context),
    placement_group: await placementGroupFor(context),
    ssh_keys: (await sshKeysFor(context)).map(({ id }) => id),
  };
  await waitForWayOut(context, common.public_net);
  const bootstrapData = await readBootstrapSecret(scope, waitForBootstrapSecret(owners), owners.machine);
  const start = installerOf(machine)
    ? await blankServer(context, bootstrapData, common)
    : { user_data: userDataOf(bootstrapData) };
  const { syncPeriodMs } = settings;
  const candidates = await chooseFrom(scope, project.serverTypes, syncPeriodMs, (types) => {
    const chosen = chooseCandidates(types, machine, locations, scope.clock);
    const unknown = unknownFallback(types, machine.spec);
    if (unknown && !context.creates.hasFailed) scope.warn(unknown.reason, unknown.message);
    return chosen;
  });
  return chooseFrom(scope, project.images, syncPeriodMs, (images) => {
    const planned = keepUsable(candidates, machine.spec, ({ type, offer }) => {
      const image = chooseImage(images, machine.spec.imageName ?? PLACEHOLDER_IMAGE, type);
      if (machine.spec.imageName) checkImageReads(bootstrapData, image);
      const request = { ...common, ...start, location: offer.name, server_type: type.name, image: image.id };
      return { request, fits: type.disk >= (image.disk_size ?? 0) };
    });
    // A snapshot may be too large for a cheap type's disk. If it fits none, Hetzner's refusal says so.
    const usable = machine.spec.typeRequirements ? planned.filter(({ fits }) => fits) : planned;
    return (usable.length > 0 ? usable : planned).map(({ request }) => request);
  });
}

async function networksFor({ scope, cluster, project, creates }: Context): Promise<number[] | undefined> {
  if (!cluster.spec.hcloudNetwork?.enabled) return undefined;
  const id = networkIDOf(cluster);
  if (!id) throw new Waiting('WaitingForClusterInfrastructure', "Waiting for the cluster's network");
  // Only a machine that may be waiting for room is woken by the network's other servers.
  const isFull = async (watcher: Watcher): Promise<boolean> =>
    (await project.servers.read(watcher, [inNetwork(id)])).length >= MAX_SERVERS_PER_NETWORK;
  if (!(await isFull(creates.hasFailed ? scope : NO_WATCH)) || !(await isFull(scope))) return [id];
  const cause = `Network ${id} has the ${MAX_SERVERS_PER_NETWORK} servers that Hetzner allows`;
  throw new Stalled('NetworkFull', `${cause}: scale a pool down, or move to fewer and larger servers`);
}

async function placementGroupFor({ scope, cluster, project }: Context): Promise<number | undefined> {
  const name = scope.object.spec.placementGroupName;
  if (!name) return undefined;
  checkPlacementGroup(scope.object.spec, cluster);
  const id = cluster.status?.hcloudPlacementGroups?.find((group) => group.name === name)?.id;
  if (!id) throw new Waiting('WaitingForClusterInfrastructure', `Waiting for the placement group "${name}"`);
  const members = await project.servers.read(scope, [inPlacementGroup(id)]);
  if (members.length < MAX_SERVERS_PER_GROUP) return id;
  const remedy = 'delete one of them, or roll out the machine with another spec.placementGroupName';
  throw new Stalled(
    'PlacementGroupFull',
    `The placement group "${name}" has its ${MAX_SERVERS_PER_GROUP} servers: ${remedy}`,
  );
}
