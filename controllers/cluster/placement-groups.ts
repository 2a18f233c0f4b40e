import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { serverIDsOfMembers } from '../../domain/nodes/cloud-servers.ts';
import { converge, perform } from '../../domain/ownership/converge.ts';
import { clusterLabels } from '../../domain/ownership/labels.ts';
import { cloudRecordOf, recording } from '../../domain/ownership/record.ts';
import type { PlacementGroup } from '../../hetzner/cloud/placement-groups.ts';
import type { Context } from './context.ts';
import {
  createOwned,
  deleting,
  entryLabels,
  findOwned,
  labelling,
  namesFor,
  type ResourceKind,
  searchOwned,
  soleOf,
  standsFor,
} from './owned-resources.ts';

const GROUP: ResourceKind<PlacementGroup> = {
  noun: 'placement group',
  title: 'PlacementGroup',
  topic: 'placement-groups',
  collection: ({ placementGroups }) => placementGroups,
  reportedIDs: ({ status }) => status?.hcloudPlacementGroups?.map(({ id }) => id) ?? [],
  isKnown: ({ status }, { id }) => Boolean(status?.hcloudPlacementGroups?.some((known) => known.id === id)),
  isTied: ({ scope }, { servers }) => serverIDsOfMembers(scope).some((id) => servers.includes(id)),
};

/** Also true while a group that has left the spec may still be there. */
export function hasPlacementGroups(cluster: HetznerCluster): boolean {
  const lists = [cluster.spec.hcloudPlacementGroups, cluster.status?.hcloudPlacementGroups];
  return lists.some((list) => list?.length) || cloudRecordOf(cluster).has(GROUP.topic);
}

export async function reconcilePlacementGroups(context: Context): Promise<void> {
  const { scope, project } = context;
  const cluster = scope.object;
  const names = [...new Set(cluster.spec.hcloudPlacementGroups?.map(({ name }) => name))];
  const { ours, doubtful } = await findOwned(context, GROUP);
  const isFor = (name: string, group: PlacementGroup): boolean =>
    standsFor(cluster, name, group) ||
    Boolean(cluster.status?.hcloudPlacementGroups?.some((known) => known.name === name && known.id === group.id));

  const groups = [];
  for (const name of names) {
    const matches = (group: PlacementGroup): boolean => isFor(name, group);
    const group =
      soleOf(cluster, GROUP, { ours: ours.filter(matches), doubtful: doubtful.filter(matches) }) ??
      (await createOwned(context, GROUP, {
        names: namesFor(cluster, `-${name}`),
        labels: entryLabels(name),
        reason: 'PlacementGroupCreated',
        create: ({ placementGroups }, identity) => placementGroups.create({ ...identity, type: 'spread' }),
      }));
    const labels = { ...clusterLabels(cluster), ...entryLabels(name) };
    await converge(context, project.placementGroups, group, (each) => ({ changes: labelling(GROUP, each, labels) }));
    groups.push({ id: group.id, name, type: group.type, servers: group.servers.toSorted((a, b) => a - b) });
  }
  scope.status.hcloudPlacementGroups = groups.length > 0 ? groups : undefined;

  const unwanted = ours.filter((group) => !names.some((name) => isFor(name, group)));
  // A running server cannot join a group again, so a group goes only after its last server.
  for (const { id } of unwanted.filter(({ servers }) => servers.length === 0)) {
    const group = await project.placementGroups.reread(id);
    if (group?.servers.length === 0) await perform(context, deleting(GROUP, group, 'PlacementGroupsDeleted'));
  }
  if (names.length + ours.length === 0) await scope.update(recording([], [GROUP.topic]));
}

export async function deletePlacementGroups(context: Context): Promise<void> {
  for (const group of await searchOwned(context, GROUP)) {
    await perform(context, deleting(GROUP, group, 'PlacementGroupsDeleted'));
  }
}
