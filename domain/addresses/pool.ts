import type { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import type { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { keyOf } from '../../operator/objects.ts';
import { contains, overlaps, reservedIn, spanOf, toAddress, toNumber } from './ip.ts';

// The allocator's decisions. Nothing here reads or writes.

/** One vSwitch's addresses, as one namespace sees them. */
export interface Pool {
  namespace: string;
  /** Of every namespace with the same Robot login, since they all share the vSwitch. */
  ranges: HetznerIPRange[];
  addressObjects: HetznerIPAddress[];
  /** The addresses of free hosts, of those namespaces, whose servers may still use them. `host` has its namespace. */
  kept: { host: string; address: string }[];
  /** The addresses that this namespace's hosts pin. */
  pins: string[];
  /** The subnets that are coupled to a cloud network. Their gateway is Hetzner's, whether or not a range names them. */
  cloudRanges: string[];
}

export function ownRanges({ ranges, namespace }: Pool): HetznerIPRange[] {
  return ranges.filter(({ metadata }) => metadata.namespace === namespace);
}

export function addressObjectsIn({ addressObjects }: Pool, range: HetznerIPRange): HetznerIPAddress[] {
  return addressObjects.filter(
    ({ metadata, spec }) => metadata.namespace === range.metadata.namespace && contains(range.spec.cidr, spec.address),
  );
}

/** Sorts first for the range that holds addresses where the two overlap, then anywhere, and then for the older. */
function rankOf(pool: Pool, range: HetznerIPRange, rival: HetznerIPRange): string {
  const held = addressObjectsIn(pool, range);
  const claim = held.some(({ spec }) => contains(rival.spec.cidr, spec.address)) ? 0 : held.length > 0 ? 1 : 2;
  return `${claim} ${range.metadata.creationTimestamp} ${keyOf(range.metadata)}`;
}

/** The overlapping range of another namespace that this one must yield to. */
export function winnerOver(pool: Pool, range: HetznerIPRange): HetznerIPRange | undefined {
  return pool.ranges.find(
    (other) =>
      other.metadata.namespace !== range.metadata.namespace &&
      overlaps(other.spec.cidr, range.spec.cidr) &&
      rankOf(pool, other, range) < rankOf(pool, range, other),
  );
}

/** Before it has its finalizer, a range could vanish from under the addresses that it gave out. */
function isOpen(pool: Pool, range: HetznerIPRange): boolean {
  const { deletionTimestamp, finalizers } = range.metadata;
  return !deletionTimestamp && Boolean(finalizers?.length) && !winnerOver(pool, range);
}

function subnetsOf({ ranges, cloudRanges }: Pool): string[] {
  return [...ranges.map(({ spec }) => spec.cidr), ...cloudRanges];
}

function unavailableIn(pool: Pool): Set<number> {
  const held = [...pool.addressObjects.map(({ spec }) => spec.address), ...pool.kept.map(({ address }) => address)];
  return new Set([...subnetsOf(pool).flatMap(reservedIn), ...held, ...pool.pins].map(toNumber));
}

export function freeCount(pool: Pool, range: HetznerIPRange): number {
  if (!isOpen(pool, range)) return 0;
  const { first, last } = spanOf(range.spec.cidr);
  return last - first + 1 - [...unavailableIn(pool)].filter((number) => first <= number && number <= last).length;
}

/** The lowest free address, from ranges within the `preferred` subnets first, in their order. */
export function nextAddress(pool: Pool, preferred: string[]): string | undefined {
  const unavailable = unavailableIn(pool);
  const open = ownRanges(pool)
    .filter((range) => isOpen(pool, range))
    .map(({ spec }) => spec.cidr)
    .sort((a, b) => spanOf(a).first - spanOf(b).first);
  for (const cidr of [...preferred.flatMap((subnet) => open.filter((cidr) => contains(subnet, cidr))), ...open]) {
    const { first, last } = spanOf(cidr);
    for (let number = first; number <= last; number++) if (!unavailable.has(number)) return toAddress(number);
  }
  return undefined;
}

/** Why no host of this namespace can have `pin`, leaving aside who holds it now. */
export function faultOfPin(pool: Pool, pin: string, onLinkRange: string): string | undefined {
  const subnet = [...subnetsOf(pool), onLinkRange].find((cidr) => reservedIn(cidr).includes(pin));
  if (subnet) return `is the network, gateway or broadcast address of ${subnet}`;
  const around = pool.ranges.filter(({ spec }) => contains(spec.cidr, pin));
  const winner = around.find((range) => !winnerOver(pool, range)) ?? around[0];
  if (!winner) return contains(onLinkRange, pin) ? undefined : `is outside ${onLinkRange} and every HetznerIPRange`;
  return winner.metadata.namespace === pool.namespace ? undefined : `lies in HetznerIPRange ${keyOf(winner.metadata)}`;
}

/**
 * The addresses that would be left with no range if this one went. An address that a free host only keeps needs no
 * range.
 */
export function dependentOn(pool: Pool, range: HetznerIPRange): HetznerIPAddress[] {
  const staying = ownRanges(pool).filter(
    ({ metadata }) => metadata.name !== range.metadata.name && !metadata.deletionTimestamp,
  );
  return addressObjectsIn(pool, range)
    .filter(({ spec }) => !pool.kept.some(({ address }) => address === spec.address))
    .filter(({ spec }) => !staying.some((other) => contains(other.spec.cidr, spec.address)));
}
