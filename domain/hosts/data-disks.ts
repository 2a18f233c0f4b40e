import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { ERASE_ANNOTATION, HAND_OVER_ANNOTATION, WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { confirmedUntil } from './confirmations.ts';
import { requestOf } from './requests.ts';
import { hostStateOf } from './state.ts';

// A host remembers which cluster it has served. What that cluster left on the data disks must not reach another
// cluster.

/** An empty `servedCluster` stands for a cluster that is not known, which counts as another. */
export function hasServedAnotherCluster(host: HetznerBareMetalHost, clusterName: string | undefined): boolean {
  const { servedCluster } = hostStateOf(host);
  return servedCluster !== undefined && servedCluster !== clusterName;
}

export function isHandedOverTo(host: HetznerBareMetalHost, clusterName: string): boolean {
  return (
    confirmedUntil(host, HAND_OVER_ANNOTATION) !== undefined && requestOf(host, HAND_OVER_ANNOTATION) === clusterName
  );
}

/** Why the cluster's machines cannot claim the host. Whether a wipe takes all of the data is checked in rescue. */
export function foreignDataOn(host: HetznerBareMetalHost, clusterName: string): string | undefined {
  if (!hostStateOf(host).dataDisks || !hasServedAnotherCluster(host, clusterName)) return undefined;
  if (isHandedOverTo(host, clusterName) || confirmedUntil(host, WIPE_DISK_ANNOTATION)) return undefined;
  const remedy = `name its spec.status.dataDisks in ${ERASE_ANNOTATION} or ${WIPE_DISK_ANNOTATION}, or annotate it with ${HAND_OVER_ANNOTATION}=${clusterName}`;
  return `with another cluster's data (${remedy})`;
}
