import { isSwitchedOn } from '../../api/names.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { contains, familyOf, prefixLengthOf } from '../addresses/ip.ts';
import {
  ANNOTATION_PREFIX,
  FILTERS_CLIENTS_ANNOTATION,
  type KubeService,
  SOURCE_RANGES_ANNOTATION,
} from './kubernetes-service.ts';

// Hetzner's load balancers cannot filter clients, so a Service that restricts them gets no public listener.

/** A tenant chooses how many ranges there are, so only the widest are added up. */
const MOST_RANGES = 64;

/** Two ranges are apart, or one holds the other. So the outermost ones cover everything if their sizes add up. */
function coverEverything(ranges: string[]): boolean {
  const widest = ranges.toSorted((a, b) => prefixLengthOf(a) - prefixLengthOf(b)).slice(0, MOST_RANGES);
  const outermost = widest.filter((range, index) => !widest.slice(0, index).some((wider) => contains(wider, range)));
  return outermost.reduce((sum, range) => sum + 2n ** BigInt(128 - prefixLengthOf(range)), 0n) === 2n ** 128n;
}

/** Whether the Service wants clients kept out, and nothing does that. As in Kubernetes, 0.0.0.0/0 alone allows all. */
export function isRestricted(service: KubeService): boolean {
  const { metadata, spec } = service;
  const listed = spec.loadBalancerSourceRanges?.length
    ? spec.loadBalancerSourceRanges
    : (metadata.annotations?.[SOURCE_RANGES_ANNOTATION]?.split(',') ?? []);
  const ranges = listed.map((range) => range.trim()).filter(Boolean);
  if (ranges.length === 0 || isSwitchedOn(service, FILTERS_CLIENTS_ANNOTATION)) return false;
  const ofFamily = (family: number): string[] => ranges.filter((range) => familyOf(range) === family);
  const ipv6 = ofFamily(6);
  return !coverEverything(ofFamily(4)) || (ipv6.length > 0 && !coverEverything(ipv6));
}

export function rangesNotEnforced({ spec }: KubeService): Stalled {
  const source = spec.loadBalancerSourceRanges?.length ? 'spec.loadBalancerSourceRanges' : SOURCE_RANGES_ANNOTATION;
  return new Stalled(
    'SourceRangesNotEnforced',
    `Hetzner's load balancers cannot enforce ${source}, so the Service gets no public listener: remove the ranges, set ${ANNOTATION_PREFIX}disable-public-network=true, or filter clients in the workload and annotate the Service ${FILTERS_CLIENTS_ANNOTATION}=true`,
  );
}
