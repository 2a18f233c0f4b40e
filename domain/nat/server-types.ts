import type { ServerType } from '../../hetzner/cloud/catalogue.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Clock } from '../../time/clock.ts';
import { isWithdrawn } from '../catalogue/deprecation.ts';
import { monthlyPriceOf, typesAmong } from '../catalogue/server-types.ts';
import type { GatewaySpec } from './spec.ts';

/** With no type in the spec, none dearer than the cheapest few is bought. */
const CHEAPEST = 5;

export interface Choice {
  location: string;
  /** In the order to try them. */
  types: ServerType[];
  /** By Hetzner's listing, which is only a hint. */
  isInStock: boolean;
}

/** The first of the locations that has a type in stock, or else the first that offers one. */
export function chooseTypes(all: ServerType[], { type }: GatewaySpec, locations: string[], clock: Clock): Choice {
  const wanted = type?.trim() ? typesAmong(all, [type]) : all;
  const choices = locations.map((location): Choice => {
    const priceOf = (each: ServerType): number => monthlyPriceOf(each, location) ?? Number.MAX_VALUE;
    const offerOf = (each: ServerType): ServerType['locations'][number] | undefined =>
      each.locations.find((offer) => offer.name === location && !isWithdrawn(offer, clock));
    const offered = wanted
      .filter(offerOf)
      .sort((a, b) => priceOf(a) - priceOf(b))
      .slice(0, CHEAPEST);
    const inStock = offered.filter((each) => offerOf(each)?.available);
    return { location, types: inStock.length > 0 ? inStock : offered, isInStock: inStock.length > 0 };
  });
  const choice = choices.find(({ isInStock }) => isInStock) ?? choices.find(({ types }) => types.length > 0);
  if (choice) return choice;
  throw typeUnavailable(`Hetzner does not offer the server type "${type}" in ${locations.join(' or ')}`);
}

export function typeUnavailable(cause: string): Stalled {
  const remedy =
    'name another in spec.hcloudNetwork.natGateway.type, or remove that field to get the cheapest in stock';
  return new Stalled('NATGatewayTypeUnavailable', `${cause}: ${remedy}`);
}
