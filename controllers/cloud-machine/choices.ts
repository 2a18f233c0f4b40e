import { isIPv4 } from 'node:net';
import { crc32 } from 'node:zlib';
import type { Machine } from '../../api/cluster-api.ts';
import { REGIONS } from '../../api/fields.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { type Candidate, checkFallbackLocations, offersOf } from '../../domain/catalogue/placement.ts';
import { checkDiskImage, monthlyPriceOf, typesAmong, wantedTypes } from '../../domain/catalogue/server-types.ts';
import { isControlPlane } from '../../domain/clusters/owners.ts';
import { dotProblemIn, RENAME_MACHINES } from '../../domain/nodes/names.ts';
import type { ServerType } from '../../hetzner/cloud/catalogue.ts';
import type { ServerRequest } from '../../hetzner/cloud/servers.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Clock } from '../../time/clock.ts';

// The decisions behind a new server. Each returns its part of the request, or throws with the cause and the remedy.

const MAX_NAME_LENGTH = 63;

export function chooseName({ metadata: { name } }: HCloudMachine): string {
  const tooLong = `metadata.name becomes the host name, which may have at most ${MAX_NAME_LENGTH} characters`;
  const problem = name.length > MAX_NAME_LENGTH ? tooLong : dotProblemIn(name);
  if (problem) throw new Stalled('ServerNameInvalid', `${problem}: ${RENAME_MACHINES}`);
  return name;
}

/** With no failure domain, machines spread over the regions as they do under CAPH. */
export function chooseLocation(name: string, { spec: { failureDomain } }: Machine, { spec }: HetznerCluster): string {
  const regions = [...spec.controlPlaneRegions].sort();
  const location = failureDomain?.trim().toLowerCase() || regions[crc32(name) % regions.length];
  if (REGIONS.some((region) => region === location)) return location as string;
  const remedy = `set the failureDomain of the Machine's pool, or else the cluster's controlPlaneRegions, to one of ${REGIONS.join(', ')}`;
  throw new Stalled(
    'LocationInvalid',
    `${location ? `"${location}" is not a location` : 'No location is given'}: ${remedy}`,
  );
}

/** The locations to try, in order. A failure domain is never left: volumes and addresses may be bound to it. */
export function chooseLocations({ metadata, spec }: HCloudMachine, owner: Machine, cluster: HetznerCluster): string[] {
  const first = chooseLocation(metadata.name, owner, cluster);
  if (owner.spec.failureDomain?.trim()) return [first];
  checkFallbackLocations(spec, cluster);
  return [...new Set([first, ...(spec.fallbackLocations ?? [])])];
}

export function choosePublicNet(
  { spec }: HCloudMachine,
  owner: Machine,
  cluster: HetznerCluster,
): ServerRequest['public_net'] {
  const { enableIPv4 = true, enableIPv6 = true } = spec.publicNetwork ?? {};
  const { hcloudNetwork, controlPlaneEndpoint, controlPlaneLoadBalancer } = cluster.spec;
  const refuse = (problem: string): Error => {
    const remedy =
      'set spec.publicNetwork.enableIPv4 here and in a new template, or create a cluster with hcloudNetwork';
    return new Stalled('PublicNetworkUnusable', `With IPv4 off and no private network, ${problem}: ${remedy}`);
  };
  if (!enableIPv4 && !hcloudNetwork?.enabled) {
    const host = controlPlaneEndpoint?.host ?? '';
    if (!enableIPv6) throw refuse('and IPv6 off too, the server would have no address');
    if (isIPv4(host)) throw refuse(`the server could not reach the control plane endpoint ${host}`);
    if (controlPlaneLoadBalancer?.enabled && isControlPlane(owner))
      throw refuse('the load balancer could not reach the server');
  }
  return { enable_ipv4: enableIPv4, enable_ipv6: enableIPv6 };
}

/**
 * What to try, in order: each type in every location, and then the next type. What is listed as sold out comes last,
 * but is still tried: the listing is only a hint.
 */
export function chooseCandidates(
  types: ServerType[],
  { spec }: HCloudMachine,
  locations: string[],
  clock: Clock,
): Candidate[] {
  const suitable = keepUsable(wantedTypes(types, spec), spec, (type) => {
    checkDiskImage(spec, [type]);
    return type;
  });
  const offered = offersOf(suitable, spec, locations, clock);
  const ordered = spec.typeRequirements ? cheapestFirst(offered) : offered;
  return ordered.toSorted((a, b) => Number(b.offer.available) - Number(a.offer.available));
}

/**
 * Maps types or candidates, and leaves out those that stall, such as a fallback whose architecture lacks the image.
 * The stall is thrown if it is that of `spec.type`, or if nothing is left.
 */
export function keepUsable<T extends ServerType | Candidate, R>(
  choices: T[],
  { type: named }: HCloudMachine['spec'],
  use: (choice: T) => R,
): R[] {
  const stalls: Stalled[] = [];
  const usable = choices.flatMap((choice) => {
    try {
      return [use(choice)];
    } catch (error) {
      const type: ServerType = 'offer' in choice ? choice.type : choice;
      if (!(error instanceof Stalled) || (named && typesAmong([type], [named]).length > 0)) throw error;
      stalls.push(error);
      return [];
    }
  });
  if (usable.length === 0 && stalls[0]) throw stalls[0];
  return usable;
}

/** Deprecated types come last. A type is ranked by its price in its first location, so its locations keep their order. */
function cheapestFirst(candidates: Candidate[]): Candidate[] {
  const priceOf = ({ type }: Candidate): number => {
    const location = candidates.find((each) => each.type === type)?.offer.name ?? '';
    return monthlyPriceOf(type, location) ?? Number.MAX_VALUE;
  };
  const lateness = ({ offer }: Candidate): number => (offer.deprecation ? 1 : 0);
  return candidates.toSorted((a, b) => lateness(a) - lateness(b) || priceOf(a) - priceOf(b));
}
