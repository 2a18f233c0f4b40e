import { createHash } from 'node:crypto';
import { type Architecture, architectureOfImage } from '../../api/disk-image.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { CLUSTER_NAME_LABEL, PAUSED_ANNOTATION, REINSPECT_ANNOTATION, WATCH_FILTER_LABEL } from '../../api/names.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { clusterNameOf } from '../clusters/owners.ts';
import { namesHost, runsOn } from './claims.ts';
import { foreignDataOn, hasServedAnotherCluster } from './data-disks.ts';
import { isErasePending } from './erase.ts';
import { faultOf, isQuarantined } from './faults.ts';
import { architectureOf } from './labels.ts';
import { diskStateOf } from './lifecycle.ts';
import { locationOf } from './listing.ts';
import { poolOf } from './pools.ts';
import { requestOf } from './requests.ts';
import { hasHints, mightSuit } from './root-disks.ts';
import { selects } from './selector.ts';
import { hostStateOf, isUnderRepair, provisioningStateOf } from './state.ts';

/** A host that a machine could claim, with its server in Robot. */
export interface Candidate {
  host: HetznerBareMetalHost;
  server: RobotServer;
}

const ARCHITECTURE_OF_LINE: Record<string, Architecture> = {
  AX: 'amd64',
  DX: 'amd64',
  EX: 'amd64',
  GEX: 'amd64',
  PX: 'amd64',
  SX: 'amd64',
  RX: 'arm64',
};

export const UNSELECTED = 'not matching spec.hostSelector';
export const UNLISTED = "not listed in the cluster's Robot account";

/** Why a user has taken the host out of use, if so. */
function withdrawalOf(host: HetznerBareMetalHost): string | undefined {
  const { spec, metadata } = host;
  if (metadata.deletionTimestamp) return 'being deleted';
  if (spec.maintenanceMode) return 'in maintenance';
  return spec.cordoned ? 'cordoned' : undefined;
}

/** Why no machine can claim this unclaimed host, if so. */
export function unavailabilityOf(host: HetznerBareMetalHost): string | undefined {
  const withdrawal = withdrawalOf(host);
  if (withdrawal) return withdrawal;
  if (isErasePending(host)) return 'with an erase pending';
  if (faultOf(host) || diskStateOf(hostStateOf(host)) !== 'clean') return 'quarantined';
  if (host.metadata.annotations?.[PAUSED_ANNOTATION] !== undefined) return 'paused';
  if (isUnderRepair(host)) return 'in service mode';
  return provisioningStateOf(host) !== '' || requestOf(host, REINSPECT_ANNOTATION) !== undefined ? 'busy' : undefined;
}

function mismatchOf(host: HetznerBareMetalHost, machine: HetznerBareMetalMachine): string | undefined {
  const { labels = {} } = host.metadata;
  const { heldFor } = hostStateOf(host);
  if (heldFor && (heldFor !== poolOf(machine) || labels[CLUSTER_NAME_LABEL] !== clusterNameOf(machine))) {
    return 'held for another pool';
  }
  const filter = labels[WATCH_FILTER_LABEL];
  if (filter !== undefined && filter !== machine.metadata.labels?.[WATCH_FILTER_LABEL]) {
    return 'with another watch-filter label';
  }
  if (!mightSuit(host, machine.spec.installImage)) return 'with rootDeviceHints that do not suit swraid';
  return architectureMismatchOf(host, machine, host.status?.robot?.product);
}

/** Until a host's hardware has been read, Robot's name for its product may tell. */
export function architectureMismatchOf(
  host: HetznerBareMetalHost,
  machine: HetznerBareMetalMachine,
  product = '',
): string | undefined {
  const { diskImage } = machine.spec.installImage;
  const wanted = diskImage && architectureOfImage(diskImage);
  const found =
    architectureOf(hostStateOf(host).hardwareDetails ?? {}) ?? ARCHITECTURE_OF_LINE[/^[A-Z]+/.exec(product)?.[0] ?? ''];
  if (!wanted || !found || wanted === found) return undefined;
  return `needing an image for ${found} in spec.installImage.diskImage, not one for ${wanted}`;
}

/** Why the machine cannot have a host that its selector matches. `rivals` are other machines that may name it. */
export function obstacleTo(
  host: HetznerBareMetalHost,
  machine: HetznerBareMetalMachine,
  rivals: HetznerBareMetalMachine[],
): string | undefined {
  if (host.spec.consumerRef) return 'in use';
  // Of two machines that have named it at once, the first to write to the host wins.
  const isAhead = (rival: HetznerBareMetalMachine): boolean =>
    runsOn(rival, host) || (namesHost(rival, host) && !namesHost(machine, host));
  if (rivals.some(isAhead)) return 'named by another machine';
  return unavailabilityOf(host) ?? mismatchOf(host, machine) ?? foreignDataOn(host, clusterNameOf(machine) ?? '');
}

/**
 * Whether the machine is to wait for a host that is due to its pool. An error on the host does not end the wait, since
 * a spare host would not have its data. Only an action by the user does.
 */
export function isWorthWaitingFor(host: HetznerBareMetalHost, machine: HetznerBareMetalMachine): boolean {
  return !withdrawalOf(host) && (isQuarantined(host) || (isSelected(host, machine) && !mismatchOf(host, machine)));
}

export function isSelected(host: HetznerBareMetalHost, { spec }: Pick<HetznerBareMetalMachine, 'spec'>): boolean {
  return selects(spec.hostSelector ?? {}, host.metadata.labels);
}

/** Among equals each machine has its own order, so machines that arrive together seldom reach for the same host. */
export function bestOf(
  candidates: Candidate[],
  machine: HetznerBareMetalMachine,
  failureDomain?: string,
): Candidate | undefined {
  const rank = ({ host, server }: Candidate): string => {
    const { heldFor, errorCount } = hostStateOf(host);
    const drawbacks = [
      !heldFor,
      server.cancelled,
      !hasHints(host.spec.rootDeviceHints),
      failureDomain !== undefined && locationOf(server) !== failureDomain,
      hostStateOf(host).servedCluster !== undefined && hasServedAnotherCluster(host, clusterNameOf(machine)),
    ];
    const lot = createHash('sha256').update(`${machine.metadata.name} ${host.metadata.name}`).digest('hex');
    return [...drawbacks.map(Number), Math.min(errorCount, 9), lot].join();
  };
  const ranked = candidates.map((candidate) => ({ candidate, rank: rank(candidate) }));
  return ranked.sort((a, b) => (a.rank < b.rank ? -1 : 1))[0]?.candidate;
}

/** `obstacles` has one entry for each host of the namespace. */
export function whyNoHost(obstacles: string[]): string {
  if (obstacles.length === 0) return 'This namespace has no host';
  const counts = [...new Set(obstacles)]
    .sort()
    .map((cause) => `${obstacles.filter((one) => one === cause).length} ${cause}`);
  return `No host of this namespace is free for it: ${counts.join(', ')}`;
}
