import { HAND_OVER_ANNOTATION } from '../../api/names.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { renewalOf } from '../../domain/hosts/confirmations.ts';
import { hasServedAnotherCluster, isHandedOverTo } from '../../domain/hosts/data-disks.ts';
import { holdsData } from '../../domain/install/disk-contents.ts';
import { type Disk, describeDisks, type Examination } from '../../hetzner/disks.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { adviceToWipe, disksToWipe } from './disk-wipe.ts';
import type { HostScope } from './scope.ts';

// Data on the disks other than the system's. Only a rescue system can see it, so a claim relies on the last reading.

/** Returns the disks that hold data, except those named in `but`, and stores them in the host state. */
export function noteDataDisks(host: HostScope, { disks, volumes }: Examination, but: string[]): Disk[] {
  const found = disks.filter((disk) => holdsData(disk, volumes) && !disk.names.some((name) => but.includes(name)));
  const dataDisks = found.map((disk) => describeDisks([disk]));
  host.stageState({ dataDisks: dataDisks.length > 0 ? dataDisks : undefined });
  return found;
}

/**
 * Throws if the new node would find another cluster's data, unless the user has handed that over. `oldSystemDisks` count
 * as such data even if they look blank.
 */
export function checkDataDisks(
  host: HostScope,
  examination: Examination,
  wwns: string[],
  oldSystemDisks: Disk[],
): void {
  const { scope, object } = host;
  const wiped = disksToWipe(host, examination);
  const data = noteDataDisks(host, examination, wwns).filter((disk) => !wiped.includes(disk));
  const cluster = clusterNameOf(host.waitForConsumer().machine) ?? '';
  const isChange = hasServedAnotherCluster(object, cluster);
  const staying = [...new Set([...(isChange ? data : []), ...oldSystemDisks])];
  if (staying.length === 0) return;
  const servedCluster = isChange && host.state.servedCluster;
  const owner = servedCluster ? `the cluster ${servedCluster}` : 'a cluster that was not recorded';
  const finding = `The data on ${describeDisks(staying)} served ${owner}`;
  if (isHandedOverTo(object, cluster)) {
    return scope.event('DataDisksHandedOver', `${finding}, and goes to the cluster ${cluster}, as confirmed`);
  }
  const remedies = [
    `If the cluster ${cluster} may have it, annotate the host with ${renewalOf(object, HAND_OVER_ANNOTATION, cluster)}`,
    adviceToWipe(host, examination, staying),
    'or delete the Machine, whose successor takes another host',
  ];
  throw new Stalled('DataOfAnotherCluster', `${finding}. ${remedies.join('; ')}`);
}
