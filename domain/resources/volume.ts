import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Labels } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import type { Watcher } from '../../hetzner/inventory.ts';
import { namesOf } from '../../operator/messages.ts';
import { perform } from '../ownership/converge.ts';
import {
  clusterTerms,
  hasLabels,
  hasOthersLabels,
  RETAINED_ROLE,
  ROLE_LABEL,
  roleLabels,
} from '../ownership/labels.ts';
import { idsInLedger, isInLedger } from '../ownership/ledger.ts';
import { adoption, find } from '../ownership/lifecycle.ts';
import type { ClusterOwner, RegisteredKind } from './kind.ts';

const TOPIC = 'volumes';

/** What a PersistentVolume of the workload cluster owns. */
export const VOLUME: RegisteredKind<Volume> & { topic: string } = {
  noun: 'volume',
  collection: ({ volumes }) => volumes,
  topic: TOPIC,
  events: { created: 'VolumeCreated', adopted: 'VolumeAdopted', released: 'VolumeProtected', deleted: 'VolumeDeleted' },
  // The spec counts too, since the resource ledger may be from a backup that is older than the volumes.
  isUsedBy: (cluster) => isInLedger(cluster, TOPIC) || areVolumesEnabled(cluster),
  onClusterDeletion: retain,
};

export function areVolumesEnabled({ spec }: HetznerCluster): boolean {
  return spec.cloudProvider?.volumes?.enabled === true;
}

export function volumeLabels(cluster: HetznerCluster): Labels {
  return roleLabels(cluster, 'volume');
}

export function isVolumeOf(cluster: HetznerCluster, volume: Volume): boolean {
  return hasLabels(volume, volumeLabels(cluster));
}

/** Whether it belongs to another cluster, which may still use it. */
export function isOthersVolume(cluster: HetznerCluster, volume: Volume): boolean {
  return hasOthersLabels(cluster, volume) && volume.labels[ROLE_LABEL] !== RETAINED_ROLE;
}

/** The rule for adoption: the administrator has named the volume, and no other cluster has it. */
export function mayAdopt(cluster: HetznerCluster, volume: Volume): boolean {
  const allowed = cluster.spec.cloudProvider?.volumes?.allowed ?? [];
  const isNamed = allowed.some((entry) => [String(volume.id), volume.name].includes(entry.trim()));
  return isNamed && !isOthersVolume(cluster, volume);
}

/** From the inventory. Those in the resource ledger are read directly if the list lacks them. */
export async function volumesOf(
  watcher: Watcher,
  { volumes }: CloudProject,
  cluster: HetznerCluster,
): Promise<Volume[]> {
  const ids = idsInLedger(cluster, TOPIC).filter((id) => !volumes.isKnownGone(id));
  const listed = await volumes.readConfirmed(watcher, ids, clusterTerms(cluster));
  return listed.filter((volume) => isVolumeOf(cluster, volume));
}

/** No volume is deleted with its cluster, whatever its reclaim policy. */
async function retain(owner: ClusterOwner): Promise<void> {
  const { scope, project } = owner;
  const retainer = { ...owner, labels: roleLabels(scope.object, RETAINED_ROLE) };
  const selectors = [volumeLabels(scope.object), retainer.labels];
  const volumes = await find(project.volumes, selectors, idsInLedger(scope.object, TOPIC));
  if (volumes.length === 0) return;
  for (const volume of volumes.filter((each) => isVolumeOf(scope.object, each))) {
    await perform(retainer, { ...adoption(retainer, VOLUME, volume), reason: undefined, effect: 'removes' });
  }
  const totalGB = volumes.reduce((sum, { size }) => sum + size, 0);
  const kept = `Kept the volumes ${namesOf(volumes.map(({ id }) => String(id)))}, with ${totalGB} GB that are still billed`;
  scope.warn(
    'VolumesRetained',
    `${kept}. To list them, run: hcloud volume list --selector ${ROLE_LABEL}=${RETAINED_ROLE}`,
  );
}
