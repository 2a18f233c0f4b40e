import type { PlacementGroup } from '../../hetzner/cloud/placement-groups.ts';
import { serverIDsOfMembers } from '../nodes/cloud-servers.ts';
import { isInLedger } from '../ownership/ledger.ts';
import { remove } from '../ownership/lifecycle.ts';
import { type ClusterKind, reconcileEntries, removeOwned } from './cluster-owner.ts';
import type { ClusterOwner } from './kind.ts';

export const PLACEMENT_GROUP: ClusterKind<PlacementGroup> = {
  noun: 'placement group',
  collection: ({ placementGroups }) => placementGroups,
  topic: 'placement-groups',
  events: { created: 'PlacementGroupCreated', adopted: 'PlacementGroupLabelled', deleted: 'PlacementGroupsDeleted' },
  reportedIDs: ({ status }) => status?.hcloudPlacementGroups?.map(({ id }) => id) ?? [],
  isTied: ({ scope }, { servers }) => serverIDsOfMembers(scope).some((id) => servers.includes(id)),
  isUsedBy: (cluster) =>
    [cluster.spec, cluster.status].some((part) => part?.hcloudPlacementGroups?.length) ||
    isInLedger(cluster, PLACEMENT_GROUP.topic),
  step: { condition: 'PlacementGroupsSynced', isPrerequisite: true, reconcile },
  onClusterDeletion: (owner) => removeOwned(owner, PLACEMENT_GROUP),
};

async function reconcile(owner: ClusterOwner): Promise<void> {
  const { scope, project } = owner;
  const { spec, status } = scope.object;
  const { byName, unwanted } = await reconcileEntries(
    owner,
    PLACEMENT_GROUP,
    [...new Set(spec.hcloudPlacementGroups?.map(({ name }) => name))].map((name) => ({
      name,
      reportedID: status?.hcloudPlacementGroups?.find((reported) => reported.name === name)?.id,
      send: (identity) => project.placementGroups.create({ ...identity, type: 'spread' }),
    })),
  );
  const groups = [...byName].map(([name, { id, type, servers }]) => ({
    id,
    name,
    type,
    servers: servers.toSorted((a, b) => a - b),
  }));
  scope.status.hcloudPlacementGroups = groups.length > 0 ? groups : undefined;

  // A running server cannot join a group again, so a group goes only after its last server.
  for (const { id } of unwanted.filter(({ servers }) => servers.length === 0)) {
    const group = await project.placementGroups.reread(id);
    if (group?.servers.length === 0) await remove(owner, PLACEMENT_GROUP, group);
  }
}
