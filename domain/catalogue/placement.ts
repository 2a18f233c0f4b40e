import { REGIONS, ZONES } from '../../api/fields.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { Offer, ServerType } from '../../hetzner/cloud/catalogue.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Clock } from '../../time/clock.ts';
import { isWithdrawn } from './deprecation.ts';
import { checkDiskImage, nodeArchitectureOf, unknownFallback, wantedTypes } from './server-types.ts';

// Checks of where a server may go, for machines, their templates and `doctor`.

type Spec = HCloudMachine['spec'];

/** A type in one location. */
export interface Candidate {
  type: ServerType;
  offer: Offer & { available: boolean };
}

/** Each type in each of the locations where Hetzner offers it, in stock or not. There is at least one. */
export function offersOf(types: ServerType[], spec: Spec, locations: string[], clock: Clock): Candidate[] {
  const offered = types
    .flatMap((type) =>
      locations.flatMap((location) =>
        type.locations.filter(({ name }) => name === location).map((offer) => ({ type, offer })),
      ),
    )
    .filter(({ offer }) => !isWithdrawn(offer, clock));
  if (offered.length > 0) return offered;
  const [what, field] = spec.type
    ? [spec.type, 'fallbackTypes']
    : ['a type that meets spec.typeRequirements', 'fallbackLocations'];
  const remedy = `add spec.${field}, or roll out a machine with another type or failure domain`;
  throw new Stalled('ServerTypeNotFound', `Hetzner does not offer ${what} in ${locations.join(', ')}: ${remedy}`);
}

/** A cluster stalls unless its `controlPlaneRegions` are in its network's zone, so they tell a borrowed one's too. */
export function checkFallbackLocations({ fallbackLocations = [] }: Spec, { spec }: HetznerCluster): void {
  const zones = spec.controlPlaneRegions.map((region) => ZONES[region]);
  if (zones.length === 0 && spec.hcloudNetwork?.enabled) zones.push(spec.hcloudNetwork.networkZone);
  const allowed = REGIONS.filter((region) => zones.length === 0 || zones.includes(ZONES[region]));
  const stray = fallbackLocations.find((location) => !allowed.includes(location));
  if (!stray) return;
  const cause = `spec.fallbackLocations names ${stray}, which is outside the cluster's network zone`;
  throw new Stalled('LocationInvalid', `${cause}: choose among ${allowed.join(', ')}`);
}

export function checkPlacementGroup({ placementGroupName: name }: Spec, { metadata, spec }: HetznerCluster): void {
  if (!name || spec.hcloudPlacementGroups?.some((group) => group.name === name)) return;
  const remedy = `add it to hcloudPlacementGroups of HetznerCluster ${metadata.name}`;
  throw new Stalled('PlacementGroupNotFound', `spec.placementGroupName names the unknown group "${name}": ${remedy}`);
}

/** Stricter than a machine, which makes do with the types that exist, of any architecture. */
export function checkTemplateTypes(types: ServerType[], spec: Spec): void {
  const wanted = wantedTypes(types, spec);
  const unknown = unknownFallback(types, spec);
  if (unknown) throw unknown;
  checkDiskImage(spec, wanted);
  if (new Set(wanted.map(nodeArchitectureOf)).size === 1) return;
  const listed = wanted.map((type) => `${type.name} is ${nodeArchitectureOf(type)}`).join(', ');
  const cause = `spec.type and spec.fallbackTypes mix architectures (${listed}), so the autoscaler cannot know a node's`;
  throw new Stalled('ArchitecturesDiffer', `${cause}: use a template for each architecture`);
}
