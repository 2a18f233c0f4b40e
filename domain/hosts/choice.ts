import { createHash } from 'node:crypto';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { PAUSED_ANNOTATION, REINSPECT_ANNOTATION, WATCH_FILTER_LABEL } from '../../api/names.ts';
import { namesHost, runsOn } from './claims.ts';
import { faultOf } from './faults.ts';
import { recordOf, stateOf } from './record.ts';
import { requestOf } from './requests.ts';
import { hasHints, mightSuit } from './root-disks.ts';
import { selects } from './selector.ts';

/** Why the machine cannot have a host that its selector matches. `rivals` are other machines that may name it. */
export function obstacleTo(
  host: HetznerBareMetalHost,
  machine: HetznerBareMetalMachine,
  rivals: HetznerBareMetalMachine[],
): string | undefined {
  const { spec, metadata } = host;
  if (spec.consumerRef) return 'in use';
  // Of two machines that have named it at once, the first to write to the host wins.
  const isAhead = (rival: HetznerBareMetalMachine): boolean =>
    runsOn(rival, host) || (namesHost(rival, host) && !namesHost(machine, host));
  if (rivals.some(isAhead)) return 'named by another machine';
  if (metadata.deletionTimestamp) return 'being deleted';
  if (spec.maintenanceMode) return 'in maintenance';
  if (faultOf(host) || recordOf(host).isClean === false) return 'set aside';
  if (metadata.annotations?.[PAUSED_ANNOTATION] !== undefined) return 'paused';
  if (stateOf(host) !== '' || requestOf(host, REINSPECT_ANNOTATION) !== undefined) return 'busy';
  if (
    metadata.labels?.[WATCH_FILTER_LABEL] !== undefined &&
    metadata.labels[WATCH_FILTER_LABEL] !== machine.metadata.labels?.[WATCH_FILTER_LABEL]
  ) {
    return 'with another watch-filter label';
  }
  return mightSuit(host, machine.spec.installImage) ? undefined : 'with rootDeviceHints that do not suit swraid';
}

export function isSelected(host: HetznerBareMetalHost, { spec }: HetznerBareMetalMachine): boolean {
  return selects(spec.hostSelector ?? {}, host.metadata.labels);
}

/**
 * Hosts with hints come first, then those that have failed least. Among equals each machine has its own order, so
 * machines that arrive together seldom reach for the same host.
 */
export function bestHost(
  hosts: HetznerBareMetalHost[],
  machine: HetznerBareMetalMachine,
  rivals: HetznerBareMetalMachine[],
): HetznerBareMetalHost | undefined {
  const rank = (host: HetznerBareMetalHost): string => {
    const lot = createHash('sha256').update(`${machine.metadata.name} ${host.metadata.name}`).digest('hex');
    return `${hasHints(host.spec.rootDeviceHints) ? 0 : 1} ${Math.min(recordOf(host).errorCount, 9)} ${lot}`;
  };
  const ranked = hosts.filter((host) => !obstacleTo(host, machine, rivals)).map((host) => ({ host, rank: rank(host) }));
  return ranked.sort((a, b) => (a.rank < b.rank ? -1 : 1))[0]?.host;
}

export function whyNoHost(
  hosts: HetznerBareMetalHost[],
  machine: HetznerBareMetalMachine,
  rivals: HetznerBareMetalMachine[],
): string {
  if (hosts.length === 0) return 'No host in this namespace matches spec.hostSelector';
  const obstacles = new Set(hosts.map((host) => obstacleTo(host, machine, rivals)));
  return `Every host that matches spec.hostSelector is ${[...obstacles].map(String).sort().join(', or ')}`;
}
